"""`quorumq send` and `quorumq receive`."""

import json
import os
import pty
import select
import signal
import socket
import subprocess
import sys
from pathlib import Path
from subprocess import PIPE

import pytest

from quorumq.chaos.harness.processes import wait_for
from quorumq.client import BlockingClient, Credentials
from support import keys
from support.up import quorumq


def test_one_message_goes_there_and_back_as_json(blocking):
    sent = quorumq("send", "jobs", "two\nlines ✓", "--create")
    [line] = quorumq("receive", "jobs", "--json").stdout.splitlines()
    message = json.loads(line)
    assert (message["id"], message["body"]) == (sent.stdout.strip(), "two\nlines ✓")
    assert message["receive_count"] == 1
    assert message["sent_at"].endswith("Z")
    assert blocking.queue("jobs").counts() == (0, 0, 0)


@pytest.mark.parametrize("name", ["logs", "logs.fifo"])
def test_bad_lines_are_reported_by_number_and_the_rest_arrive_in_order(blocking, start, name):
    blocking.create_queue(name, MaximumMessageSize=1024)
    good = ["first", "same", "same", *map(str, range(30)), "  no final newline"]
    bad = [b"nul \0", b"latin \xe9", b"x" * 3_000_000, b"y" * 1025]
    lines = [b"\xef\xbb\xbffirst\r", b"", b" \r", *bad, *map(str.encode, good[1:])]

    sender = start("send", name, stdin=PIPE)
    sender.communicate(b"\n".join(lines))
    assert sender.returncode == 1
    reports = sender.log().splitlines()
    assert [report.split()[1] for report in reports] == ["4", "5", "6", "7"]
    for report, reason in zip(reports, ["U+0000", "UTF-8", "1048576", "1024"], strict=True):
        assert reason in report
    assert quorumq("receive", name).stdout.splitlines() == good


def test_lines_flow_from_send_to_receive_as_they_arrive(blocking, start):
    queue = blocking.create_queue("logs")
    sender = start("send", "logs", stdin=PIPE, bufsize=0)
    receiver = start("receive", "logs", "--follow", stdout=PIPE)
    for line in b"one\n", b"two\n":
        sender.stdin.write(line)
        assert receiver.stdout.readline() == line
    wait_for(lambda: queue.counts() == (0, 0, 0), "the deletes")

    sender.stdin.close()
    receiver.send_signal(signal.SIGINT)
    assert (sender.wait(60), receiver.wait(60)) == (0, 0)
    assert sender.log() == receiver.log() == ""


def test_send_says_where_it_stopped_when_the_queue_goes(blocking, start):
    queue = blocking.create_queue("logs")
    sender = start("send", "logs", stdin=PIPE, bufsize=0)
    sender.stdin.write(b"one\n")
    wait_for(lambda: queue.counts().visible, "the first line")
    queue.delete_queue()
    sender.stdin.write(b"two\n")
    assert sender.wait(60) == 1
    assert "Line 2 and those after it" in sender.log()


def test_a_message_that_cannot_be_written_out_is_kept(blocking, start):
    queue = blocking.create_queue("jobs", VisibilityTimeout=600)
    queue.send("precious")
    with Path("/dev/full").open("wb") as full:
        receiver = start("receive", "jobs", stdout=full)
    assert receiver.wait(60) == 1
    assert "No space left" in receiver.log()
    assert [message.body for message in queue.receive()] == ["precious"]


def test_a_terminal_gets_control_characters_escaped_and_count_leaves_the_rest(blocking, start):
    queue = blocking.create_queue("jobs")
    for body in "a\rb\x9b2J", "next":
        queue.send(body)
    screen, terminal = pty.openpty()
    with os.fdopen(screen, "rb") as shown, os.fdopen(terminal, "wb") as output:
        assert start("receive", "jobs", "--count", 1, stdout=output).wait(60) == 0
        assert shown.readline() == b"a\\rb\\u009b2J\r\n"
    assert [(m.body, m.receive_count) for m in queue.receive(10)] == [("next", 1)]


def filled(client, name, bodies):
    queue = client.create_queue(name, VisibilityTimeout=600)
    for body in bodies:
        queue.send(body, **({"group_id": "g", "deduplication_id": body} if queue.fifo else {}))
    return queue


