"""Connections and their limits. A request means the same whether aiohttp reads it or we do."""

import socket
from contextlib import ExitStack
from random import Random

import pytest

from quorumq.chaos.harness.processes import Cluster, get, wait_for
from quorumq.node.front.access.addressing import Addressing
from quorumq.node.front.http.messages import Client
from quorumq.node.front.http.plain_request import read_head
from support.protocols import bodies, client, post_json, raw_request, read_response
from support.sdk import counts, receive

FOR_AIOHTTP = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"


def sending(queue, body, *lines):
    return raw_request(b"SendMessage", {"QueueUrl": queue, "MessageBody": body}, *lines)


def connect(node):
    return socket.create_connection(("127.0.0.1", node.port), timeout=60)


def is_plain(request):
    return (
        read_head(request.partition(b"\r\n\r\n")[0], Client("127.0.0.1", False), Addressing())
        is not None
    )


def test_what_boto3_sends_is_plain(plain_sqs):
    sqs, sent = plain_sqs.clients[0], []
    sqs.meta.events.register("before-send", note := lambda request, **_: sent.append(request))
    sqs.list_queues(MaxResults=1)
    sqs.meta.events.unregister("before-send", note)
    lines = [
        b"%b: %b" % (name.encode(), value if isinstance(value, bytes) else value.encode())
        for name, value in sent[0].headers.items()
    ]
    assert is_plain(b"\r\n".join([b"POST / HTTP/1.1", b"Host: localhost", *lines]))


def test_a_mangled_request_gets_the_answer_that_aiohttp_alone_would_give(node, queue):
    def answer(request, first=b""):
        with connect(node) as connection:
            if first:
                connection.sendall(first)
                read_response(connection)
            connection.sendall(request)
            response = read_response(connection)
        request_id = response.headers.get("x-amzn-RequestId", "").encode()
        return response.status, response.code, response.body.replace(request_id, b"")

    random, plain = Random(0), 0
    pieces = [b":", b": ", b" ", b"\t", b"\r", b"\n", b"\r\n", b"\0", b"\xff", b"_", b"A", b"+"]
    lines = [b"Origin: http://else.where", b"Host: localhost", b"VIA: x", b"Accept: a: b"]
    lines += [b"Connection: close", b"connection: Keep-Alive", b"Content-Encoding: gzip", b"A:"]
    for _ in range(400):
        extra = random.sample(lines, random.randrange(2))
        request = raw_request(
            b"ListQueueTags", {"QueueUrl": queue}, b"User-Agent: some thing", *extra
        )
        at = random.randrange(request.index(b"\r\n\r\n"))
        request = request[:at] + random.choice(pieces) + request[at + random.randrange(2) :]
        if is_plain(request):
            plain += 1
            assert answer(request) == answer(request, first=FOR_AIOHTTP), request
    assert plain > 30


@pytest.mark.parametrize(
    "line",
    [
        b"Transfer-Encoding: chunked",
        b"transfer-encoding : chunked",
        b"content-length: 0",
        b"A: b\nTransfer-Encoding: chunked",
        b"A: b\r\n folded: c",
        b"A: b: Host\r\nHost",
    ],
)
def test_a_head_that_could_be_read_in_two_ways_is_not_plain(line):
    assert is_plain(sending("q", "b", b"A: b"))
    assert not is_plain(sending("q", "b", line))


def test_pipelined_requests_are_answered_in_order_across_the_hand_over(node, queue, plain_sqs):
    texts = ["a", "b" * 60_000, "c" * 60_000, "d" * 100_000, "e"]
    with connect(node) as connection, connection.makefile("rb") as answers:
        requests = [sending(queue, text) for text in texts]
        connection.sendall(b"".join([*requests, sending(queue, "f", b"Connection: close")]))
        assert answers.read().count(b"HTTP/1.1 200 OK\r\n") == 6
    assert bodies(receive(plain_sqs, queue)) == [*texts, "f"]


def test_many_requests_pipelined_behind_a_large_one_are_all_answered(node, queue):
    with connect(node) as connection, connection.makefile("rb") as answers:
        requests = [sending(queue, "a" * 300_000), *[sending(queue, "b")] * 40]
        connection.sendall(b"".join([*requests, sending(queue, "c", b"Connection: close")]))
        assert answers.read().count(b"HTTP/1.1 200 OK\r\n") == 42


def test_a_request_may_be_cut_anywhere(node, queue):
    request = raw_request(b"ListQueueTags", {"QueueUrl": queue})
    for at in range(1, len(request), 9):
        with connect(node) as connection:
            connection.sendall(request[:at])
            assert post_json(node, "ListQueues", {"MaxResults": 1}).status == 200  # it has arrived
            connection.sendall(request[at:])
            assert read_response(connection).json == {}


