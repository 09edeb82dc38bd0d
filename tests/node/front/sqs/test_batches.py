import hashlib

import pytest

from support.protocols import INVALID, bodies, refused, send
from support.sdk import counts, new_queue, receive, send_all

MIB = 1 << 20


def entries(*fields):
    return [{"Id": f"e{number}", **each} for number, each in enumerate(fields)]


def outcome(answer):
    """For each entry in order, its error code or None."""
    failed = answer.get("Failed", [])
    assert all(each["SenderFault"] is True and each["Message"] for each in failed)
    results = sorted(answer.get("Successful", []) + failed, key=lambda each: each["Id"])
    return [each.get("Code") for each in results]


def test_a_batch_is_sent_in_order_with_a_result_for_each_entry(sqs, url):
    sent = [f"body {number}" for number in range(10)]
    answer = sqs.send_message_batch(
        QueueUrl=url, Entries=entries(*({"MessageBody": b} for b in sent))
    )
    assert "Failed" not in answer
    received = receive(sqs, url)
    assert bodies(received) == sent
    assert answer["Successful"] == entries(
        *(
            {
                "MessageId": each["MessageId"],
                "MD5OfMessageBody": hashlib.md5(body.encode()).hexdigest(),
            }
            for each, body in zip(received, sent, strict=True)
        )
    )


@pytest.mark.parametrize(
    "action", ["send_message_batch", "delete_message_batch", "change_message_visibility_batch"]
)
def test_faults_of_the_whole_batch_are_reported_in_order(sqs, url, action):
    def call(*ids):
        fields = {"MessageBody": "b"} if action.startswith("send") else {"ReceiptHandle": "h"}
        return getattr(sqs, action)(QueueUrl=url, Entries=[{"Id": each, **fields} for each in ids])

    with refused("EmptyBatchRequest"):
        call()
    with refused("TooManyEntriesInBatchRequest", "10", "11"):
        call(*"!" * 11)
    for bad in "", "a.b", "i" * 81:
        with refused("InvalidBatchEntryId", "80"):
            call("a", "a", bad)
    with refused("BatchEntryIdsNotDistinct"):
        call("a", "b", "a")
    assert counts(sqs, url) == (0, 0, 0)
    assert len(outcome(call("a", "A", "i" * 80))) == 3


def test_a_batch_may_add_up_to_one_mebibyte(sqs, url):
    half = {"MessageBody": "x" * (MIB // 2)}
    for extra in "x", "\x00":  # an entry counts even if it would fail by itself
        with refused("BatchRequestTooLong", "1048576", "1048577"):
            sqs.send_message_batch(
                QueueUrl=url, Entries=entries(half, half, {"MessageBody": extra})
            )
    assert outcome(sqs.send_message_batch(QueueUrl=url, Entries=entries(half, half))) == [None] * 2
    assert counts(sqs, url) == (2, 0, 0)


def test_a_bad_entry_fails_alone(sqs):
    url = new_queue(sqs, MaximumMessageSize=1024)
    batch = entries(
        {"MessageBody": "a" * 1024},
        {"MessageBody": "x" * 1025},
        {"MessageBody": "\x00"},
        {"MessageBody": ""},
        {"MessageBody": "x", "DelaySeconds": 901},
        {"MessageBody": "x", "MessageAttributes": {"a": {"DataType": "String"}}},
        {"MessageBody": "b" * 1024},
    )
    invalid = "InvalidParameterValue"
    codes = [None, invalid, "InvalidMessageContents", "MissingParameter", invalid, invalid, None]
    assert outcome(sqs.send_message_batch(QueueUrl=url, Entries=batch)) == codes
    assert bodies(receive(sqs, url)) == ["a" * 1024, "b" * 1024]


def test_a_fifo_entry_without_its_ids_fails_the_whole_batch(sqs, fifo):
    good = {"MessageBody": "b", "MessageGroupId": "g", "MessageDeduplicationId": "d"}
    for absent in "MessageGroupId", "MessageDeduplicationId":
        bad = {name: value for name, value in good.items() if name != absent}
        with refused(INVALID, absent):
            sqs.send_message_batch(QueueUrl=fifo, Entries=entries(good, bad))
    assert counts(sqs, fifo) == (0, 0, 0)


def test_handles_fail_one_by_one(sqs, url, fifo):
    send_all(sqs, url, ["foreign"])
    send(sqs, fifo, "current", "a")
    [current] = receive(sqs, fifo)
    send(sqs, fifo, "expired", "b")
    messages = [current, *receive(sqs, fifo, VisibilityTimeout=0), *receive(sqs, url)]
    handles = [{"ReceiptHandle": each["ReceiptHandle"]} for each in messages]
    handles.append({"ReceiptHandle": "junk"})
    codes = [None, *["ReceiptHandleIsInvalid"] * 3]

    changes = [each | {"VisibilityTimeout": 600} for each in handles]
    changes += [handles[0], handles[0] | {"VisibilityTimeout": -1}]
    answer = sqs.change_message_visibility_batch(QueueUrl=fifo, Entries=entries(*changes))
    assert outcome(answer) == [*codes, "MissingParameter", "InvalidParameterValue"]
    assert outcome(sqs.delete_message_batch(QueueUrl=fifo, Entries=entries(*handles))) == codes
    assert counts(sqs, fifo) == (1, 0, 0)


def test_a_visibility_batch_gives_each_message_its_own_timeout(sqs, url):
    send_all(sqs, url, ["kept", "released"])
    changes = [
        {"ReceiptHandle": message["ReceiptHandle"], "VisibilityTimeout": seconds}
        for message, seconds in zip(receive(sqs, url), (600, 0), strict=True)
    ]
    answer = sqs.change_message_visibility_batch(QueueUrl=url, Entries=entries(*changes))
    assert answer["Successful"] == [{"Id": "e0"}, {"Id": "e1"}]
    assert bodies(receive(sqs, url)) == ["released"]
