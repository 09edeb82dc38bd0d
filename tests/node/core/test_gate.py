"""The leader's long polls and timers."""

import pytest

from quorumq.cluster.entries import Proposal
from quorumq.cluster.raft.proposer import Proposer
from quorumq.node.core.gate import QueueGate
from quorumq.node.core.room import Room
from quorumq.node.queues import commands as c
from quorumq.node.queues.machine import decode_call, encode_call
from support.queue_machine import new_message


@pytest.fixture
def gate(machine):
    return QueueGate(lambda: machine.state, Room(lambda: machine.state))


def proposal(origin, command):
    return Proposal(origin, 1, encode_call(c.Call(command)))


def test_a_new_leader_sets_timers_for_queues_that_it_learns_of_after_its_election(machine, gate):
    gate.clear()
    machine.start_move(5, rate=1)
    machine.create("unrelated")
    [due] = gate.admit([], machine.stamp)
    assert decode_call(due.command).command == c.Refresh("d")


def test_a_node_that_no_longer_leads_collects_no_work_for_the_gate(machine, gate):
    gate.admit([], machine.stamp)
    machine.send(machine.create("led"))
    assert "led" in machine.state.take_touched()
    gate.clear()
    machine.send(machine.create("followed"))
    assert not machine.state.take_touched()


def test_an_idle_long_poll_writes_nothing_and_ends_on_time(machine, gate):
    poll = proposal(1, c.Receive(machine.create("q"), 1, wait_ms=20_000))
    assert gate.admit([poll], machine.stamp) == []
    machine.advance(20, ms=-1)
    assert gate.admit([], machine.stamp) == gate.give_up(machine.now_ms) == []
    assert gate.give_up(machine.now_ms + 1) == [poll]


def test_an_entry_that_is_not_yet_applied_counts_toward_what_polls_will_find(machine, gate):
    def admitted(*proposals):
        return gate.admit(list(proposals), machine.stamp, is_ahead=True)

    machine.create("q")
    send = proposal(9, c.Send("q", [new_message(b"body")]))
    first, second = (proposal(origin, c.Receive("q", 10, wait_ms=20_000)) for origin in (1, 2))
    assert admitted(send) == [send]
    assert admitted(first, second) == [first]

    machine.send("q", b"body")
    assert admitted() == []  # the first poll is about to take that one
    assert admitted(send) == [send, second]


def test_the_polls_of_a_node_whose_link_has_closed_take_nothing(machine, gate):
    proposer, name = Proposer(gate), machine.create("q")
    gone, linked = (proposal(origin, c.Receive(name, 1, wait_ms=20_000)) for origin in (1, 2))
    proposer.serve(1)
    proposer.accept(1, [gone, linked])
    assert proposer.compose(machine.stamp) == []

    proposer.forget(gone.origin)
    proposer.accept(1, [send := proposal(3, c.Send(name, [new_message()] * 2))])
    assert proposer.compose(machine.stamp) == [send, linked]


def test_consumers_overtake_a_flood_of_sends_which_stay_in_order(machine, gate):
    proposer, name = Proposer(gate), machine.create("q")
    flood = [proposal(n, c.Send(name, [new_message(b"x" * 100_000)])) for n in range(1, 41)]
    receive = proposal(98, c.Receive(name, 10, wait_ms=0))
    delete = proposal(99, c.Delete(name, [c.Receipt(*[1 << 50] * 4)] * 10))
    proposer.serve(1)
    proposer.accept(1, [*flood, receive, delete])

    *first, second_to_last, last = proposer.compose(machine.stamp)
    assert (second_to_last, last) == (receive, delete)
    later = [each for _ in flood for each in proposer.compose(machine.stamp)]
    assert first + later == flood
    assert len(first) < len(later)


@pytest.mark.parametrize(
    ("groups", "each", "count", "woken"), [(5, 10, 10, 5), (20, 1, 10, 2), (3, 10, 1, 3)]
)
def test_as_many_polls_wake_as_the_fifo_groups_can_serve(machine, gate, groups, each, count, woken):
    name = machine.create("q.fifo")
    for group in map(str, range(groups)):
        for number in range(each):
            machine.send(name, f"{group} {number}".encode(), group)
    polls = [proposal(origin, c.Receive(name, count, wait_ms=20_000)) for origin in range(1, 9)]
    assert gate.admit(polls, machine.stamp) == polls[:woken]
    assert [len(machine.receive(name, count)) for _ in range(woken + 1)] == [count] * woken + [0]


def waiting_polls(machine, gate, count, **attributes):
    machine.run(c.Send(machine.create("q", **attributes), [new_message()] * 100))
    machine.receive("q")
    polls = [proposal(origin, c.Receive("q", 10, wait_ms=20_000)) for origin in range(count)]
    assert gate.admit(polls, machine.stamp) == []
    return polls


def test_a_rate_lets_in_one_poll_at_the_moment_that_it_allows_a_message(machine, gate):
    first, *_ = waiting_polls(machine, gate, 50, MaximumReceivesPerSecond=4)
    assert gate.next_release_ms() == machine.now_ms + 250
    machine.advance(ms=249)
    assert gate.admit([], machine.stamp) == []
    machine.advance(ms=1)
    assert gate.admit([], machine.stamp) == [first]


def test_a_cap_lets_in_no_poll_until_it_has_room(machine, gate):
    first, second, _ = waiting_polls(machine, gate, 3, MaximumMessagesInFlight=10)
    machine.advance(15)
    assert gate.admit([], machine.stamp) == []
    machine.set("q", MaximumMessagesInFlight=21)
    assert gate.admit([], machine.stamp) == [first, second]


def test_a_pause_that_runs_out_wakes_the_polls_which_wrote_nothing_meanwhile(machine, gate):
    machine.send(name := machine.create("q"))
    machine.run(c.PauseQueue(name, 5))
    poll = proposal(1, c.Receive(name, 1, wait_ms=20_000))
    assert gate.admit([poll], machine.stamp) == []
    machine.advance(5, ms=-1)
    assert gate.admit([], machine.stamp) == []
    machine.advance(ms=1)
    [due] = gate.admit([], machine.stamp)
    machine.run(decode_call(due.command).command)
    assert gate.admit([], machine.stamp) == [poll]


def test_a_send_to_a_full_queue_stays_out_of_the_log_unless_it_is_a_retry(machine, gate):
    send = c.Send(machine.create("q", MaximumMessages=1), [new_message()])
    ids = b"a" * 16, b"b" * 16
    machine.run(send, ids[0], 1)
    retry, other = (Proposal(1, 1, encode_call(c.Call(send, id_, 2))) for id_ in ids)
    assert gate.admit([retry, other], machine.stamp) == [retry]
    assert gate.give_up(machine.now_ms) == [other]
