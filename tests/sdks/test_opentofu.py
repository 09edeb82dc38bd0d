import json

import pytest

from support.keys import outcome
from support.sdk import new_queue, receive

# The first run also installs the provider, which unpacks to 1.3 GB.
pytestmark = [pytest.mark.long, pytest.mark.timeout(600)]


def test_applied_queues_work_as_declared_and_a_plan_shows_only_real_drift(tofu, sqs):
    urls = tofu.apply("queues.tf")
    orders, dead, payments = urls["orders"], urls["dead"], urls["payments"]
    assert tofu.planned_changes() is None

    assert sqs.list_queue_tags(QueueUrl=orders)["Tags"] == {
        "team": "shop",
        "cost centre": "café 17",
    }
    too_long = outcome(sqs.send_message, QueueUrl=orders, MessageBody="x" * 2049)
    assert too_long == "InvalidParameterValue"
    assert outcome(sqs.purge_queue, QueueUrl=orders) == "AccessDenied"

    # An order that is received twice and never deleted becomes a dead letter.
    sqs.send_message(QueueUrl=orders, MessageBody="poison")
    assert [len(receive(sqs, orders, VisibilityTimeout=0)) for _ in range(3)] == [1, 1, 0]
    assert [message["Body"] for message in receive(sqs, dead, WaitTimeSeconds=20)] == ["poison"]

    # No other queue may send its dead letters there.
    redrive = sqs.get_queue_attributes(QueueUrl=orders, AttributeNames=["RedrivePolicy"])
    copied = {"QueueUrl": new_queue(sqs), "Attributes": redrive["Attributes"]}
    assert json.loads(copied["Attributes"]["RedrivePolicy"])["maxReceiveCount"] == 2
    assert outcome(sqs.set_queue_attributes, **copied) == "InvalidParameterValue"

    for body in "first", "first", "second":
        sqs.send_message(QueueUrl=payments, MessageBody=body, MessageGroupId="account")
    assert [message["Body"] for message in receive(sqs, payments)] == ["first", "second"]
    sources = sqs.list_dead_letter_source_queues(QueueUrl=urls["dead_payments"])
    assert sources["queueUrls"] == [payments]

    # A change made by another client is all that the next plan would undo.
    sqs.set_queue_attributes(QueueUrl=orders, Attributes={"VisibilityTimeout": "60"})
    plan = tofu.planned_changes()
    assert "60 -> 45" in plan
    assert "0 to add, 1 to change, 0 to destroy" in plan