def left_untouched(queue):
    messages = queue.receive(10, wait_s=0)
    assert {message.receive_count for message in messages} <= {1}
    return [message.body for message in messages]


def test_a_pipe_into_a_send_that_fails_loses_nothing(blocking, start):
    queue = filled(blocking, "a", "123")
    receiver = start("receive", "a", stdout=PIPE)
    assert select.select([receiver.stdout], [], [], 60)[0]
    sender = start("send", "no-such-queue", stdin=receiver.stdout)
    receiver.stdout.close()
    assert (sender.wait(60), receiver.wait(60)) == (1, 1)
    assert "stays in the queue" in receiver.log()
    assert left_untouched(queue) == list("123")


@pytest.mark.parametrize("name", ["a", "a.fifo"])
def test_head_takes_only_the_messages_that_it_prints(blocking, start, name):
    queue = filled(blocking, name, "12345")
    receiver = start("receive", name, stdout=PIPE)
    assert select.select([receiver.stdout], [], [], 60)[0]
    assert subprocess.check_output(["head", "-2"], stdin=receiver.stdout) == b"1\n2\n"
    receiver.stdout.close()
    assert receiver.wait(60) == 1
    assert left_untouched(queue) == list("345")


def test_a_socket_that_is_closed_keeps_what_was_not_read(blocking, start):
    queue = filled(blocking, "a", "123")
    ours, theirs = socket.socketpair()
    with ours, theirs:
        receiver = start("receive", "a", stdout=theirs)
        assert ours.recv(2) == b"1\n"
        assert ours.recv(2, socket.MSG_PEEK) == b"2\n"
    assert receiver.wait(60) == 1
    assert left_untouched(queue) == list("23")


@pytest.mark.parametrize("size", [1, 500_000], ids=["unread", "half written"])
def test_a_stop_while_the_reader_is_stuck_costs_no_receive(blocking, start, size):
    queue = filled(blocking, "a", ["x" * size, "next"])
    receiver = start("receive", "a", "--follow", stdout=PIPE)
    assert select.select([receiver.stdout], [], [], 60)[0]
    receiver.terminate()
    assert receiver.wait(60) == 0
    assert left_untouched(queue) == ["x" * size, "next"]


@pytest.mark.parametrize("name", ["a", "a.fifo"])
def test_a_file_gets_every_message(blocking, start, tmp_path, name):
    bodies = list(map(str, range(70)))
    queue = filled(blocking, name, bodies)
    with (tmp_path / "out").open("wb") as file:
        assert start("receive", name, stdout=file).wait(60) == 0
    assert sorted((tmp_path / "out").read_text().split(), key=int) == bodies
    assert queue.counts() == (0, 0, 0)


def test_a_file_that_cannot_be_synced_deletes_nothing(blocking, tmp_path):
    queue = filled(blocking, "a", "123")
    program = "import os; os.fsync = lambda _: os.close(-1); import quorumq.node.__main__"
    with (tmp_path / "out").open("wb") as file:
        ended = subprocess.run([sys.executable, "-c", program, "receive", "a"], stdout=file)
    assert ended.returncode == 1
    assert left_untouched(queue) == list("123")


@pytest.mark.nodes
def test_send_reads_nothing_if_its_key_or_the_policy_forbids_sending(tmp_path):
    deny = {"Effect": "Deny", "Principal": "*", "Action": "sqs:SendMessage", "Resource": "*"}
    rights = {"app": {"consume": ["*"], "send": ["denied"]}}
    key_id, secret = keys.key("app")
    environment = os.environ | {
        "QUORUMQ_ACCESS_KEY_ID": key_id,
        "QUORUMQ_SECRET_ACCESS_KEY": secret,
    }
    (tmp_path / "input").write_text("precious\n")
    with keys.keyed_cluster(tmp_path, rights, size=1) as cluster:
        [node] = cluster.start().nodes
        with BlockingClient(node.url, Credentials(*keys.ADMIN)) as admin:
            admin.create_queue("read-only")
            admin.create_queue("denied", Policy={"Statement": [deny]})
        for name in "read-only", "denied":
            with (tmp_path / "input").open("rb") as lines:
                result = quorumq("send", name, "--endpoint", node.url, stdin=lines, env=environment)
                assert lines.read() == b"precious\n"
            assert result.returncode == 1
            assert "AccessDenied" in result.stderr
