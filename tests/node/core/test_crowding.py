"""Which queues are refused as a disk nears its reserve."""

from types import SimpleNamespace

import pytest

from quorumq.cluster.space import margin_of
from quorumq.node.core.room import Room
from quorumq.node.queues import commands as c
from support.protocols import redrive_to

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
        "failing, with its dead letters in dead, is" in refusal_of(c.Call(send("failing"))).reason
    )
    assert refusal_of(c.Call(send("healthy"))) is None
