"""Behaviour that takes minutes or hours, to the millisecond."""

import pytest

from quorumq.node.queues import commands as c
from quorumq.node.queues import limits
from quorumq.node.queues.replies import ALREADY_THERE, Error
from support.protocols import redrive_to
from support.queue_machine import WALL_MS, new_message, receipts_in

BOTH_KINDS = pytest.mark.parametrize("name", ["q", "q.fifo"])
HOUR_S = 3600


def numbers(receipts):
    return [receipt.number for receipt in receipts]


@BOTH_KINDS
def test_a_delay_and_a_visibility_timeout_end_on_time(machine, name):
    machine.send(machine.create(name, DelaySeconds=900))
    machine.advance(900, ms=-1)
    assert machine.counts(name) == (0, 0, 1)
    machine.advance(ms=1)
    assert len(machine.receive(name)) == 1

    machine.advance(30, ms=-1)
    assert machine.counts(name) == (0, 1, 0)
    machine.advance(ms=1)
    assert machine.receive(name)[0].receive_count == 2


@BOTH_KINDS
def test_a_visibility_change_counts_from_now_and_holds_for_one_receive(machine, name):
    machine.send(machine.create(name))
    [receipt] = machine.receive(name)
    machine.advance(20)
    machine.hide(name, receipt, 100)
    machine.advance(100, ms=-1)
    assert machine.receive(name) == []
    machine.advance(ms=1)
    machine.receive(name)
    machine.advance(30)
    assert machine.counts(name) == (1, 0, 0)


def test_a_fifo_queues_delay_changes_for_messages_that_are_still_delayed(machine):
    name = machine.create("q.fifo", DelaySeconds=10)
    machine.send(name, b"due", "a")
    machine.advance(5)
    machine.send(name, b"still delayed", "b")
    machine.advance(5)
    machine.set(name, DelaySeconds=100)
    assert machine.counts(name) == (1, 0, 1)
    machine.advance(95, ms=-1)
    assert machine.counts(name) == (1, 0, 1)
    machine.advance(ms=1)
    assert machine.counts(name) == (2, 0, 0)


def test_retention_ends_a_message_in_any_state_and_makes_no_dead_letter(machine):
    name = machine.create(
        "q", MessageRetentionPeriod=60, RedrivePolicy=redrive_to(machine.create("d"))
    )
    machine.send(name)
    [receipt] = machine.receive(name, visibility_s=HOUR_S)
    machine.send(name)
    machine.send(name, delay_s=900)
    machine.advance(60, ms=-1)
    assert machine.counts(name) == (1, 1, 1)

    machine.advance(ms=1)
    assert machine.receive(name) == []
    assert machine.counts(name) == machine.counts("d") == (0, 0, 0)
    assert machine.state.tracker.payloads == {}
    assert machine.delete(name, receipt) == 0
    assert "does not exist" in machine.hide(name, receipt, 1).message


def test_a_change_of_retention_reaches_stored_messages_but_revives_none(machine):
    machine.send(machine.create("q"))
    machine.advance(100)
    machine.send("q")
    machine.set("q", MessageRetentionPeriod=60)
    assert machine.counts("q") == (1, 0, 0)
    machine.advance(60)
    machine.set("q", MessageRetentionPeriod=HOUR_S)
    assert machine.counts("q") == (0, 0, 0)


def test_an_outage_of_every_node_ends_timeouts_but_not_retention(machine):
    machine.send(machine.create("q", MessageRetentionPeriod=60))
    machine.receive("q")
    machine.advance(1000 * HOUR_S, outage=True)
    assert machine.counts("q") == (1, 0, 0)


@pytest.mark.parametrize(("suffix", "restarted_s"), [("", 0), (".fifo", 40)])
def test_only_a_fifo_dead_letter_starts_its_retention_anew(machine, suffix, restarted_s):
    target = machine.create("d" + suffix, MessageRetentionPeriod=60)
    source = machine.create("q" + suffix, RedrivePolicy=redrive_to(target))
    sent_wall_ms = WALL_MS + machine.now_ms
    machine.send(source)
    machine.receive(source)
    machine.advance(40)
    assert machine.counts(source) == (1, 0, 0)  # only a receive moves it
    machine.receive(source)

    machine.advance(20 + restarted_s, ms=-1)
    [dead] = machine.run(c.Receive(target, 1)).messages
    assert dead.sent_wall_ms == sent_wall_ms + restarted_s * 1000
    machine.advance(ms=1)
    assert machine.counts(target) == (0, 0, 0)


