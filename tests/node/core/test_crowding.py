"""Which queues are refused as a member nears its reserve."""

from types import SimpleNamespace

import pytest

from quorumq.cluster.space import margin_of
from quorumq.node.core import crowding
from quorumq.node.core.memory import estimate_bytes, recent_bytes_of
from quorumq.node.core.room import Room
from quorumq.node.queues import commands as c
from support.protocols import redrive_to
from support.queue_machine import new_message

MIB = 1 << 20
RESERVE_MIB = 256
SIZES_MIB = {"huge": 900, "large": 500, "middling": 20, "small": 1, "empty": 0}


def send(name, size=1):
    return c.Send(name, [c.NewMessage(b"m", size)])


@pytest.fixture
def room_with(machine):
    for name, mib in SIZES_MIB.items():
        machine.create(name)
        for _ in range(mib):
            machine.run(send(name, MIB))

    def room_with(left_mib):
        members = SimpleNamespace(
            short_of_space=["n2"] * (left_mib <= 0),
            disk_margin=margin_of("n2", left_mib * MIB, RESERVE_MIB * MIB),
            state_bytes_max={},
        )
        return Room(lambda: machine.state, lambda: members)

    return room_with


@pytest.mark.parametrize(("left_mib", "count"), [(256, 0), (255, 2), (127, 3), (7, 4), (0, 5)])
def test_the_largest_are_refused_first(room_with, left_mib, count):
    room = room_with(left_mib)
    refused = [name for name in SIZES_MIB if room.refusal_at_the_door(c.Call(send(name)))]
    assert refused == list(SIZES_MIB)[:count]


def test_the_retry_of_a_send_that_was_stored_is_not_refused(machine, room_with):
    machine.run(send("huge"), call_id := bytes(16), 1)
    assert room_with(200).refusal_at_the_door(c.Call(send("huge"), call_id, 2)) is None


def test_dead_letters_count_against_their_source_and_not_against_its_neighbour(machine, room_with):
    dead = redrive_to(machine.create("dead"))
    for name, count in ("failing", 600), ("healthy", 2):
        machine.create(name, RedrivePolicy=dead, VisibilityTimeout=0)
        for _ in range(count):
            machine.run(send(name, MIB))
        while machine.receive(name):
            pass
    refusal_of = room_with(200).refusal_at_the_door
    assert (
        "failing is among the largest queues, by its dead letters"
        in refusal_of(c.Call(send("failing"))).reason
    )
    assert refusal_of(c.Call(send("healthy"))) is None


def test_the_next_largest_is_not_blamed_while_a_purged_queues_room_returns(
    machine, room_with, monkeypatch
):
    monkeypatch.setattr(crowding, "LARGEST_FRESH_S", 0)
    room = room_with(130)
    assert room.crowded_out() == {"huge", "large"}
    for name in "huge", "large":
        machine.run(c.PurgeQueue(name))
    assert room.crowded_out() == set()
    monkeypatch.setattr(crowding, "LARGEST_KEPT_S", 0)
    assert room.crowded_out() == {"middling"}


def test_a_busy_queue_is_refused_for_the_memory_of_its_ids_until_they_are_forgotten(machine):
    machine.run(c.Send(machine.create("archive"), [new_message()] * 600))
    machine.create("busy.fifo")
    for number in range(10_000):
        machine.run(c.Send("busy.fifo", [new_message(b"%d" % number, "g")]), number.to_bytes(16), 1)
        machine.delete("busy.fifo", *machine.receive("busy.fifo"))
    members = SimpleNamespace(disk_margin=None)
    members.state_bytes_max = {"n2": int(estimate_bytes(machine.state) / 0.91)}
    room = Room(lambda: machine.state, lambda: members)
    assert room.crowded_out() == {"busy.fifo"}
    refusal = room.check_at_the_gate()(c.Call(send("busy.fifo")))
    assert "by the ids of its recent calls" in refusal.reason

    machine.advance(340)
    machine.run(c.Refresh(""))
    assert recent_bytes_of(machine.state, "busy.fifo") == 0
