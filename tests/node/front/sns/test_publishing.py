"""What Publish and PublishBatch accept, and that an SDK's retry applies once."""

import json
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from botocore import xform_name
from botocore.config import Config

from support import sdk
from support.sns_calls import (
    ARN_PREFIX,
    RAW,
    good_requests,
    invalid,
    publish,
    publish_batch,
    refused,
    set_topic,
    subscribed,
    take,
    taken,
    text,
)

SIZE = 262_144


@pytest.fixture
def raw(sns, sqs, topic):
    return subscribed(sns, sqs, topic, **RAW)


@pytest.fixture
def twice(node):
    """A client that discards every first answer, so botocore's own retry follows."""
    config = Config(retries={"mode": "standard", "total_max_attempts": 2})
    client = sdk.client(node.url, config=config, service="sns")
    client.meta.events.register(
        "needs-retry.sns", lambda attempts, **_: 0 if attempts == 1 else None
    )
    return client


def test_a_topic_without_subscribers_takes_a_message_under_either_parameter(sns, topic):
    [(name, message_id)] = publish(sns, topic).items()
    assert (name, message_id) == ("MessageId", str(uuid.UUID(message_id)))
    assert sns.publish(TargetArn=topic, Message="m")["MessageId"] != message_id
    for request in {}, {"TargetArn": f"{ARN_PREFIX}endpoint/APNS/app/{uuid.uuid4()}"}:
        with invalid():
            sns.publish(Message="m", **request)


@pytest.mark.usefixtures("shared_cluster")
def test_the_size_counts_bytes_and_attributes_and_a_new_limit_holds_at_once(sns, topic):
    attributes = {"name": text("value")}
    fitting = "é" * 1000 + "x" * (SIZE - 2000 - len("nameStringvalue"))
    for client in sns.clients:
        publish(client, topic, fitting, MessageAttributes=attributes)
    with invalid("too long"):
        publish(sns, topic, fitting + "x", MessageAttributes=attributes)
    for limit in 1_048_576, 1024:
        set_topic(sns, topic, MaximumMessageSize=str(limit))
        for client in sns.clients:
            if limit > SIZE:
                publish(client, topic, "x" * limit)
            with invalid("too long"):
                publish(client, topic, "x" * (limit + 1))


def test_a_bad_message_subject_or_id_is_refused(sns, sqs, topic, raw):
    for request in (
        *({"Message": message} for message in ("", "\x00")),
        *({"Subject": subject} for subject in ("", "s" * 101, "a\nb", "\x7f")),
        *({"MessageGroupId": group} for group in ("g" * 129, "a b", "é")),
    ):
        with invalid():
            sns.publish(TopicArn=topic, **{"Message": "m"} | request)
    with invalid(
        "Invalid parameter: MessageDeduplicationId Reason: The request includes "
        "MessageDeduplicationId parameter that is not valid for this topic type"
    ):
        publish(sns, topic, MessageDeduplicationId="d")
    publish(sns, topic, "good", Subject="é" * 100, MessageGroupId="!~" * 64)
    assert taken(sqs, raw) == ["good"]


def test_attributes_have_rules_for_names_types_and_values(sns, sqs, topic, raw):
    names = "", "n" * 257, ".a", "a.", "a..b", "a b", "é", "AWS.a", "amazon.a"
    values = [text("v", kind) for kind in ("string", "Stringy", "String.", "Binary", "Number")]
    values += [text(""), text("{}", "String.Array"), {"DataType": "String"}]
    values += [{"DataType": "String", "BinaryValue": b"v"}]
    for bad in [{name: text("v")} for name in names] + [{"a": value} for value in values]:
        with refused("ParameterValueInvalid"):
            publish(sns, topic, MessageAttributes=bad)
    with refused("ValidationError"):
        publish(sns, topic, MessageAttributes={"a": {"StringValue": "v"}})

    good = {
        "n" * 256: text("v", "String.with a space."),
        "aZ0-_.b": text("-1.5e3", "Number.float"),
        "array": text('["a", 1, null]', "String.Array"),
        "bytes": {"DataType": "Binary.gzip", "BinaryValue": b"\x00\xff"},
    }
    publish(sns, topic, MessageAttributes=good)
    assert [message["MessageAttributes"] for message in take(sqs, raw)] == [good]


