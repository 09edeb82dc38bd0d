"""MaximumDelaySeconds, through an SDK."""

import pytest
from botocore.exceptions import ClientError

from support import sdk

YEAR_S = 365 * 86_400


def limit_of(sqs, url):
    found = sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["All"])["Attributes"]
    return found.get("MaximumDelaySeconds")


def test_a_queue_takes_a_long_delay_for_as_long_as_it_has_the_attribute(sqs, url):
    def send(delay_s):
        sqs.send_message(QueueUrl=url, MessageBody="later", DelaySeconds=delay_s)

    for limit in str(YEAR_S), "1000", "":
        sqs.set_queue_attributes(QueueUrl=url, Attributes={"MaximumDelaySeconds": limit})
        assert limit_of(sqs, url) == (limit or None)
        longest_s = int(limit or 900)
        with pytest.raises(ClientError, match=f"InvalidParameterValue.*0 and {longest_s},"):
            send(longest_s + 1)
        send(longest_s)
    assert sdk.counts(sqs, url) == (0, 0, 3)


def test_in_a_batch_each_entry_is_judged_alone(sqs):
    url = sdk.new_queue(sqs, MaximumDelaySeconds=1000)
    entries = [{"Id": f"e{n}", "MessageBody": "x", "DelaySeconds": n} for n in (1, 1000, 1001)]
    result = sqs.send_message_batch(QueueUrl=url, Entries=entries)
    assert [each["Id"] for each in result["Failed"]] == ["e1001"]
    assert len(sdk.receive(sqs, url, WaitTimeSeconds=20)) == 1


@pytest.mark.parametrize(
    ("attributes", "code"),
    [
        ({"MaximumDelaySeconds": YEAR_S + 1}, "InvalidAttributeValue"),
        ({"MaximumDelaySeconds": 899}, "InvalidAttributeValue"),
        ({"MaximumDelaySeconds": 1000, "DelaySeconds": 1000}, "InvalidAttributeValue"),
        ({"MaximumDelaySeconds": 1000, "fifo": True}, "InvalidAttributeName"),
    ],
)
def test_what_the_attribute_does_not_allow(sqs, attributes, code):
    with pytest.raises(ClientError, match=code):
        sdk.new_queue(sqs, **attributes)


@pytest.mark.parametrize("fifo", [False, True])
def test_only_a_standard_queue_is_told_how_to_allow_a_long_delay(sqs, fifo):
    url = sdk.new_queue(sqs, fifo=fifo)
    with pytest.raises(ClientError, match="DelaySeconds is invalid") as refusal:
        sqs.send_message(QueueUrl=url, MessageBody="x", MessageGroupId="g", DelaySeconds=901)
    assert ("MaximumDelaySeconds" in str(refusal.value)) is not fifo
