"""Whoever has no secret cannot use up a node's descriptors or its memory for bodies."""

import select
import socket

import pytest

from quorumq.chaos.harness.processes import HOST, Cluster, get, wait_for
from support import sdk
from support.keys import ADMIN, ADMIN_ENVIRONMENT, as_json, basic
from support.operator import fetch, wait_for_log
from support.protocols import read_response
from support.sites import https

pytestmark = pytest.mark.nodes

MIB = 1 << 20
FLOOD = 1100


def limited(folder, size, files=1024, flags=(), handshake_s=10):
    """A cluster with keys, whose nodes may open this many files."""
    (folder / "sitecustomize.py").write_text(
        "import resource\n"
        f"resource.setrlimit(resource.RLIMIT_NOFILE, ({files}, {files}))\n"
        "from quorumq.cluster import acceptor\n"
        f"acceptor.HANDSHAKE_S_MAX = {handshake_s}\n"
    )
    return Cluster(folder, size, flags, ADMIN_ENVIRONMENT | {"PYTHONPATH": str(folder)})


def connect(held, port, sending=b""):
    connection = held.enter_context(socket.create_connection((HOST, port), timeout=60))
    connection.sendall(sending)
    return connection


def is_readable(connection):
    poll = select.poll()
    poll.register(connection, select.POLLIN)
    return bool(poll.poll(0))


def forged(port, size):
    return as_json(port, "SendMessage", Ballast="x" * size).signed((ADMIN[0], "a wrong secret"))


def test_connections_that_never_start_tls_stop_neither_clients_nor_peers(
    tmp_path, held, monkeypatch
):
    authority, flags = https(tmp_path)
    monkeypatch.setenv("AWS_CA_BUNDLE", authority)
    flags += ["--checkpoint-bytes", "65536"]

    def url_of(node):
        return f"https://{HOST}:{node.port}"

    def reports(node, text):
        return text in fetch(f"{url_of(node)}/status", ADMIN, authority)[1]

    def start(*nodes):
        for node in nodes:
            node.start()
        for node in nodes:
            wait_for(lambda node=node: reports(node, '"why_not_ready": null'), node.name)

    # The handshakes get so long that the test cannot pass by waiting for the flood to time out.
    with limited(tmp_path, 3, flags=flags, handshake_s=600) as cluster:
        start(*cluster.nodes)
        first, second, third = cluster.nodes
        for node in cluster.nodes:
            for port in [node.port, node.peer_port] * FLOOD:
                connect(held, port)

        sqs, bodies = sdk.client(url_of(first), ADMIN), [f"{n:1000}" for n in range(300)]
        url = sdk.new_queue(sqs)
        sdk.send_all(sqs, url, bodies)
        for node in cluster.nodes:
            wait_for(lambda node=node: not reports(node, '"checkpoints": 0'), "a checkpoint")

        # It comes back on a port that the others do not know, so it must get in through theirs.
        third.kill()
        third.peer_port += 1
        for port in [first.peer_port, second.peer_port] * 100:
            connect(held, port)
        start(third)
        assert sorted(sdk.drain(sdk.client(url_of(third), ADMIN), url)) == bodies
        for node in cluster.nodes:
            assert node.running
            assert "ERROR" not in node.log_path.read_text()
        assert f"Port {first.peer_port} has no room" in first.log_path.read_text()


@pytest.mark.parametrize("kind", ["silent", "half a head", "open page", "forged", "half a body"])
def test_strangers_make_way_for_a_client_and_never_the_other_way_round(tmp_path, held, kind):
    with limited(tmp_path, 1, files=512) as cluster:
        [node] = cluster.start().nodes
        wrong = forged(node.port, 10)
        sending = {
            "silent": b"",
            "half a head": b"POST / HT",
            "open page": b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n",
            "forged": wrong.head() + wrong.body,
            "half a body": wrong.head() + wrong.body[:5],
        }[kind]

        # The oldest connections are long polls, read by us and by aiohttp, and a scraper's.
        url = sdk.new_queue(sdk.client(node.url, ADMIN))
        polls = [
            as_json(node.port, "ReceiveMessage", path, QueueUrl=url, WaitTimeSeconds=20)
            .signed()
            .begin()
            for path in ("/", "/?")
        ]
        scrape = b"GET /status HTTP/1.1\r\nHost: localhost\r\nAuthorization: %b\r\n\r\n"
        scrape %= basic(ADMIN)["Authorization"].encode()
        scraper = connect(held, node.port, scrape)
        assert read_response(scraper).status == 200

        for _ in range(600):
            connect(held, node.port, sending)
        sqs = sdk.client(node.url, ADMIN, sdk.NO_RETRIES)
        for _ in polls:
            sqs.send_message(QueueUrl=url, MessageBody="hello")
        assert [len(finish().json["Messages"]) for finish in polls] == [1, 1]
        scraper.sendall(scrape)
        assert read_response(scraper).status == 200


def test_a_handshake_that_never_starts_is_timed_out(tmp_path, held):
    with limited(tmp_path, 1, flags=https(tmp_path)[1], handshake_s=0.2) as cluster:
        [node] = cluster.nodes
        node.start()
        wait_for_log(node, "Ready at")
        for port in node.port, node.peer_port:
            connection = connect(held, port)
            connection.settimeout(30)  # uvloop's own limit is longer
            assert connection.recv(1) == b""


def test_connections_that_have_ended_take_no_room(tmp_path):
    with limited(tmp_path, 1, files=512) as cluster:
        [node] = cluster.start().nodes
        request = as_json(node.port, "ListQueues").signed()
        for _ in range(450):
            assert request.send().status == 200
            assert get(node.peer_port, "/")[0] == 0  # its handshake fails
        assert "no room" not in node.log_path.read_text()


def test_a_node_refuses_to_start_with_too_few_descriptors(tmp_path):
    with limited(tmp_path, 1, files=100) as cluster:
        [node] = cluster.nodes
        node.start()
        assert node.process.wait(60) == 1
        assert "may open only 100 files" in node.log_path.read_text()
        assert not node.data.exists()


def test_stalled_uploads_make_way_for_a_signed_send(tmp_path, held):
    with limited(tmp_path, 1) as cluster:
        [node] = cluster.start().nodes
        url = sdk.new_queue(sdk.client(node.url, ADMIN))

        # Between them they want 320 MiB, and smaller ones take whatever those leave.
        stalled = []
        for size, count in (8 * MIB - 100, 40), (MIB // 2, 20), (20_000, 30):
            wrong = forged(node.port, size)
            stalled += [
                connect(held, node.port, wrong.head() + wrong.body[:-1]) for _ in range(count)
            ]

        for size in 5000, MIB:
            send = as_json(node.port, "SendMessage", QueueUrl=url, MessageBody="x" * size)
            assert send.signed().send().status == 200

        # Memory stayed bounded because the oldest were dropped, and they are told to retry.
        def answered():
            ready = [each for each in stalled if is_readable(each)]
            return len(ready) >= 8 and ready

        assert [read_response(each).status for each in wait_for(answered, "refusals")[:8]] == [
            503
        ] * 8
