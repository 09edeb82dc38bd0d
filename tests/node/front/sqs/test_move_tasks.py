import base64
import json
import time
import uuid

import pytest

from quorumq.chaos.harness.processes import wait_for
from support.protocols import INVALID, arn_of, bodies, delete, redrive_to, refused, result, send
from support.sdk import counts, new_queue, receive, send_all

NOT_FOUND = "ResourceNotFoundException"


@pytest.fixture
def source(sqs, url):
    """A queue whose dead letters go to `url`."""
    return new_queue(sqs, RedrivePolicy=redrive_to(url), VisibilityTimeout=0)


def start(sqs, url, destination=None, **parameters):
    if destination:
        parameters["DestinationArn"] = arn_of(destination)
    return sqs.start_message_move_task(SourceArn=arn_of(url), **parameters)["TaskHandle"]


def start_slowly(sqs, url, destination):
    """The task outlasts the test's time limit."""
    send_all(sqs, url, ["b"] * 250)
    return start(sqs, url, destination, MaxNumberOfMessagesPerSecond=1)


def tasks(sqs, url, **parameters):
    return sqs.list_message_move_tasks(SourceArn=arn_of(url), **parameters).get("Results", [])


def ended(sqs, url):
    wait_for(lambda: tasks(sqs, url)[0]["Status"] != "RUNNING", "the task to end")
    return tasks(sqs, url)[0]


def test_dead_letters_return_as_new_messages_each_to_its_own_queue(sqs, url, source):
    sources = [source, new_queue(sqs, RedrivePolicy=redrive_to(url), VisibilityTimeout=0)]
    attributes = {"a": {"DataType": "String", "StringValue": "v"}}
    sent = [send(sqs, each, each, "tenant", MessageAttributes=attributes) for each in sources]
    for each in sources * 2:
        receive(sqs, each)

    before_ms = time.time() * 1000 - 1000
    handle = json.loads(base64.b64decode(start(sqs, url)))
    assert handle == {"taskId": str(uuid.UUID(handle["taskId"])), "sourceArn": arn_of(url)}
    task = ended(sqs, url)
    assert before_ms <= task.pop("StartedTimestamp") <= time.time() * 1000
    assert task == {
        "Status": "COMPLETED",
        "SourceArn": arn_of(url),
        "ApproximateNumberOfMessagesMoved": 2,
        "ApproximateNumberOfMessagesToMove": 2,
    }
    assert counts(sqs, url) == (0, 0, 0)
    for each, original in zip(sources, sent, strict=True):
        [message] = receive(sqs, each, MessageAttributeNames=["All"])
        assert (message["Body"], message["MessageAttributes"]) == (each, attributes)
        assert message["MessageId"] != original["MessageId"]
        system = message["Attributes"]
        assert (system["ApproximateReceiveCount"], system["MessageGroupId"]) == ("1", "tenant")
        assert "DeadLetterQueueSourceArn" not in system


def test_messages_move_oldest_first_whatever_their_groups(sqs, url, source):
    for body in "a1", "a2", "a3", "b1":
        send(sqs, url, body, body[0])
    start(sqs, url, source, MaxNumberOfMessagesPerSecond=5)  # each gets a timestamp of its own
    assert ended(sqs, url)["DestinationArn"] == arn_of(source)
    moved_ms = {
        each["Body"]: int(each["Attributes"]["SentTimestamp"]) for each in receive(sqs, source)
    }
    assert moved_ms["a1"] < moved_ms["a2"] < moved_ms["a3"] < moved_ms["b1"]


def test_a_task_waits_for_a_fifo_group_that_is_blocked(sqs, fifo):
    source = new_queue(sqs, fifo=True, RedrivePolicy=redrive_to(fifo))
    for body in "held", "second", "third":
        send(sqs, fifo, body)
    [held] = receive(sqs, fifo, 1)
    start(sqs, fifo, source)
    assert tasks(sqs, fifo)[0]["Status"] == "RUNNING"
    delete(sqs, fifo, held)
    assert ended(sqs, fifo)["Status"] == "COMPLETED"
    assert bodies(receive(sqs, source)) == ["second", "third"]


