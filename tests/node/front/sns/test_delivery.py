"""What a queue gets of a published message."""

import json
import os
import re
import subprocess
import sys
from datetime import UTC, datetime

import pytest

from quorumq.chaos.harness.processes import wait_for
from support import manual, protocols, sdk
from support.sns_calls import (
    RAW,
    dead_letters_to,
    of_subscription,
    publish,
    refused,
    subscribed,
    take,
    taken,
    text,
)

ATTRIBUTES = {
    "kind": text("order"),
    "count": text("1.50", "Number"),
    "bytes": {"DataType": "Binary", "BinaryValue": b"\x00\xff"},
}
SIGNATURE = ["SignatureVersion", "Signature", "SigningCertURL"]


def test_the_manuals_example_runs_as_it_stands(node):
    [example] = manual.blocks_in("sns.md", "python")
    environment = os.environ | {"AWS_ENDPOINT_URL": node.url, "AWS_DEFAULT_REGION": "us-east-1"}
    environment |= {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test"}
    assert (
        subprocess.check_output([sys.executable, "-c", example], env=environment) == b"order 17\n"
    )


def test_one_publish_reaches_each_matching_queue_in_its_own_form(sns, sqs, topic):
    raw, wrapped = subscribed(sns, sqs, topic, **RAW), subscribed(sns, sqs, topic)
    picky = subscribed(sns, sqs, topic, FilterPolicy='{"kind": ["other"]}')
    body = 'é "<&>\\\r\n😀'
    published = publish(sns, topic, body, Subject="s", MessageAttributes=ATTRIBUTES)

    [plain], [enveloped] = take(sqs, raw), take(sqs, wrapped)
    assert (plain["Body"], plain["MessageAttributes"]) == (body, ATTRIBUTES)
    assert json.loads(enveloped["Body"])["Message"] == body
    assert "MessageAttributes" not in enveloped
    assert len({plain["MessageId"], enveloped["MessageId"], published["MessageId"]}) == 3
    assert sdk.counts(sqs, picky) == (0, 0, 0)


def test_a_copy_has_the_digests_of_the_same_message_sent_directly(sns, sqs, topic):
    urls = subscribed(sns, sqs, topic, **RAW), subscribed(sns, sqs, topic)
    publish(sns, topic, "é", MessageAttributes=ATTRIBUTES)
    for url in urls:
        [copy] = take(sqs, url)
        attributes = copy.get("MessageAttributes", {})
        sent = protocols.send(sqs, url, copy["Body"], MessageAttributes=attributes)
        assert copy["MD5OfBody"] == sent["MD5OfMessageBody"]
        assert copy.get("MD5OfMessageAttributes") == sent.get("MD5OfMessageAttributes")


def test_the_envelope_has_the_keys_of_aws_in_their_order(sns, sqs, topic, url, node):
    arn = sdk.subscribe(sdk.client(node.url, service="sns"), topic, url)
    before = datetime.now(UTC).replace(microsecond=0)
    published = publish(sns, topic, "{}", Subject="s", MessageAttributes=ATTRIBUTES)
    publish(sns, topic)
    full, least = map(json.loads, taken(sqs, url))

    head, tail = ["Type", "MessageId", "TopicArn"], ["Timestamp", *SIGNATURE, "UnsubscribeURL"]
    assert list(least) == [*head, "Message", *tail]
    assert list(full) == [*head, "Subject", "Message", *tail, "MessageAttributes"]
    assert list(full.values())[:5] == ["Notification", published["MessageId"], topic, "s", "{}"]
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z", full["Timestamp"])
    assert before <= datetime.fromisoformat(full["Timestamp"]) <= datetime.now(UTC)
    assert full["MessageAttributes"] == {
        "kind": {"Type": "String", "Value": "order"},
        "count": {"Type": "Number", "Value": "1.50"},
        "bytes": {"Type": "Binary", "Value": "AP8="},
    }

    path = f"/?Action=Unsubscribe&SubscriptionArn={arn}"
    assert full["UnsubscribeURL"] == node.url + path
    assert protocols.request(node, method="GET", path=path).status == 200
    with refused("NotFound"):
        of_subscription(sns, arn)


def test_filters_see_the_published_message_in_either_scope(sns, sqs, topic):
    policy = '{"total": [{"numeric": [">", 5]}]}'
    by_attribute = subscribed(sns, sqs, topic, FilterPolicy=policy, **RAW)
    by_body = subscribed(sns, sqs, topic, FilterPolicy=policy, FilterPolicyScope="MessageBody")
    publish(sns, topic, '{"total": 9}', MessageAttributes={"total": text("1", "Number")})
    publish(sns, topic, "no JSON", MessageAttributes={"total": text("9", "Number")})
    assert taken(sqs, by_attribute) == ["no JSON"]
    assert [json.loads(body)["Message"] for body in taken(sqs, by_body)] == ['{"total": 9}']


def test_the_group_and_the_trace_header_reach_the_queue(sns, sqs, topic, node):
    url, trace = subscribed(sns, sqs, topic), "Root=1-5759e988-bd862e3fe1be46a994272793"
    fields = {"Action": "Publish", "TopicArn": topic, "Message": "m", "MessageGroupId": "tenant"}
    assert protocols.post_form(node, fields, {"X-Amzn-Trace-Id": trace}).status == 200
    [copy] = take(sqs, url)
    assert (
        copy["Attributes"].items() >= {"MessageGroupId": "tenant", "AWSTraceHeader": trace}.items()
    )


def test_a_queues_delay_holds_for_a_copy(sns, sqs, topic):
    sdk.subscribe(sns, topic, url := sdk.new_queue(sqs, DelaySeconds=900))
    publish(sns, topic)
    assert sdk.counts(sqs, url) == (0, 0, 1)


@pytest.mark.parametrize("form", [RAW, {}])
def test_the_copy_for_a_deleted_queue_goes_to_the_dead_letter_queue(sns, sqs, topic, url, form):
    dead = sdk.new_queue(sqs)
    arn = sdk.subscribe(sns, topic, url, **form, **dead_letters_to(dead))
    sqs.delete_queue(QueueUrl=url)
    publish(sns, topic, "m", MessageAttributes=ATTRIBUTES)
    [copy] = take(sqs, dead)
    if form:
        assert (copy["Body"], copy["MessageAttributes"]) == ("m", ATTRIBUTES)
    else:
        assert json.loads(copy["Body"])["UnsubscribeURL"].endswith(arn)
        assert "MessageAttributes" not in copy

    sqs.create_queue(QueueName=protocols.name_of(url))
    publish(sns, topic)
    assert (len(take(sqs, url)), take(sqs, dead)) == (1, [])


def test_a_queues_size_limit_measures_the_message_and_not_the_envelope(sns, sqs, topic):
    small, dead = sdk.new_queue(sqs, MaximumMessageSize=1024), sdk.new_queue(sqs)
    sdk.subscribe(sns, topic, small, **dead_letters_to(dead))
    for size in 1024, 1025:
        publish(sns, topic, "x" * size)
    for url, size in (small, 1024), (dead, 1025):
        assert [len(json.loads(body)["Message"]) for body in taken(sqs, url)] == [size]


def test_eleven_attributes_fail_only_a_raw_delivery(sns, sqs, topic):
    dead, wrapped = sdk.new_queue(sqs), subscribed(sns, sqs, topic)
    raw = subscribed(sns, sqs, topic, **RAW, **dead_letters_to(dead))
    for count in 10, 11:
        attributes = {f"a{number}": text("v") for number in range(count)}
        publish(sns, topic, str(count), MessageAttributes=attributes)
    assert (taken(sqs, raw), taken(sqs, dead)) == (["10"], ["11"])
    assert [len(json.loads(body)["MessageAttributes"]) for body in taken(sqs, wrapped)] == [10, 11]


def test_a_copy_keeps_its_form_through_a_dead_letter_move_a_peek_and_a_redrive(
    sns, sqs, topic, node
):
    def form_of(message):
        return message["Body"], sorted(message.get("MessageAttributes", ()))

    dead = sdk.new_queue(sqs)
    urls = [sdk.new_queue(sqs, RedrivePolicy=protocols.redrive_to(dead)) for _ in range(3)]
    for url, form in zip(urls, [{}, RAW, {}], strict=True):
        sdk.subscribe(sns, topic, url, **form)
    publish(sns, topic, MessageAttributes=ATTRIBUTES)
    sns.delete_topic(TopicArn=topic)
    forms = []
    for url in urls:
        [copy] = sdk.receive(sqs, url, VisibilityTimeout=0, MessageAttributeNames=["All"])
        forms.append(form_of(copy))
        assert sdk.receive(sqs, url) == []
    assert len({body for body, _ in forms}) == 3

    peek = {"X-Amz-Target": "AmazonSQS.QuorumQ.PeekMessages"}
    peeked = protocols.post_json(node, "", {"QueueUrl": dead}, peek).json["Messages"]
    assert list(map(form_of, peeked)) == forms

    sqs.start_message_move_task(SourceArn=sdk.queue_arn(dead))
    wait_for(lambda: sdk.counts(sqs, dead) == (0, 0, 0), "the redrive")
    assert [form_of(copy) for url in urls for copy in take(sqs, url)] == forms
