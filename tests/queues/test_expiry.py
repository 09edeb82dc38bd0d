"""Messages that outlive their queue's retention leave a trace."""

import msgspec

from quorumq.node.queues import commands as c
from quorumq.node.queues.rows import QueueRow, Row
from quorumq.node.queues.state import QueueState


def expired(machine, name):
    assert machine.counts(name) == (0, 0, 0)
    return machine.state.queues[name].row.totals.expired


def queues_to_store(machine):
    rows = machine.state.ledger.take_changes().rows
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
    machine.run(c.Tend(""))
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
    machine.run(c.Tend(""))
    assert queues_to_store(machine) == []

    machine.version = 2
    machine.run(c.Tend(""))
    assert queues_to_store(machine) == ["a", "b"]

    # A node that starts from this checkpoint does not do it again.
    stored = msgspec.msgpack.encode(sorted(machine.state.rows(), key=lambda row: row.key))
    machine.state = QueueState(msgspec.msgpack.decode(stored, type=list[Row]))
    machine.run(c.Tend(""))
    assert queues_to_store(machine) == []