def test_a_running_task_excludes_another_until_it_is_cancelled(sqs, url, source):
    handle = start_slowly(sqs, url, source)
    [task] = tasks(sqs, url)
    assert (task["Status"], task["TaskHandle"]) == ("RUNNING", handle)
    assert task["MaxNumberOfMessagesPerSecond"] == 1
    with refused(INVALID, "already a task running"):
        start(sqs, url, source)

    moved = sqs.cancel_message_move_task(TaskHandle=handle)["ApproximateNumberOfMessagesMoved"]
    task = ended(sqs, url)
    assert (task["Status"], task["ApproximateNumberOfMessagesMoved"]) == ("CANCELLED", moved)
    assert "TaskHandle" not in task
    assert (counts(sqs, source), counts(sqs, url)) == ((moved, 0, 0), (250 - moved, 0, 0))
    with refused(INVALID, "active"):
        sqs.cancel_message_move_task(TaskHandle=handle)


def test_a_task_fails_when_its_destination_is_deleted_and_the_rest_stay(sqs, url, source):
    start_slowly(sqs, url, source)
    sqs.delete_queue(QueueUrl=source)
    task = ended(sqs, url)
    assert task["Status"] == "FAILED"
    assert task["FailureReason"] == "AWS.SimpleQueueService.NonExistentQueue"
    assert counts(sqs, url) == (250 - task["ApproximateNumberOfMessagesMoved"], 0, 0)


def test_a_message_of_unknown_origin_fails_the_task_and_stays(sqs, url, source):
    send(sqs, url, "sent directly")
    start(sqs, url)
    assert ended(sqs, url)["Status"] == "FAILED"
    assert bodies(receive(sqs, url)) == ["sent directly"]


def test_the_last_ten_tasks_are_listed_newest_first(sqs, url, source):
    assert result(sqs.list_message_move_tasks(SourceArn=arn_of(url))) == {}
    for rate in range(1, 12):
        start(sqs, url, MaxNumberOfMessagesPerSecond=rate)
        ended(sqs, url)
    listed = tasks(sqs, url, MaxResults=10)
    assert [task["MaxNumberOfMessagesPerSecond"] for task in listed] == list(range(11, 1, -1))
    assert tasks(sqs, url) == listed[:1]
    with refused(INVALID, "MaxResults"):
        tasks(sqs, url, MaxResults=11)


def test_a_task_needs_a_dead_letter_queue_and_a_destination_of_its_type(sqs, url, source, fifo):
    with refused(INVALID, "Dead Letter Queue"):
        start(sqs, source)
    with refused(NOT_FOUND, "SourceArn"):
        start(sqs, "none")
    with refused(NOT_FOUND, "SourceArn"):
        tasks(sqs, "none")
    with refused(NOT_FOUND, "DestinationArn"):
        start(sqs, url, "none")
    with refused(INVALID, "same type"):
        start(sqs, url, fifo)
    with refused(INVALID, "SourceArn"):
        sqs.start_message_move_task(SourceArn="junk")
    for rate in 0, 501:
        with refused(INVALID, "MaxNumberOfMessagesPerSecond"):
            start(sqs, url, MaxNumberOfMessagesPerSecond=rate)
    assert tasks(sqs, url) == []


def test_cancelling_needs_the_handle_of_a_known_task(sqs, url):
    with refused(INVALID, "TaskHandle"):
        sqs.cancel_message_move_task(TaskHandle="junk")
    for queue, phrase in (url, "Task does not exist"), ("none", "SourceArn"):
        handle = json.dumps({"taskId": str(uuid.uuid4()), "sourceArn": arn_of(queue)})
        with refused(NOT_FOUND, phrase):
            sqs.cancel_message_move_task(TaskHandle=base64.b64encode(handle.encode()).decode())
