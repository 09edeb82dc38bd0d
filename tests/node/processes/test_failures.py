"""Fronts that die, hang or do not read, and a core that dies or hangs."""

import os
import select
import signal
import socket

import pytest

from quorumq.chaos.harness.processes import HOST, Cluster, wait_for
from support import sdk
from support.keys import as_json
from support.load import Load
from support.operator import metrics_of, wait_for_log
from support.protocols import read_response
from support.system import is_frozen, is_running, memory_mib

pytestmark = pytest.mark.nodes

NEVER_HUNG = "from quorumq.node.processes import pool\npool.UNANSWERED_PINGS_MAX = 10_000"
BODY = "x" * 60_000  # the most that comes with a receive's first answer


def freeze(pid):
    os.kill(pid, signal.SIGSTOP)
    wait_for(lambda: is_frozen(pid), "the process to stop")


def begin(held, request):
    connection = held.enter_context(socket.create_connection((HOST, request.port), timeout=60))
    connection.sendall(request.head() + request.body)
    return connection


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
def test_fronts_are_replaced_under_load_and_every_message_comes_once(start, number):
    node = start()
    term = node.status()["term"]
    with Load(sdk.client(node.url)) as load:
        for _ in range(3 if number == signal.SIGKILL else 1):
            fronts = wait_for(lambda: len(pids := node.front_pids()) == 2 and pids, "both fronts")
            for pid in fronts:
                os.kill(pid, number)
            wait_for(lambda fronts=fronts: not any(map(is_running, fronts)), "them to be gone")
            load.carries_on()
    how = "was killed by signal 9" if number == signal.SIGKILL else "did not answer, and was killed"
    wait_for_log(node, f"WARNING The front with pid {fronts[0]} {how}. Starting another.")
    assert node.status()["term"] == term


def test_when_the_core_is_killed_even_a_frozen_front_goes_with_it(start):
    node = start()
    fronts = node.front_pids()
    freeze(fronts[0])
    keeper = os.posix_spawnp("sleep", ["sleep", "60"], {}, setpgroup=node.process.pid)
    try:  # without that neighbour, the kernel would thaw an orphaned group by itself
        node.kill()
        wait_for(lambda: not any(map(is_running, fronts)), "the fronts to end", 30)
    finally:
        os.kill(keeper, signal.SIGKILL)
        os.waitpid(keeper, 0)
    node.start()
    wait_for(node.is_ready, "the node to have its port again")


def test_a_node_whose_files_were_upgraded_starts_no_front_from_them(start):
    node = start(
        "import sys\n"
        "if 'serve' in sys.orig_argv:\n"
        "    from quorumq.node.processes import link\n"
        "    link.release_on_disk = lambda: 'the one before'",
        wait=False,
    )
    assert node.process.wait(120) == 1
    last = node.log_path.read_text().splitlines()[-1]
    assert "files have changed. Restart the node to use them. No front is left" in last


@pytest.fixture
def stuck(tmp_path, held):
    """Park long polls on a node's only front and freeze it. Sends go through another node."""
    (tmp_path / "sitecustomize.py").write_text(NEVER_HUNG)
    cluster = held.enter_context(Cluster(tmp_path, flags=["--fronts", "0"]))
    node, other = cluster.nodes[:2]
    node.flags += ["--fronts", "1"]
    node.environment["PYTHONPATH"] = str(tmp_path)
    cluster.start()
    sqs = sdk.client(other.url)

    def park(count, **attributes):
        url = sdk.new_queue(sqs, **attributes)
        poll = as_json(node.port, "ReceiveMessage", QueueUrl=url, WaitTimeSeconds=20)
        polls = [begin(held, poll) for _ in range(count)]
        wait_for(lambda: node.status()["fronts"][0]["connections"] > count, "the polls")
        sdk.counts(sdk.client(node.url), url)  # it follows the polls to the leader
        [front] = node.front_pids()
        freeze(front)
        return url, polls, front

    return node, other, sqs, park


def test_a_front_that_does_not_read_cannot_grow_the_core_and_loses_nothing(stuck):
    node, other, sqs, park = stuck
    url, polls, front = park(1500, VisibilityTimeout=0)  # so that a few messages answer them all
    before = memory_mib([node.process.pid])

    sdk.send_all(sqs, url, [BODY] * 50)
    received = f'quorumq_queue_received_total{{queue="{url.rpartition("/")[2]}"}}'
    wait_for(lambda: metrics_of(other)[received] == len(polls), "every poll to get a message")
    assert memory_mib([node.process.pid]) - before < 40  # the answers are 90 MB

    os.kill(front, signal.SIGCONT)
    answers = [read_response(each).json for each in polls]
    assert all(each["Messages"][0]["Body"] == BODY for each in answers)


def test_a_dead_fronts_receives_are_taken_back_unless_it_had_been_handed_them(stuck):
    _, _, sqs, park = stuck
    url, _, front = park(300, VisibilityTimeout=3600)
    sdk.send_all(sqs, url, [BODY] * 300)
    wait_for(lambda: sdk.counts(sqs, url) == (0, 300, 0), "every poll to get a message")

    os.kill(front, signal.SIGKILL)
    wait_for(lambda: sdk.counts(sqs, url)[0] > 20, "receives to be taken back")
    visible, in_flight, _ = sdk.counts(sqs, url)
    assert (visible + in_flight, in_flight > 100) == (300, True)
    assert {m["Attributes"]["ApproximateReceiveCount"] for m in sdk.receive(sqs, url)} == {"1"}


def test_calls_for_a_frozen_core_do_not_pile_up_in_its_fronts(start, held):
    node = start(
        "from quorumq.node.processes import front_side\n"
        "front_side.UNSENT_SLACK_BYTES = (1 << 20) - front_side.bodies.HELD_BYTES_MAX // 2"
    )
    sqs = sdk.client(node.url)
    url, fronts = sdk.new_queue(sqs), node.front_pids()
    freeze(node.process.pid)

    send = as_json(node.port, "SendMessage", QueueUrl=url, MessageBody=BODY)
    sends = []

    def send_one_more():
        sends.append(begin(held, send))
        return select.select(sends, [], [], 0)[0]

    refusal = read_response(wait_for(send_one_more, "a refusal")[0])
    assert (refusal.status, "core is not taking calls" in refusal.text) == (503, True)

    node.signal(signal.SIGCONT)
    assert read_response(sends[0]).status == 200
    assert sorted(node.front_pids()) == sorted(fronts)