def test_a_client_that_reads_no_answers_gets_no_more_until_it_does(node, queue):
    same_node = client("json", node.url)

    def received():
        counts(same_node, queue)  # takes an entry, as each of the pipelined receives does
        metrics = get(node.port, "/metrics")[1].decode()
        return int(metrics.partition(f'received_total{{queue="{queue}"}}')[2].split()[0])

    same_node.send_message(QueueUrl=queue, MessageBody="x" * 1_000_000)
    with connect(node) as connection, connection.makefile("rb") as answers:
        request = raw_request(b"ReceiveMessage", {"QueueUrl": queue, "VisibilityTimeout": 0})
        connection.sendall(request * 40 + raw_request(b"ListQueues", {}, b"Connection: close"))
        wait_for(received, "the first answer")
        for _ in range(60):
            assert received() < 40
        assert answers.read().count(b"HTTP/1.1 200 OK\r\n") == 41
    assert received() == 40


@pytest.fixture
def tight_node(tmp_path):
    """Starts a node that has room for 10 connections and 100 kB of bodies."""
    (tmp_path / "sitecustomize.py").write_text(
        "import os\n"
        "from quorumq.node.front.http import bodies, server\n"
        "server.CONNECTIONS_MAX, bodies.HELD_BYTES_MAX = 10, 100_000\n"
        "server.IDLE_S_MAX = float(os.environ['IDLE_S'])\n"
    )
    with Cluster(tmp_path, 1, environment={"PYTHONPATH": str(tmp_path)}) as cluster:

        def start(idle_s=120, flags=()):
            [node] = cluster.nodes
            node.environment["IDLE_S"] = str(idle_s)
            node.flags += flags
            cluster.start()
            post_json(node, "CreateQueue", {"QueueName": "q"})
            return node

        yield start


@pytest.mark.nodes
@pytest.mark.parametrize("request_", [sending("q", "b"), FOR_AIOHTTP], ids=["plain", "aiohttp"])
def test_connections_past_the_limit_are_told_to_retry_until_others_end(tight_node, request_):
    def status(connection):
        connection.sendall(request_)
        return read_response(connection).status

    node = tight_node()
    with ExitStack() as held:
        assert [status(held.enter_context(connect(node))) for _ in range(10)] == [200] * 10
        one_more = held.enter_context(connect(node))
        one_more.sendall(sending("q", "b"))
        response = read_response(one_more)
        assert (response.status, response.code) == (503, "ServiceUnavailable")
        assert "as many connections as" in response.json["message"]
        assert one_more.recv(1) == b""
        # Otherwise a balancer would take the node out, and cut off all of its clients.
        for page in "/healthz", "/readyz", "/status", "/metrics":
            assert get(node.port, page)[0] == 200
    wait_for(lambda: post_json(node, "ListQueues", {}).status == 200, "room for a connection")


@pytest.mark.nodes
@pytest.mark.parametrize("sent", [b"", sending("q", "b"), FOR_AIOHTTP])
def test_an_idle_connection_is_closed(tight_node, sent):
    with connect(tight_node(idle_s=0.5)) as connection, connection.makefile("rb") as answers:
        connection.sendall(sent)
        assert (b" 200 " in answers.read()) == (b"\r\n\r\n" in sent)


@pytest.mark.nodes
@pytest.mark.parametrize(
    "before", [b"", sending("q", "b"), FOR_AIOHTTP], ids=["first", "after plain", "after aiohttp"]
)
def test_a_half_sent_head_is_timed_out(tight_node, before):
    """Older releases of aiohttp start their timer only once they have answered a request."""
    with connect(tight_node(idle_s=0.5)) as connection, connection.makefile("rb") as answers:
        connection.sendall(before + b"POST / HTTP/1.1\r\nHost: local")
        assert answers.read().count(b"HTTP/1.1 ") == bool(before)


@pytest.mark.nodes
def test_a_long_poll_is_not_idle(tight_node):
    parameters = {"QueueUrl": "q", "WaitTimeSeconds": 2}
    assert post_json(tight_node(idle_s=0.5), "ReceiveMessage", parameters).json == {}


@pytest.mark.nodes
@pytest.mark.parametrize("size", [60_000, 90_000], ids=["plain", "aiohttp"])
def test_held_bodies_keep_large_requests_out_but_not_small_ones(tight_node, size):
    def status(body):
        return post_json(node, "SendMessage", {"QueueUrl": "q", "MessageBody": body}).status

    node = tight_node(flags=["--fronts", "0"])  # several would each have a share of the room
    post_json(node, "CreateQueue", {"QueueName": "empty"})
    poll = {"QueueUrl": "empty", "WaitTimeSeconds": 20, "Ballast": "x" * size}
    with connect(node) as holder:
        holder.sendall(raw_request(b"ReceiveMessage", poll))
        assert status("small") == 200  # by now the poll has been read
        assert status("x" * size) == 503
    wait_for(lambda: status("x" * size) == 200, "the body to be released")
