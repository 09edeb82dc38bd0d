"""Work is counted in lines run and built-ins called, so a busy machine cannot change it."""

import gc
import random
import sys
import tracemalloc

import pytest

from quorumq.node import seam
from quorumq.node.core.queries.queue_queries import list_queues
from quorumq.node.queues import commands as c
from quorumq.node.queues import limits
from quorumq.node.queues.replies import Again, Received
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


@pytest.mark.parametrize(
    ("kind", "bytes_max"),
    [("delayed", 100), ("delayed in groups", 100), ("in flight", 160), ("FIFO group", 660)],
)
def test_the_memory_for_each_further_message(kind, bytes_max):
    machine, source = ClockedQueues(), random.Random(0)
    name = machine.create("q.fifo" if kind == "FIFO group" else "q")

    def message():
        unique = source.randbytes(6).hex()
        group = {"FIFO group": unique, "delayed in groups": unique[0]}.get(kind, "")
        delay_s = source.randrange(100, 900) if "delayed" in kind else None
        return new_message(unique.encode(), group, delay_s)

    def memory_after(messages):
        for _ in range(messages // 100):
            machine.advance(ms=1)
            machine.run(c.Send(name, [message() for _ in range(100)]))
            if kind == "in flight":
                machine.receive(name, 100)
        machine.state.tracker.take_changes()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        assert -memory_after(20_000) + memory_after(20_000) < 20_000 * bytes_max
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", ["q", "q.fifo"])
@pytest.mark.parametrize(("version", "reply"), [(1, Again), (2, Received)])
def test_from_version_2_a_receive_does_not_wait_for_a_flood_of_delays_to_end(name, version, reply):
    def first_entry(size):
        machine = ClockedQueues()
        machine.version = version
        fill(machine, machine.create(name, DelaySeconds=5), ["g"] * size)
        machine.advance(5)
        replies = []
        work = work_of(lambda: replies.append(machine.apply(c.Receive(name, 10))))
        assert isinstance(replies[0], reply)
        assert reply is Again or len(replies[0].messages) == 10
        return work

    budget = limits.STEPS_PER_ENTRY
    assert first_entry(4 * budget) == pytest.approx(first_entry(2 * budget), rel=0.1)


@pytest.mark.parametrize(
    "query",
    [
        seam.ListQueues(10, after="q1"),
        seam.ListQueues(10, prefix="z"),
        seam.ListQueues(10, patterns=["z*", "y?"]),
        seam.ListQueues(10, dead_letter_queue="z"),
    ],
)
def test_a_page_of_queues_costs_the_same_among_a_great_many(query):
    def cost(queues):
        machine = ClockedQueues()
        machine.create("y", RedrivePolicy=redrive_to(machine.create("z")))
        for number in range(queues):
            machine.create(f"q{number}")
        assert list_queues(machine.state, query).names
        return work_of(lambda: list_queues(machine.state, query))

    assert cost(2000) == pytest.approx(cost(20), rel=0.2)
