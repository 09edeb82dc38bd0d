"""Our own attributes that limit a queue and pace its consumers, as an SDK sees them."""

import pytest

from support import sdk
from support.protocols import attributes_of, bodies, delete, redrive_to, refused, send

RATE, SHORTEST, LONGEST = (
    "MaximumReceivesPerSecond",
    "MinimumBackoffSeconds",
    "MaximumBackoffSeconds",
)
ALL = {
    "MaximumMessages": "1000000000000000",
    "MaximumBytes": "1",
    RATE: "0.25",
    "MaximumMessagesInFlight": "7",
    SHORTEST: "5",
    LONGEST: "5",
}


@pytest.mark.parametrize("is_fifo", [False, True])
def test_they_are_returned_only_while_they_are_set(sqs, is_fifo):
    url = sdk.new_queue(sqs, is_fifo, **ALL)
    assert attributes_of(sqs, url).items() >= ALL.items()
    sqs.set_queue_attributes(QueueUrl=url, Attributes=dict.fromkeys(ALL, ""))
    assert attributes_of(sqs, url).keys().isdisjoint(ALL)


@pytest.mark.parametrize(("given", "stored"), [("20.0", "20"), (".5", "0.5"), ("1e-05", "0.00001")])
def test_a_rate_is_stored_in_one_form(sqs, given, stored):
    assert attributes_of(sqs, sdk.new_queue(sqs, **{RATE: given}))[RATE] == stored


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        *(({RATE: each}, "a number from") for each in ("0", "-1", "nan", "inf", "1,5", "1e99")),
        ({"MaximumMessages": "0"}, "MaximumMessages"),
        ({"MaximumBytes": "10MB"}, "MaximumBytes"),
        ({"MaximumMessagesInFlight": "1.5"}, "MaximumMessagesInFlight"),
        ({SHORTEST: "43201", LONGEST: ""}, SHORTEST),
        ({SHORTEST: "6"}, f"at least {SHORTEST}, which is 6, not 5"),
        ({SHORTEST: ""}, f"It needs {SHORTEST}"),
    ],
)
def test_a_wrong_or_contradictory_value_changes_nothing(sqs, changes, words):
    before = attributes_of(sqs, url := sdk.new_queue(sqs, **ALL))
    with refused("InvalidAttributeValue", words):
        sqs.set_queue_attributes(QueueUrl=url, Attributes={"DelaySeconds": "9"} | changes)
    assert attributes_of(sqs, url) == before


def test_a_pause_cannot_be_set_as_an_attribute(sqs, url):
    with refused("InvalidAttributeName", "quorumq queue pause"):
        sqs.set_queue_attributes(QueueUrl=url, Attributes={"PausedTimestamp": ""})


def test_a_batch_beyond_the_limit_is_refused_whole_until_a_message_is_deleted(sqs):
    sdk.send_all(sqs, url := sdk.new_queue(sqs, MaximumMessages=3), ["a", "b"])
    [held] = sdk.receive(sqs, url, 1, VisibilityTimeout=3600)
    with refused("RequestThrottled", "it has 2, and this adds 2", "MaximumMessages=3"):
        sdk.send_all(sqs, url, ["c", "d"])
    assert sdk.counts(sqs, url) == (1, 1, 0)
    delete(sqs, url, held)
    sdk.send_all(sqs, url, ["c", "d"])


def test_bytes_include_attributes_and_a_duplicate_needs_no_room(sqs):
    url = sdk.new_queue(sqs, fifo=True, MaximumBytes=12)
    attributes = {"k": {"DataType": "String", "StringValue": "é"}}
    first = send(sqs, url, "abc", MessageAttributes=attributes)
    with refused("RequestThrottled", "it has 12,", "MaximumBytes=12"):
        send(sqs, url, "d")
    assert send(sqs, url, "abc")["MessageId"] == first["MessageId"]


def test_dead_letters_are_never_refused(sqs):
    dead = sdk.new_queue(sqs, MaximumMessages=1)
    sdk.send_all(sqs, url := sdk.new_queue(sqs, RedrivePolicy=redrive_to(dead)), ["a", "b", "c"])
    while sdk.receive(sqs, url, VisibilityTimeout=0):
        pass
    assert sdk.counts(sqs, dead) == (3, 0, 0)


def test_a_receive_that_is_held_back_is_empty_and_costs_no_message_a_receive(sqs):
    url = sdk.new_queue(sqs, MaximumMessagesInFlight=2, VisibilityTimeout=3600)
    sdk.send_all(sqs, url, ["a", "b", "c"])
    first, _ = sdk.receive(sqs, url)
    assert sdk.receive(sqs, url) == []
    delete(sqs, url, first)
    messages = sdk.receive(sqs, url)
    assert (bodies(messages), messages[0]["Attributes"]["ApproximateReceiveCount"]) == (["c"], "1")
