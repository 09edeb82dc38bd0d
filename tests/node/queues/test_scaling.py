"""Work is counted in lines run and built-ins called, so a busy machine cannot change it."""

import gc
import sys
import tracemalloc

import pytest

from quorumq.node.queues import commands as c
from quorumq.node.queues import limits
from quorumq.node.queues.replies import Again
from support.protocols import redrive_to
from support.queue_machine import ClockedQueues, new_message

MANY = 100_000


def work_of(action):
    work = 0

    def count(*_):
        nonlocal work
        work += 1
        return count

    tracer, profiler = sys.gettrace(), sys.getprofile()
    gc.collect()
    gc.disable()  # other tests' finalizers would be counted
    sys.settrace(count)
    sys.setprofile(count)
    try:
        action()
    finally:
        sys.setprofile(profiler)
        sys.settrace(tracer)
        gc.enable()
    return work


def fill(machine, name, groups):
    """One message for each of these group ids, settled as the leader's timers would."""
    groups = list(groups)
    for start in range(0, len(groups), 1000):
        batch = enumerate(groups[start : start + 1000], machine.state.tracker.header.counter)
        machine.run(c.Send(name, [new_message(b"%d" % number, group) for number, group in batch]))
        machine.counts(name)


def work_of_five_receives(machine, name):
    def receive_and_delete():
        for _ in range(5):
            [receipt] = machine.receive(name, 1)
            assert machine.delete(name, receipt) == 0

    return work_of(receive_and_delete)


@pytest.mark.parametrize("name", ["q.fifo", "q"])
def test_a_receive_costs_the_same_with_a_great_many_groups(name):
    def cost(groups):
        machine = ClockedQueues()
        fill(machine, machine.create(name), map(str, range(groups)))
        assert machine.counts(name) == (groups, 0, 0)
        return work_of_five_receives(machine, name)

    assert cost(MANY) == pytest.approx(cost(10), rel=0.1)


def test_a_fifo_receive_costs_the_same_behind_a_long_blocked_group():
    def cost(blocked):
        machine = ClockedQueues()
        name = machine.create("q.fifo")
        fill(machine, name, ["blocked"] * blocked + ["free"] * 10)
        machine.receive(name, 1)
        assert machine.counts(name) == (blocked + 9, 1, 0)
        return work_of_five_receives(machine, name)

    assert cost(MANY) == pytest.approx(cost(10), rel=0.1)


@pytest.mark.parametrize("bulk", ["expiry", "purge", "dead letters", "move"])
def test_bulk_work_is_spread_over_entries(bulk):
    def first_entry(size):
        machine = ClockedQueues()
        machine.create(
            "q", MessageRetentionPeriod=60, RedrivePolicy=redrive_to(machine.create("d"))
        )
        fill(machine, "d" if bulk == "move" else "q", [""] * size)
        command = c.Receive("q", 1)
        if bulk == "expiry":
            machine.advance(60)
        elif bulk == "purge":
            machine.run(c.PurgeQueue("q"))
            command = c.Refresh("")
        elif bulk == "move":
            machine.run(c.StartMove("d", "q", None, None))
            command = c.Refresh("d")
        else:
            for receipt in machine.receive("q", size):
                machine.hide("q", receipt, 0)
            machine.counts("q")
        replies = []
        work = work_of(lambda: replies.append(machine.apply(command)))
        assert isinstance(replies[0], Again) == isinstance(command, c.Receive)
        return work

    budget = limits.STEPS_PER_ENTRY
    assert first_entry(4 * budget) == pytest.approx(first_entry(2 * budget), rel=0.2)


def test_a_queue_that_nobody_reads_keeps_nothing_of_expired_messages():
    machine = ClockedQueues()
    name = machine.create("q", MessageRetentionPeriod=60)

    def memory_after(messages):
        for number in range(messages):
            machine.send(name, group=str(number))
            machine.advance(10)
            machine.counts(name)
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        assert -memory_after(1000) + memory_after(5000) < 250_000
    finally:
        tracemalloc.stop()
