"""An SDK's retry of a call whose answer was lost."""

import uuid

import pytest
from botocore.config import Config

from support import protocols
from support.protocols import bodies, name_of, post_form, post_json, send
from support.sdk import counts, receive, send_all


@pytest.fixture
def twice(sqs, node):
    """A client that discards every first answer, so botocore's own retry follows."""
    config = Config(retries={"mode": "standard", "total_max_attempts": 2})
    client = protocols.client(sqs.protocol, node.url, config)
    client.meta.events.register(
        "needs-retry.sqs", lambda attempts, **_: 0 if attempts == 1 else None
    )
    return client


@pytest.fixture(params=protocols.PROTOCOLS)
def attempt(request, shared_cluster, queue):
    """Make one attempt of a send, each time on another node."""
    nodes, invocation = iter(shared_cluster.nodes), str(uuid.uuid4())

    def make(number, body="b", header="amz-sdk-invocation-id"):
        headers = {header: invocation}
        if number:
            headers["amz-sdk-request"] = f"attempt={number}; max=3"
        parameters = {"QueueUrl": queue, "MessageBody": body}
        if request.param == "json":
            return post_json(next(nodes), "SendMessage", parameters, headers).json["MessageId"]
        response = post_form(next(nodes), {"Action": "SendMessage", **parameters}, headers)
        return response.body.decode().split("MessageId>")[1].removesuffix("</")

    return make


def test_a_retried_send_is_stored_once(sqs, url, twice):
    answer = twice.send_message(QueueUrl=url, MessageBody="single")
    assert answer["ResponseMetadata"]["RetryAttempts"] == 1
    send_all(twice, url, ["in", "batch"])
    received = receive(sqs, url)
    assert bodies(received) == ["single", "in", "batch"]
    assert received[0]["MessageId"] == answer["MessageId"]


def test_a_retried_receive_gets_the_same_message(sqs, url, twice):
    send_all(sqs, url, ["first", "second"])
    [message] = receive(twice, url, 1, WaitTimeSeconds=20)
    assert (message["Body"], message["Attributes"]["ApproximateReceiveCount"]) == ("first", "1")
    assert counts(sqs, url) == (1, 1, 0)


def test_a_retried_receive_hides_its_message_for_a_whole_timeout(sqs, url, twice):
    def use_up_the_first_timeout(attempts, **_):
        if attempts == 1:
            protocols.hide(sqs, url, earlier, 3)

    send(sqs, url)
    [earlier] = receive(sqs, url, VisibilityTimeout=0)
    twice.meta.events.register_first("needs-retry.sqs", use_up_the_first_timeout)
    assert len(receive(twice, url, VisibilityTimeout=600)) == 1
    assert receive(sqs, url, WaitTimeSeconds=4) == []


def test_a_retry_does_not_trip_over_its_own_first_attempt(sqs, fifo, twice):
    send(sqs, fifo)
    protocols.hide(twice, fifo, *receive(sqs, fifo), 0)
    twice.add_permission(QueueUrl=fifo, Label="l", AWSAccountIds=["1" * 12], Actions=["*"])
    twice.remove_permission(QueueUrl=fifo, Label="l")
    twice.delete_queue(QueueUrl=fifo)
    assert "QueueUrls" not in sqs.list_queues(QueueNamePrefix=name_of(fifo))


@pytest.mark.parametrize(
    ("header", "numbers"),
    [
        ("amz-sdk-invocation-id", [1, 2, 3]),
        ("amz-sdk-invocation-id", [2, 1]),  # the retry overtook the original
        ("aws-sdk-invocation-id", [None, None]),  # PHP
    ],
)
def test_attempts_on_different_nodes_apply_once(attempt, plain_sqs, queue, header, numbers):
    ids = {attempt(number, header=header) for number in numbers}
    assert [message["MessageId"] for message in receive(plain_sqs, queue)] == list(ids)


def test_the_same_attempt_again_or_another_body_is_a_new_call(attempt, plain_sqs, queue):
    ids = [attempt(1), attempt(1), attempt(2, "other")]
    assert [message["MessageId"] for message in receive(plain_sqs, queue)] == ids