def test_a_json_structure_gives_queues_their_member_and_no_attributes(sns, sqs, topic, raw):
    structured = {"MessageStructure": "json", "MessageAttributes": {"a": text("v")}}
    for bad in "text", "[]", '{"sqs": "s"}', '{"default": {}}':
        with invalid():
            publish(sns, topic, bad, **structured)
    wrapped = subscribed(sns, sqs, topic)
    for members in '"sqs": "s"', '"sqs": {"a": 1}', '"http": "h"', '"default": "again"':
        publish(sns, topic, f'{{"default": "d", {members}}}', **structured)
    for messages, field in (
        (take(sqs, raw), "Body"),
        (map(json.loads, taken(sqs, wrapped)), "Message"),
    ):
        seen = [(each[field], "MessageAttributes" in each) for each in messages]
        assert seen == [(body, False) for body in ("s", "d", "d", "again")]


def test_a_batch_answers_each_entry_in_order(sns, sqs, topic):
    url = subscribed(sns, sqs, topic)
    entries = [{"Id": f"{n}-_".ljust(80, "x"), "Message": f"m{n}"} for n in range(10)]
    answer = publish_batch(sns, topic, *entries)
    assert answer["Failed"] == []
    envelopes = list(map(json.loads, taken(sqs, url)))
    assert [each["Message"] for each in envelopes] == [entry["Message"] for entry in entries]
    assert answer["Successful"] == [
        {"Id": entry["Id"], "MessageId": envelope["MessageId"]}
        for entry, envelope in zip(entries, envelopes, strict=True)
    ]


def test_one_fault_fails_a_whole_batch(sns, sqs, topic, raw):
    empty, half = {"Message": ""}, {"Message": "x" * (SIZE // 2)}
    for code, entries in (
        ("EmptyBatchRequest", []),
        ("TooManyEntriesInBatchRequest", [empty] * 11),
        ("BatchEntryIdsNotDistinct", [empty, {"Id": "a"}, {"Id": "a"}]),
        ("BatchEntryIdsNotDistinct", [{"Id": "a.b"}, {"Id": "a"}, {"Id": "a"}]),
        ("InvalidBatchEntryId", [{}, {"Id": "a.b"}]),
        ("InvalidBatchEntryId", [{"Id": "a" * 81}]),
        ("BatchRequestTooLong", [half, half, {}]),
        ("InvalidParameter", [{}, empty]),
        ("ParameterValueInvalid", [{}, {"MessageAttributes": {"a": text("")}}]),
    ):
        with refused(code):
            publish_batch(sns, topic, *entries)
    assert taken(sqs, raw) == []


def test_a_retried_publish_applies_once_even_if_the_topic_has_changed(sns, sqs, topic, twice, url):
    def subscribe_another(attempts, **_):
        if attempts == 1:
            sdk.subscribe(sns, topic, url)

    first = subscribed(sns, sqs, topic)
    [entry] = publish_batch(twice, topic, {})["Successful"]
    twice.meta.events.register_first("needs-retry.sns", subscribe_another)
    answer = twice.publish(TopicArn=topic, Message="m")
    assert answer["ResponseMetadata"]["RetryAttempts"] == 1
    ids = [json.loads(body)["MessageId"] for body in taken(sqs, first)]
    assert ids == [entry["MessageId"], answer["MessageId"]]
    assert taken(sqs, url) == []


def test_no_retry_trips_over_its_own_first_attempt(twice):
    topic, subscription = f"{ARN_PREFIX}t-{uuid.uuid4()}", ""
    for action in [each for each in good_requests("", "", "q") if each != "ConfirmSubscription"]:
        request = good_requests(topic, subscription, "q")[action]
        answer = getattr(twice, xform_name(action))(**request)
        assert answer["ResponseMetadata"]["RetryAttempts"] == 1
        subscription = answer.get("SubscriptionArn", subscription)


@pytest.mark.usefixtures("shared_cluster")
def test_publishes_and_changes_that_race_each_apply_once(sns, sqs, topic, raw):
    def work(number):
        client = sns.clients[number % 3]
        sdk.subscribe(client, topic, f"absent-{number}")
        client.tag_resource(ResourceArn=topic, Tags=[{"Key": str(number), "Value": ""}])
        publish(client, topic, str(number))

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, range(18)))
    assert sorted(map(int, taken(sqs, raw) + taken(sqs, raw))) == list(range(18))
    assert len(sns.list_tags_for_resource(ResourceArn=topic)["Tags"]) == 18
    assert len(sns.list_subscriptions_by_topic(TopicArn=topic)["Subscriptions"]) == 19
