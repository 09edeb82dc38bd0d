"""`quorumq send` and `quorumq receive`."""

import json
import os
import pty
import signal
from pathlib import Path
from subprocess import PIPE

import pytest

from quorumq.chaos.processes import wait_for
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
