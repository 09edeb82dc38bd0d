"""Messages that outlive their queue's retention leave a trace."""

from collections import Counter

import msgspec
import pytest

from quorumq.chaos.harness.processes import Cluster, wait_for
from quorumq.client import BlockingClient
from quorumq.node.core.logs.loss_log import EXPIRY, LossLog
from quorumq.node.queues import commands as c
from quorumq.node.queues.rows import QueueRow, Row
from quorumq.node.queues.state.queue_state import QueueState
from support.operator import launch_with

NODE_WITH_SHORT_RETENTION = """
from quorumq.node import cli
from quorumq.node.front.sqs import queue_attributes

queue_attributes.RANGES["MessageRetentionPeriod"] = (1, 60)
cli.main()
"""


def expired(machine, name):
    assert machine.counts(name) == (0, 0, 0)
    return machine.state.queues[name].row.totals.expired


def queues_to_store(machine):
    rows = machine.state.tracker.take_changes().rows
    return [row.name for row in rows if isinstance(row, QueueRow)]


def test_messages_that_expire_in_any_state_are_counted_and_the_count_is_stored(machine):
    machine.create("q", MessageRetentionPeriod=60)
    machine.send("q")
    machine.receive("q", visibility_s=600)
    machine.send("q")
    machine.send("q", delay_s=600)
    queues_to_store(machine)

    machine.advance(60)
    assert expired(machine, "q") == 3
    assert queues_to_store(machine) == ["q"]


def test_purged_messages_do_not_count_as_expired(machine):
    machine.create("q", MessageRetentionPeriod=60)
    machine.send("q")
    machine.run(c.PurgeQueue("q"))
    machine.advance(60)
    machine.run(c.Refresh(""))
    assert expired(machine, "q") == 0


def test_entries_of_version_1_count_no_expiry(machine):
    machine.version = 1
    machine.send(machine.create("q", MessageRetentionPeriod=60))
    machine.advance(60)
    assert expired(machine, "q") == 0


def test_the_first_entry_of_version_2_has_every_queue_stored_anew(machine):
    machine.version = 1
    machine.create("a"), machine.create("b")
    queues_to_store(machine)
    machine.run(c.Refresh(""))
    assert queues_to_store(machine) == []

    machine.version = 2
    machine.run(c.Refresh(""))
    assert queues_to_store(machine) == ["a", "b"]

    # A node that starts from this checkpoint does not do it again.
    stored = msgspec.msgpack.encode(sorted(machine.state.rows(), key=lambda row: row.key))
    machine.state = QueueState(msgspec.msgpack.decode(stored, type=list[Row]))
    machine.run(c.Refresh(""))
    assert queues_to_store(machine) == []


def test_a_flood_of_expiries_gives_a_line_a_minute_and_loses_no_count(caplog):
    log = LossLog(EXPIRY)
    for second in range(61):
        log.note(Counter(orders=20_000), second)
    log.note(Counter({f"q{number}": 1 for number in range(10_000)}, busiest=5), 61)
    for second in range(62, 300):
        log.note(Counter(), second)

    first, second, third = caplog.messages
    assert ": 20000 in orders." in first
    assert ": 1200000 in orders." in second
    assert ": 5 in busiest, 1 in q0," in third
    assert "1 in q8, 9991 in 9991 more." in third


@pytest.mark.nodes
def test_only_the_leader_warns_of_expired_messages(tmp_path):
    def warnings(node):
        return [line for line in node.log_path.read_text().splitlines() if "expired" in line]

    with Cluster(tmp_path) as cluster:
        launch_with(NODE_WITH_SHORT_RETENTION, *cluster.nodes)
        with BlockingClient(cluster.start().leader().url) as client:
            client.create_queue("orders", MessageRetentionPeriod=1).send("unread")
        [line] = wait_for(lambda: warnings(cluster.leader()), "the warning")
        assert " WARNING " in line
        assert ": 1 in orders." in line

        for follower in cluster.followers():  # on its way out, a node reports what it has left
            follower.process.terminate()
            assert follower.process.wait(60) == 0
            assert warnings(follower) == []
