"""The times that a pause, a rate and a back-off keep, to the millisecond."""

from random import Random

import pytest

from quorumq.node.queues import commands as c
from quorumq.node.queues.rows import ESTIMATED_BYTES, Message, WaitingPage
from quorumq.node.queues.state.pauses import PAST_PAUSES_MAX
from support.protocols import redrive_to
from support.queue_machine import new_message


def fill(machine, name, count):
    machine.run(c.Send(name, [new_message()] * count))
    return name


def assert_returns_after(machine, name, seconds):
    machine.advance(ms=int(seconds * 1000) - 1)
    assert machine.receive(name) == []
    machine.advance(ms=1)
    [receipt] = machine.receive(name)
    return receipt


def assert_expires_after(machine, name, seconds):
    machine.advance(seconds, ms=-1)
    assert machine.counts(name) == (1, 0, 0)
    machine.advance(ms=1)
    assert machine.counts(name) == (0, 0, 0)


def test_the_back_off_doubles_up_to_its_maximum(machine):
    name = fill(machine, machine.create("q", MinimumBackoffSeconds=3, MaximumBackoffSeconds=20), 1)
    [receipt] = machine.receive(name)
    for seconds in 3, 6, 12, 20, 20:
        machine.advance(5)
        machine.hide(name, receipt, 0)
        assert machine.counts(name) == (0, 0, 1)
        receipt = assert_returns_after(machine, name, seconds)


@pytest.mark.parametrize(("visibility_s", "seconds"), [(4, 10), (25, 25)])
def test_an_abandoned_message_returns_at_the_later_of_the_two(machine, visibility_s, seconds):
    name = machine.create("q", MinimumBackoffSeconds=10, VisibilityTimeout=visibility_s)
    machine.receive(fill(machine, name, 1))
    assert_returns_after(machine, name, seconds)


def test_a_back_off_ends_within_twelve_hours_of_the_receive(machine):
    name = fill(machine, machine.create("q", MinimumBackoffSeconds=40_000), 1)
    [receipt] = machine.receive(name, visibility_s=30_000)
    machine.advance(20_000)
    machine.hide(name, receipt, 0)
    assert_returns_after(machine, name, 23_200)


def test_a_message_that_is_given_back_unstarted_does_not_wait(machine):
    name = fill(machine, machine.create("q", MinimumBackoffSeconds=60), 1)
    [receipt] = machine.receive(name)
    machine.run(c.ChangeVisibility(name, [(receipt, 0)], [receipt]))
    assert [each.receive_count for each in machine.receive(name)] == [1]


def test_removing_the_back_off_ends_those_under_way(machine):
    name = fill(machine, machine.create("q", MinimumBackoffSeconds=3600, VisibilityTimeout=9), 2)
    machine.hide(name, machine.receive(name)[0], 0)
    machine.set(name, MinimumBackoffSeconds="")
    assert machine.state.queues[name].next_due_ms(machine.stamp) == machine.now_ms
    assert len(machine.receive(name, visibility_s=99)) == 1
    assert_returns_after(machine, name, 9)


def test_a_group_waits_behind_a_back_off_which_does_not_count_toward_the_cap(machine):
    name = machine.create("q.fifo", MinimumBackoffSeconds=5, MaximumMessagesInFlight=1)
    first, _, other = (machine.send(name, body, body[:1].decode()) for body in (b"a1", b"a2", b"b"))
    [receipt] = machine.receive(name)
    assert machine.receive(name) == []
    machine.hide(name, receipt, 0)
    [receipt] = machine.receive(name)
    assert (receipt.number, machine.delete(name, receipt)) == (other, 0)
    assert assert_returns_after(machine, name, 5).number == first


def test_a_fraction_is_a_rate_too_and_quiet_saves_up_only_a_second(machine):
    name = fill(
        machine, machine.create("q", MaximumReceivesPerSecond=0.4, VisibilityTimeout=999), 9
    )
    assert len(machine.receive(name)) == 1
    assert_returns_after(machine, name, 2.5)
    machine.set(name, MaximumReceivesPerSecond=3)
    machine.advance(100)
    assert len(machine.receive(name)) == 3


def test_paused_time_does_not_count_toward_retention_even_in_the_dead_letter_queue(machine):
    dead = machine.create("dead", MessageRetentionPeriod=100)
    name = machine.create("q", MessageRetentionPeriod=60, RedrivePolicy=redrive_to(dead))
    machine.receive(fill(machine, name, 1), visibility_s=0)
    machine.advance(20)
    machine.run(c.PauseQueue(name, 1000))
    machine.advance(1000)
    assert machine.counts(name) == (1, 0, 0)
    machine.advance(30)
    assert machine.receive(name) == []
    assert_expires_after(machine, dead, 50)


def test_a_message_that_is_sent_during_a_pause_begins_to_age_at_the_resume(machine):
    machine.run(c.PauseQueue(name := machine.create("q", MessageRetentionPeriod=60), None))
    machine.advance(500)
    fill(machine, name, 1)
    machine.advance(500)
    machine.run(c.ResumeQueue(name))
    assert_expires_after(machine, name, 60)


@pytest.mark.parametrize("seed", range(5))
def test_more_pauses_than_are_remembered_expire_no_message_early(machine, seed):
    random, name, ages_s = Random(seed), machine.create("q", MessageRetentionPeriod=300), []
    for _ in range(5 * PAST_PAUSES_MAX):
        fill(machine, name, 1)
        machine.advance(running_s := random.randint(1, 6))
        ages_s = [age + running_s for age in [*ages_s, 0]]
        machine.run(c.PauseQueue(name, None))
        machine.advance(random.randint(1, 500))
        machine.run(c.ResumeQueue(name))
        assert machine.counts(name)[0] >= sum(age < 300 for age in ages_s)
        assert len(machine.state.queues[name].row.past_pauses) <= PAST_PAUSES_MAX
    machine.advance(300)
    assert machine.counts(name) == (0, 0, 0)


def test_the_upgrade_stores_no_page_or_message_anew(machine):
    machine.version = 2
    machine.receive(fill(machine, name := machine.create("q"), 1000))
    machine.state.tracker.take_changes()
    machine.version = 3
    machine.send(name, b"sized")
    changes = machine.state.tracker.take_changes()
    [page] = [row for row in changes.rows if isinstance(row, Message | WaitingPage)]
    assert len(page.data) == 44
    assert machine.state.queues[name].backlog.bytes == 1000 * ESTIMATED_BYTES + len(b"sized")
