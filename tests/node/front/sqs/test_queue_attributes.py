import time

import pytest

from support.protocols import arn_of, attributes_of, refused, result
from support.sdk import new_queue

FIFO_DEFAULTS = {
    "FifoQueue": "true",
    "ContentBasedDeduplication": "false",
    "DeduplicationScope": "queue",
    "FifoThroughputLimit": "perQueue",
}


def change(sqs, url, **attributes):
    assert result(sqs.set_queue_attributes(QueueUrl=url, Attributes=attributes)) == {}
    return attributes_of(sqs, url)


@pytest.mark.parametrize("is_fifo", [False, True])
def test_a_new_queue_has_exactly_the_default_attributes(sqs, is_fifo):
    before = int(time.time())
    url = new_queue(sqs, is_fifo)
    attributes = attributes_of(sqs, url)
    created = attributes.pop("CreatedTimestamp")
    assert before - 1 <= int(created) <= time.time()
    assert attributes == (FIFO_DEFAULTS if is_fifo else {}) | {
        "QueueArn": arn_of(url),
        "LastModifiedTimestamp": created,
        "DelaySeconds": "0",
        "MaximumMessageSize": "1048576",
        "MessageRetentionPeriod": "345600",
        "ReceiveMessageWaitTimeSeconds": "0",
        "VisibilityTimeout": "30",
        "SqsManagedSseEnabled": "true",
        "ApproximateNumberOfMessages": "0",
        "ApproximateNumberOfMessagesNotVisible": "0",
        "ApproximateNumberOfMessagesDelayed": "0",
    }


@pytest.mark.parametrize(
    ("name", "low", "high"),
    [
        ("DelaySeconds", 0, 900),
        ("MaximumMessageSize", 1024, 1_048_576),
        ("MessageRetentionPeriod", 60, 1_209_600),
        ("ReceiveMessageWaitTimeSeconds", 0, 20),
        ("VisibilityTimeout", 0, 43_200),
        ("KmsDataKeyReusePeriodSeconds", 60, 86_400),
    ],
)
def test_a_number_must_be_an_integer_in_its_range(sqs, name, low, high):
    url = new_queue(sqs, KmsMasterKeyId="alias/key")
    for good in str(low), str(high):
        assert change(sqs, url, **{name: good})[name] == good
    for bad in str(low - 1), str(high + 1), "", "1.5", "ten":
        with refused("InvalidAttributeValue", name):
            change(sqs, url, **{name: bad})


def test_an_unknown_or_read_only_name_is_refused_and_nothing_is_applied(sqs, url):
    for name in "Colour", "QueueArn", "ApproximateNumberOfMessages", "All", "delayseconds":
        with refused("InvalidAttributeName", f"Unknown Attribute {name}."):
            change(sqs, url, DelaySeconds="5", **{name: "1"})
    with refused("InvalidAttributeName", "Unknown Attribute Colour."):
        sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["All", "Colour"])
    assert attributes_of(sqs, url)["DelaySeconds"] == "0"


def test_only_attributes_that_are_named_and_set_are_returned(sqs, url):
    assert result(sqs.get_queue_attributes(QueueUrl=url)) == {}
    assert result(sqs.get_queue_attributes(QueueUrl=url, AttributeNames=[])) == {}
    answer = sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["DelaySeconds", "Policy"])
    assert answer["Attributes"] == {"DelaySeconds": "0"}


def test_a_standard_queue_knows_no_fifo_attribute(sqs, url):
    for name, value in (FIFO_DEFAULTS | {"FifoQueue": "false"}).items():
        with refused("InvalidAttributeName", name):
            new_queue(sqs, **{name: value})
        with refused("InvalidAttributeName", name):
            change(sqs, url, **{name: value})
        with refused("InvalidAttributeName", name):
            sqs.get_queue_attributes(QueueUrl=url, AttributeNames=[name])


def test_a_fifo_queue_stays_one_and_booleans_take_any_case(sqs, fifo):
    changed = change(sqs, fifo, FifoQueue="True", ContentBasedDeduplication="TRUE")
    assert (changed["FifoQueue"], changed["ContentBasedDeduplication"]) == ("true", "true")
    for bad in (
        {"FifoQueue": "false"},
        {"ContentBasedDeduplication": "1"},
        {"DeduplicationScope": "x"},
    ):
        with refused("InvalidAttributeValue", *bad):
            change(sqs, fifo, **bad)


def test_throughput_per_group_needs_deduplication_per_group(sqs, fifo):
    per_group = {"FifoThroughputLimit": "perMessageGroupId", "DeduplicationScope": "messageGroup"}
    with refused("InvalidAttributeValue", "FifoThroughputLimit"):
        change(sqs, fifo, FifoThroughputLimit="perMessageGroupId")
    assert change(sqs, fifo, **per_group).items() >= per_group.items()
    with refused("InvalidAttributeValue", "FifoThroughputLimit"):
        change(sqs, fifo, DeduplicationScope="queue")


def test_a_kms_key_replaces_managed_encryption(sqs, url):
    def encryption(**attributes):
        changed = change(sqs, url, **attributes)
        names = "SqsManagedSseEnabled", "KmsMasterKeyId", "KmsDataKeyReusePeriodSeconds"
        return tuple(map(changed.get, names))

    assert encryption(KmsMasterKeyId="alias/any") == ("false", "alias/any", "300")
    assert encryption(KmsMasterKeyId="") == ("false", None, None)
    with refused("InvalidAttributeName", "one type of server-side encryption"):
        encryption(KmsMasterKeyId="alias/any", SqsManagedSseEnabled="true")
    assert encryption(SqsManagedSseEnabled="true") == ("true", None, None)
