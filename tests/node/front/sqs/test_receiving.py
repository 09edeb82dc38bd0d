"""Visibility, delay and receipt handles."""

from support import protocols
from support.protocols import INVALID, bodies, delete, hide, name_of, refused, result, send
from support.sdk import counts, new_queue, receive, send_all


def test_a_receive_takes_one_message_by_default_and_the_oldest_first(sqs, url):
    sent = [str(number) for number in range(12)]
    send_all(sqs, url, sent)
    assert bodies(sqs.receive_message(QueueUrl=url)["Messages"]) == sent[:1]
    assert bodies(receive(sqs, url)) == sent[1:11]
    assert counts(sqs, url) == (1, 11, 0)
    assert bodies(receive(sqs, url)) == sent[11:]
    assert result(sqs.receive_message(QueueUrl=url)) == {}


def test_numbers_out_of_range_are_refused(sqs, url):
    send(sqs, url)
    [message] = receive(sqs, url, VisibilityTimeout=43_200)
    for name, low, high in [
        ("MaxNumberOfMessages", 1, 10),
        ("VisibilityTimeout", 0, 43_200),
        ("WaitTimeSeconds", 0, 20),
    ]:
        for value in low - 1, high + 1:
            with refused(INVALID, f"Value {value} for parameter {name} is invalid"):
                sqs.receive_message(QueueUrl=url, **{name: value})
    for value in -1, 43_201:
        with refused(INVALID, "VisibilityTimeout"):
            hide(sqs, url, message, value)
    for value in -1, 901:
        with refused(INVALID, "DelaySeconds"):
            send(sqs, url, DelaySeconds=value)


def test_a_timeout_of_zero_holds_for_one_receive_and_gives_no_message_twice(sqs, url):
    send(sqs, url)
    [first] = receive(sqs, url, VisibilityTimeout=0)
    assert counts(sqs, url) == (1, 0, 0)
    [second] = receive(sqs, url)
    assert counts(sqs, url) == (0, 1, 0)
    assert first["MessageId"] == second["MessageId"]
    assert first["ReceiptHandle"] != second["ReceiptHandle"]


def test_a_released_message_goes_ahead_of_later_ones(sqs, url):
    send_all(sqs, url, ["first", "second"])
    hide(sqs, url, *receive(sqs, url, 1), 0)
    assert bodies(receive(sqs, url)) == ["first", "second"]


def test_a_messages_delay_replaces_the_queues_and_outlasts_a_change(sqs):
    url = new_queue(sqs, DelaySeconds=900)
    send(sqs, url, "late")
    send(sqs, url, "now", DelaySeconds=0)
    sqs.set_queue_attributes(QueueUrl=url, Attributes={"DelaySeconds": "0"})
    assert counts(sqs, url) == (1, 0, 1)
    assert bodies(receive(sqs, url)) == ["now"]


def test_a_deleted_message_can_be_deleted_again_but_not_hidden(sqs, url, fifo):
    for each in url, fifo:
        send(sqs, each)
        [message] = receive(sqs, each)
        assert delete(sqs, each, message) == delete(sqs, each, message) == {}
        assert counts(sqs, each) == (0, 0, 0)
        with refused(INVALID, "does not exist or is not available"):
            hide(sqs, each, message, 10)


def test_a_standard_handle_works_after_its_timeout(sqs, url):
    send_all(sqs, url, ["hidden", "deleted"])
    hidden, deleted = receive(sqs, url, VisibilityTimeout=0)
    hide(sqs, url, hidden, 3600)
    delete(sqs, url, deleted)
    assert counts(sqs, url) == (0, 1, 0)


def test_a_standard_handle_works_after_another_receive(sqs, url):
    send(sqs, url)
    [old] = receive(sqs, url, VisibilityTimeout=0)
    receive(sqs, url)
    hide(sqs, url, old, 0)
    assert counts(sqs, url) == (1, 0, 0)
    delete(sqs, url, old)
    assert counts(sqs, url) == (0, 0, 0)


def test_a_fifo_handle_expires_with_its_timeout(sqs, fifo):
    send(sqs, fifo)
    [old] = receive(sqs, fifo, VisibilityTimeout=0)
    for state in (1, 0, 0), (0, 1, 0):
        with refused(INVALID, "The receipt handle has expired"):
            delete(sqs, fifo, old)
        with refused(INVALID, "The receipt handle has expired"):
            hide(sqs, fifo, old, 10)
        assert counts(sqs, fifo) == state
        receive(sqs, fifo)


def test_what_is_not_a_handle_is_quoted_and_refused(sqs, url):
    with refused("ReceiptHandleIsInvalid", '"junk" is not a valid receipt handle'):
        delete(sqs, url, {"ReceiptHandle": "junk"})
    with refused("ReceiptHandleIsInvalid", '"junk" is not a valid receipt handle'):
        hide(sqs, url, {"ReceiptHandle": "junk"}, 0)


def test_a_handle_is_invalid_on_another_queue_even_of_the_same_name(sqs, url, fifo):
    send(sqs, url)
    [message] = receive(sqs, url)
    sqs.delete_queue(QueueUrl=url)
    sqs.create_queue(QueueName=name_of(url))
    for other in url, fifo:
        with refused("ReceiptHandleIsInvalid"):
            delete(sqs, other, message)
        with refused("ReceiptHandleIsInvalid"):
            hide(sqs, other, message, 0)


def test_only_a_batch_entry_that_says_unstarted_has_its_receive_taken_off(plain_sqs, queue, node):
    send_all(plain_sqs, queue, ["Unstarted", "Bored", "none"])
    entries = [
        {"Id": each["Body"], "ReceiptHandle": each["ReceiptHandle"], "VisibilityTimeout": 0}
        for each in receive(plain_sqs, queue)
    ]
    for entry in entries[:2]:
        entry["QuorumQReason"] = entry["Id"]
    request = {"QueueUrl": queue, "Entries": entries}
    [failure] = protocols.post_json(node, "ChangeMessageVisibilityBatch", request).json["Failed"]
    assert (failure["Id"], failure["Code"]) == ("Bored", "InvalidParameterValue")
    assert [
        (each["Body"], each["Attributes"]["ApproximateReceiveCount"])
        for each in receive(plain_sqs, queue)
    ] == [("Unstarted", "1"), ("none", "2")]