@BOTH_KINDS
def test_a_message_stays_hidden_for_at_most_12_hours_from_its_receive(machine, name):
    machine.send(machine.create(name))
    [receipt] = machine.receive(name, visibility_s=2 * HOUR_S)
    machine.advance(HOUR_S)
    refusal = machine.hide(name, receipt, 11 * HOUR_S + 1)
    assert (refusal.error, "beyond the limit" in refusal.message) == (Error.PARAMETER_VALUE, True)
    assert machine.hide(name, receipt, 11 * HOUR_S) == 0

    machine.advance(11 * HOUR_S, ms=1)
    assert machine.delete(name, receipt).error is Error.EXPIRED_RECEIPT
    assert machine.hide(name, receipt, 0).error is Error.EXPIRED_RECEIPT
    [again] = machine.receive(name)
    assert machine.hide(name, again, 12 * HOUR_S) == 0


@BOTH_KINDS
def test_a_delete_that_applied_succeeds_again_however_old_its_handle(machine, name):
    machine.send(machine.create(name))
    [receipt] = machine.receive(name)
    assert machine.delete(name, receipt) == 0
    machine.advance(13 * HOUR_S, outage=True)
    assert machine.delete(name, receipt) == 0


def test_a_fifo_handle_lasts_as_long_as_its_extended_timeout(machine):
    name = machine.create("q.fifo")
    machine.send(name, b"1")
    machine.send(name, b"2")
    first, second = machine.receive(name)
    machine.hide(name, first, 100)
    machine.advance(30)
    assert machine.delete(name, second).error is Error.EXPIRED_RECEIPT
    assert machine.delete(name, first) == 0


def test_the_fifo_group_whose_head_has_been_visible_longest_goes_first(machine):
    name = machine.create("q.fifo")
    oldest = machine.send(name, b"1", "a")
    machine.receive(name)
    machine.advance(29)
    before = machine.send(name, b"2", "b")
    machine.advance(2)
    after = machine.send(name, b"3", "c")
    assert numbers(machine.receive(name)) == [before, oldest, after]


def test_deduplication_lasts_five_minutes_from_the_first_send(machine):
    name = machine.create("q.fifo")
    first = machine.send(name)
    machine.advance(300, ms=-1)
    assert machine.send(name) == first
    machine.advance(ms=1)
    second = machine.send(name)
    assert machine.send(name) == second
    assert numbers(machine.receive(name)) == [first, second]


def test_a_new_deduplication_scope_takes_effect_after_a_minute(machine):
    def duplicate_across_groups(body):
        return machine.send(name, body, "a") == machine.send(name, body, "b")

    name = machine.create("q.fifo")
    machine.set(name, DeduplicationScope="messageGroup")
    machine.advance(60, ms=-1)
    assert duplicate_across_groups(b"1")
    machine.advance(ms=1)
    assert not duplicate_across_groups(b"2")

    machine.set(name, DeduplicationScope="queue")
    machine.set(name, DeduplicationScope="messageGroup")
    assert not duplicate_across_groups(b"3")


def test_a_receive_attempt_restarts_the_timeout_and_repeats_for_five_minutes(machine):
    name = machine.create("q.fifo", VisibilityTimeout=200)
    machine.send(name)
    first = machine.receive(name, attempt_id="try")
    for _ in range(2):
        machine.advance(150, ms=-1)
        assert machine.receive(name, attempt_id="try") == first
    machine.advance(ms=2)
    assert machine.receive(name, attempt_id="try") == []


def test_a_receive_attempt_is_fresh_once_its_timeout_has_ended(machine):
    name = machine.create("q.fifo")
    machine.send(name)
    machine.receive(name, attempt_id="try")
    machine.advance(30)
    assert machine.receive(name, attempt_id="try")[0].receive_count == 2


def test_a_call_is_remembered_for_two_minutes_after_its_latest_attempt(machine):
    send, call_id = c.Send(machine.create("q"), [new_message()]), b"i" * 16
    first = machine.run(send, call_id, 1)
    for attempt in 2, 3, 4:
        machine.advance(120)
        assert machine.run(send, call_id, attempt) == first
    machine.advance(135)
    assert machine.run(send, call_id, 5) != first


def hidden_for_s(machine, name):
    """The leader sets its timer from the same figure."""
    return (machine.state.queues[name].next_due_ms(machine.stamp) - machine.now_ms) / 1000


