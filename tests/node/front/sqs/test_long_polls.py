"""A poll that is not woken ends empty, so getting a message shows that it was."""

import json
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import protocols
from support.protocols import arn_of, bodies, delete, hide, redrive_to, refused, result, send
from support.sdk import counts, new_queue, receive, send_all


@pytest.fixture(params=["leader", "follower"])
def node(request, shared_cluster):
    return shared_cluster.leader() if request.param == "leader" else shared_cluster.followers()[0]


@pytest.fixture
def poll(sqs, node):
    """Start a long poll, and return its future."""
    poller, leaving = protocols.client(sqs.protocol, node.url), threading.Semaphore(0)
    poller.meta.events.register("before-send.sqs.ReceiveMessage", lambda **_: leaving.release())

    def start(url, count=10):
        future = pool.submit(receive, poller, url, count, WaitTimeSeconds=20)
        leaving.acquire()
        for _ in range(2):  # these take the same way to the leader, behind the poll
            counts(poller, url)
        return future

    with ThreadPoolExecutor(4) as pool:
        yield start


def test_a_send_wakes_a_poll_without_filling_it(sqs, url, poll):
    waiting = poll(url)
    assert not waiting.done()
    send(sqs, url, "wake")
    assert bodies(waiting.result()) == ["wake"]


def test_each_of_several_polls_gets_a_message_of_its_own(sqs, url, poll):
    waiting = [poll(url, 1) for _ in range(3)]
    send_all(sqs, url, ["a", "b", "c"])
    assert sorted(bodies(each.result()) for each in waiting) == [["a"], ["b"], ["c"]]


def test_the_end_of_a_delay_or_of_a_timeout_wakes_a_poll(sqs, url, fifo, poll):
    send(sqs, fifo, "timed-out")
    [held] = receive(sqs, fifo)
    waiting = [poll(url), poll(fifo)]
    send(sqs, url, "delayed", DelaySeconds=1)
    hide(sqs, fifo, held, 1)
    [delayed], [timed_out] = (each.result() for each in waiting)
    assert (delayed["Body"], timed_out["Body"]) == ("delayed", "timed-out")
    assert timed_out["Attributes"]["ApproximateReceiveCount"] == "2"


def test_unblocking_a_fifo_group_wakes_a_poll(sqs, fifo, poll):
    send(sqs, fifo, "head")
    [head] = receive(sqs, fifo)
    waiting = poll(fifo)
    send(sqs, fifo, "next")
    delete(sqs, fifo, head)
    assert bodies(waiting.result()) == ["next"]


def test_a_dead_letter_and_its_return_each_wake_a_poll(sqs, url, poll):
    source = new_queue(sqs, RedrivePolicy=redrive_to(url))
    send(sqs, source, "poison")
    [first] = receive(sqs, source, VisibilityTimeout=3600)
    at_source, at_target = poll(source), poll(url)

    hide(sqs, source, first, 0)  # the waiting poll is the receive that moves it
    [dead] = at_target.result()
    assert not at_source.done()

    hide(sqs, url, dead, 0)
    sqs.start_message_move_task(SourceArn=arn_of(url))
    assert bodies(at_source.result()) == ["poison"]


def test_deleting_the_queue_ends_a_poll_with_an_error(sqs, url, poll):
    waiting = poll(url)
    sqs.delete_queue(QueueUrl=url)
    with refused("QueueDoesNotExist"):
        waiting.result()


@pytest.mark.usefixtures("shared_cluster")
def test_a_poll_that_finds_nothing_ends_empty_after_the_queues_wait(sqs):
    url = new_queue(sqs, ReceiveMessageWaitTimeSeconds=1)
    began = time.monotonic()
    assert result(sqs.receive_message(QueueUrl=url)) == {}
    assert time.monotonic() - began > 0.99


def test_a_wait_of_zero_overrides_the_queues(sqs):
    url = new_queue(sqs, ReceiveMessageWaitTimeSeconds=20)
    send(sqs, url, DelaySeconds=19)  # a poll that waited would get it
    assert receive(sqs, url, WaitTimeSeconds=0) == []


def test_a_poll_whose_client_has_gone_takes_nothing(node, queue):
    same_node = protocols.client("json", node.url)
    body = json.dumps({"QueueUrl": queue, "WaitTimeSeconds": 20}).encode()
    with socket.create_connection(("127.0.0.1", node.port)) as connection:
        connection.sendall(
            b"POST / HTTP/1.1\r\nHost: localhost\r\nX-Amz-Target: AmazonSQS.ReceiveMessage\r\n"
            b"Content-Length: %d\r\n\r\n%b" % (len(body), body)
        )
        counts(same_node, queue)
    counts(same_node, queue)

    send(same_node, queue)
    [message] = receive(same_node, queue, WaitTimeSeconds=20)
    assert message["Attributes"]["ApproximateReceiveCount"] == "1"
