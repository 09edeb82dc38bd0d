import hashlib

import pytest

from support.protocols import INVALID, MISSING, bodies, delete, hide, refused, send
from support.sdk import counts, new_queue, receive


def send_each(sqs, url, names):
    """The first letter of a name is its group."""
    return [send(sqs, url, name, name[0]) for name in names.split()]


def test_a_send_needs_a_group_and_a_deduplication_id(sqs, fifo):
    with refused(MISSING, "MessageGroupId"):
        sqs.send_message(QueueUrl=fifo, MessageBody="b", MessageDeduplicationId="d")
    with refused(INVALID, "ContentBasedDeduplication"):
        sqs.send_message(QueueUrl=fifo, MessageBody="b", MessageGroupId="g")


def test_ids_are_up_to_128_printable_ascii_characters(sqs, fifo):
    for bad in "", "a b", "é", "i" * 129:
        for name in "MessageGroupId", "MessageDeduplicationId":
            with refused(INVALID, name):
                send(sqs, fifo, **{name: bad})
        with refused(INVALID, "ReceiveRequestAttemptId"):
            receive(sqs, fifo, ReceiveRequestAttemptId=bad)
    widest = "".join(map(chr, range(0x21, 0x7F))).ljust(128, "x")
    ids = {"MessageGroupId": widest, "MessageDeduplicationId": widest}
    send(sqs, fifo, **ids)
    [message] = receive(sqs, fifo, ReceiveRequestAttemptId=widest)
    assert message["Attributes"].items() >= ids.items()


def test_messages_return_in_order_with_the_same_rising_sequence_numbers(sqs, fifo):
    numbers = [each["SequenceNumber"] for each in send_each(sqs, fifo, "a1 a2 a3")]
    assert numbers == sorted(set(numbers)) == [f"{int(number):020}" for number in numbers]
    for _ in range(2):
        messages = receive(sqs, fifo, VisibilityTimeout=0)
        assert [each["Attributes"]["SequenceNumber"] for each in messages] == numbers


def test_a_receive_empties_one_group_before_the_next(sqs, fifo):
    send_each(sqs, fifo, "a1 b1 a2 c1 b2 a3")
    assert bodies(receive(sqs, fifo, 4)) == ["a1", "a2", "a3", "b1"]
    assert bodies(receive(sqs, fifo)) == ["c1"]


def test_a_group_is_blocked_until_its_oldest_message_is_visible(sqs, fifo):
    send_each(sqs, fifo, "a1 a2")
    first, second = receive(sqs, fifo)
    send_each(sqs, fifo, "a3")
    assert (receive(sqs, fifo), counts(sqs, fifo)) == ([], (1, 2, 0))
    delete(sqs, fifo, first)
    assert receive(sqs, fifo) == []
    delete(sqs, fifo, second)
    assert bodies(receive(sqs, fifo)) == ["a3"]


def test_a_released_head_comes_alone_while_the_next_is_in_flight(sqs, fifo):
    send_each(sqs, fifo, "a1 a2 a3")
    first, _, third = receive(sqs, fifo)
    hide(sqs, fifo, third, 0)
    assert receive(sqs, fifo) == []
    hide(sqs, fifo, first, 0)
    assert bodies(receive(sqs, fifo)) == ["a1"]


def test_only_the_queue_sets_a_delay_and_a_change_reaches_stored_messages(sqs):
    url = new_queue(sqs, fifo=True, DelaySeconds=900)
    with refused(INVALID, "DelaySeconds"):
        send(sqs, url, DelaySeconds=1)
    send(sqs, url, "late", DelaySeconds=0)
    assert counts(sqs, url) == (0, 0, 1)
    sqs.set_queue_attributes(QueueUrl=url, Attributes={"DelaySeconds": "0"})
    assert bodies(receive(sqs, url)) == ["late"]


def test_a_duplicate_gets_the_first_ids_and_its_own_digest_even_after_deletion(sqs, fifo):
    first = send(sqs, fifo, "first", "a", MessageDeduplicationId="same")
    delete(sqs, fifo, *receive(sqs, fifo))
    again = send(sqs, fifo, "other", "b", MessageDeduplicationId="same")
    assert again == first | {"MD5OfMessageBody": hashlib.md5(b"other").hexdigest()}
    assert counts(sqs, fifo) == (0, 0, 0)


def test_the_content_id_is_the_bodys_hash_and_shares_a_namespace_with_explicit_ids(sqs):
    url = new_queue(sqs, fifo=True, ContentBasedDeduplication=True)
    digest, common = hashlib.sha256(b"b").hexdigest(), {"MessageBody": "b", "MessageGroupId": "g"}
    batch = [
        {"Id": "first"},
        {"Id": "same", "MessageAttributes": {"a": {"DataType": "String", "StringValue": "v"}}},
        {"Id": "named", "MessageBody": "other", "MessageDeduplicationId": digest},
        {"Id": "new", "MessageDeduplicationId": "explicit"},
    ]
    answer = sqs.send_message_batch(QueueUrl=url, Entries=[common | each for each in batch])
    assert len(answer["Successful"]) == 4
    ids = [each["Attributes"]["MessageDeduplicationId"] for each in receive(sqs, url)]
    assert ids == [digest, "explicit"]


def test_the_group_scope_compares_ids_within_a_group(sqs):
    url = new_queue(sqs, fifo=True, DeduplicationScope="messageGroup")
    for body in "a1", "b1", "a2":
        send(sqs, url, body, body[0], MessageDeduplicationId="same")
    assert bodies(receive(sqs, url)) == ["a1", "b1"]


def test_a_repeated_attempt_gets_the_same_handles_and_counts(sqs, fifo):
    assert receive(sqs, fifo, ReceiveRequestAttemptId="try") == []
    send_each(sqs, fifo, "a1 a2")
    first = receive(sqs, fifo, ReceiveRequestAttemptId="try")
    assert bodies(first) == ["a1", "a2"]
    assert receive(sqs, fifo, ReceiveRequestAttemptId="try", WaitTimeSeconds=20) == first
    assert receive(sqs, fifo, ReceiveRequestAttemptId="another") == []


@pytest.mark.parametrize(
    "touch", [delete, lambda *message: hide(*message, 600)], ids=["delete", "hide"]
)
def test_an_attempt_is_a_fresh_receive_once_a_message_was_touched(sqs, fifo, touch):
    send_each(sqs, fifo, "a1 a2")
    touch(sqs, fifo, receive(sqs, fifo, ReceiveRequestAttemptId="try")[1])
    send_each(sqs, fifo, "b1")
    assert bodies(receive(sqs, fifo, ReceiveRequestAttemptId="try")) == ["b1"]


def test_a_standard_queue_ignores_the_attempt_id(sqs, url):
    send(sqs, url)
    assert len(receive(sqs, url, ReceiveRequestAttemptId="any text")) == 1
    assert receive(sqs, url, ReceiveRequestAttemptId="any text") == []
