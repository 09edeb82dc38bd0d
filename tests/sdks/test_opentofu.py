import json

import pytest

from support.keys import key_action, outcome
from support.protocols import attributes_of
from support.sdk import new_queue, receive

pytestmark = [pytest.mark.third_party, pytest.mark.timeout(600)]

# The first run also installs the provider, which unpacks to 1.3 GB.


def test_applied_resources_work_as_declared_and_a_plan_shows_only_real_drift(
    tofu, steady_cluster, sqs, sns
):
    outputs = tofu.apply("queues.tf", "topics.tf")
    assert outputs["account"] == "000000000000"
    assert tofu.planned_changes() is None

    check_queues(sqs, outputs)
    check_standard_topic(sqs, sns, outputs["events"], outputs["subscribers"])
    check_fifo_topic(sqs, sns, outputs["transfers"], outputs["subscribers"]["ledger.fifo"])

    # Changes made by another client are all that the next plan would undo.
    sqs.set_queue_attributes(QueueUrl=outputs["orders"], Attributes={"VisibilityTimeout": "60"})
    sns.set_subscription_attributes(
        SubscriptionArn=outputs["audit_subscription"],
        AttributeName="RawMessageDelivery",
        AttributeValue="true",
    )
    plan = tofu.planned_changes()
    assert "60 -> 45" in plan
    assert "true -> false" in plan
    assert "0 to add, 2 to change, 0 to destroy" in plan

    # It knows nothing of a pause or a limit, and leaves both.
    key_action(steady_cluster.nodes[0], "PauseQueue", QueueUrl=outputs["orders"])
    sqs.set_queue_attributes(QueueUrl=outputs["orders"], Attributes={"MaximumMessages": "9"})
    tofu.apply()
    found = attributes_of(sqs, outputs["orders"])
    assert (found["VisibilityTimeout"], found["MaximumMessages"]) == ("45", "9")
    assert "PausedTimestamp" in found


def bodies(sqs, url, **parameters):
    return [message["Body"] for message in receive(sqs, url, **parameters)]


def check_queues(sqs, urls):
    orders, dead, payments = urls["orders"], urls["dead"], urls["payments"]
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
    assert bodies(sqs, dead, WaitTimeSeconds=20) == ["poison"]

    # No other queue may send its dead letters there.
    redrive = sqs.get_queue_attributes(QueueUrl=orders, AttributeNames=["RedrivePolicy"])
    copied = {"QueueUrl": new_queue(sqs), "Attributes": redrive["Attributes"]}
    assert json.loads(copied["Attributes"]["RedrivePolicy"])["maxReceiveCount"] == 2
    assert outcome(sqs.set_queue_attributes, **copied) == "InvalidParameterValue"

    for body in "first", "first", "second":
        sqs.send_message(QueueUrl=payments, MessageBody=body, MessageGroupId="account")
    assert bodies(sqs, payments) == ["first", "second"]
    sources = sqs.list_dead_letter_source_queues(QueueUrl=urls["dead_payments"])
    assert sources["queueUrls"] == [payments]


def check_standard_topic(sqs, sns, topic, urls):
    tags = sns.list_tags_for_resource(ResourceArn=topic)["Tags"]
    assert {tag["Key"]: tag["Value"] for tag in tags} == {"team": "shop", "cost centre": "café 17"}
    assert outcome(sns.delete_topic, TopicArn=topic) == "AuthorizationError"

    # One queue gets every order in an envelope, and the other gets the large ones as they are.
    small, large = (json.dumps({"order": {"total": total}}) for total in (99, 100))
    for order in small, large:
        sns.publish(TopicArn=topic, Message=order)
    envelopes = map(json.loads, bodies(sqs, urls["audit"]))
    signed = {envelope["Message"]: envelope["SignatureVersion"] for envelope in envelopes}
    assert signed == {small: "2", large: "2"}
    assert bodies(sqs, urls["large-orders"]) == [large]

    # A copy that is too long for its queue goes to the subscription's dead-letter queue.
    limit = {"QueueUrl": urls["large-orders"], "Attributes": {"MaximumMessageSize": "1024"}}
    sqs.set_queue_attributes(**limit)
    sns.publish(TopicArn=topic, Message=large.ljust(1025))
    assert bodies(sqs, urls["undelivered"]) == [large.ljust(1025)]
    sqs.set_queue_attributes(**limit | {"Attributes": {"MaximumMessageSize": "262144"}})


def check_fifo_topic(sqs, sns, topic, ledger):
    for body, currency in ("first", "EUR"), ("first", "EUR"), ("other", "USD"), ("second", "EUR"):
        attributes = {"currency": {"DataType": "String", "StringValue": currency}}
        sns.publish(TopicArn=topic, Message=body, MessageGroupId="a", MessageAttributes=attributes)
    assert bodies(sqs, ledger) == ["first", "second"]