@BOTH_KINDS
@pytest.mark.parametrize(("version", "seconds"), [(1, 2), (2, 10)])
def test_a_retried_receive_gets_a_whole_timeout_from_version_2(machine, name, version, seconds):
    machine.version = version
    machine.send(machine.create(name, VisibilityTimeout=10))
    first = receipts_in(machine.run(c.Receive(name, 1), b"i" * 16, 1))
    machine.advance(8)
    machine.state.take_touched()
    assert receipts_in(machine.run(c.Receive(name, 1), b"i" * 16, 2)) == first
    assert (name in machine.state.take_touched()) == (version == 2)
    machine.advance(seconds, ms=-1)
    assert machine.counts(name) == (0, 1, 0)
    machine.advance(ms=1)
    assert machine.counts(name) == (1, 0, 0)


def test_a_retried_receive_shortens_no_timeout(machine):
    machine.send(machine.create("q", VisibilityTimeout=10))
    [receipt] = receipts_in(machine.run(c.Receive("q", 1), b"i" * 16, 2))
    machine.hide("q", receipt, 600)
    machine.run(c.Receive("q", 1), b"i" * 16, 1)
    assert hidden_for_s(machine, "q") == 600


def test_a_retried_receive_stays_within_twelve_hours_of_the_first(machine):
    machine.send(machine.create("q"))
    receive = c.Receive("q", 1, 12 * HOUR_S - 30)
    machine.run(receive, b"i" * 16, 1)
    machine.advance(100)
    machine.run(receive, b"i" * 16, 2)
    assert hidden_for_s(machine, "q") == 12 * HOUR_S - 100


def test_a_receive_is_taken_back_unless_a_retry_got_it(machine):
    machine.send(machine.create("q"))
    machine.run(c.Unreceive("q", machine.receive("q")))
    [receipt] = receipts_in(machine.run(c.Receive("q", 1), b"i" * 16, 1))
    assert receipt.receive_count == 1
    assert receipts_in(machine.run(c.Receive("q", 1), b"i" * 16, 2)) == [receipt]
    machine.run(c.Unreceive("q", [receipt]))
    assert machine.counts("q") == (0, 1, 0)


@BOTH_KINDS
@pytest.mark.parametrize(("version", "next_count"), [(1, 2), (2, 1)])
def test_an_unstarted_receive_is_not_counted_from_version_2(machine, name, version, next_count):
    machine.version = version
    machine.send(machine.create(name))
    [first] = machine.receive(name)
    machine.hide(name, first, 60)
    give_back = c.ChangeVisibility(name, [(first, 0)], [first])
    assert machine.run(give_back).items == [0]
    machine.advance(1)
    [second] = machine.receive(name)
    assert second.receive_count == next_count

    machine.run(give_back)  # the old receipt takes nothing off a later receive
    machine.advance(30)
    assert machine.receive(name)[0].receive_count == next_count + 1


@BOTH_KINDS
def test_at_the_in_flight_limit_only_a_short_standard_poll_is_refused(machine, monkeypatch, name):
    assert limits.IN_FLIGHT_MAX >= 120_000
    monkeypatch.setattr(limits, "IN_FLIGHT_MAX", 3)
    machine.create(name)
    for group in "abcde":
        machine.send(name, group.encode(), group)
    held = machine.receive(name)
    assert len(held) == 3
    assert machine.run(c.Receive(name, 1, wait_ms=1000)).messages == []
    short = machine.run(c.Receive(name, 1))
    assert short.messages == [] if name.endswith(".fifo") else short.error is Error.OVER_LIMIT
    machine.delete(name, held[0])
    assert len(machine.receive(name)) == 1


def test_the_number_of_queues_is_limited(machine, monkeypatch):
    monkeypatch.setattr(limits, "QUEUES_MAX", 1)
    machine.create("first")
    assert machine.run(c.CreateQueue("second", {}, {})).error is Error.OVER_LIMIT
    assert machine.run(c.CreateQueue("first", {}, {})) == ALREADY_THERE


def test_a_move_keeps_its_rate_makes_up_for_no_pause_and_leaves_later_arrivals(machine):
    machine.start_move(30, rate=1)
    machine.send("d")
    for _ in range(100):
        machine.counts("d")
        machine.advance(ms=100)
    assert machine.counts("q") == (10, 0, 0)

    machine.advance(HOUR_S)
    assert machine.counts("d") == (20, 0, 0)
    for _ in range(30):
        machine.advance(1)
        machine.counts("d")
    assert (machine.counts("d"), machine.state.queues["d"].running_task) == ((1, 0, 0), None)


def test_a_move_counts_its_messages_only_after_every_timeout_has_been_ended(machine):
    many = 2 * limits.STEPS_PER_ENTRY
    machine.create("q", RedrivePolicy=redrive_to(machine.create("d")))
    machine.run(c.Send("d", [new_message(delay_s=1)] * many))
    machine.advance(1)
    machine.run(c.StartMove("d", "q", None, None))
    assert machine.state.queues["d"].running_task.to_move == many
