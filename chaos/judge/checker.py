"""Judges a history. It assumes only that a call takes effect between its start and its end, and
that an unknown one takes effect then, later or never."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise, permutations
from typing import NamedTuple

from quorumq.chaos.judge import history
from quorumq.chaos.judge.health import check_health
from quorumq.chaos.judge.history import Call, End, ErrandRun, Event, Fault, Item, KeyCall, Start
from quorumq.chaos.judge.violations import Kind, Violation

LEASE_TOLERANCE_S = 0.25  # a new leader's clock is behind the old one's by a message's travel time
RETRY_WINDOW_TOLERANCE_S = 10


class Sighting(NamedTuple):
    call: Call
    item: Item


@dataclass
class _Story:
    """Every call that did, or may have done, something to the messages with one token."""

    sends: list[Sighting] = field(default_factory=list)
    deliveries: list[Sighting] = field(default_factory=list)
    deletes: list[Sighting] = field(default_factory=list)
    changes: list[Sighting] = field(default_factory=list)

    @property
    def message_ids(self) -> set[str]:
        return {item.message_id for _, item in (*self.sends, *self.deliveries)} - {""}

    def of_message(self, message_id: str) -> "_Story":
        lists = self.sends, self.deliveries, self.deletes, self.changes
        return _Story(*([s for s in each if s.item.message_id == message_id] for each in lists))


class _ClockJumps:
    """After an outage of all nodes, only the wall clock can tell how long it lasted. A wrong one
    then ends leases and deduplication early, which is a documented limit and not a violation."""

    def __init__(self, faults: list[Fault]) -> None:
        self._restarts = [fault for fault in faults if fault.restarts]
        self._wrong_clocks = [fault for fault in faults if fault.wrong_clock]

    def possible_between(self, began: float, ended: float) -> bool:
        return all(
            any(fault.began <= ended and began <= fault.ended for fault in faults)
            for faults in (self._restarts, self._wrong_clocks)
        )


def check(events: Sequence[Event]) -> list[Violation]:
    calls = [event for event in events if isinstance(event, Call) and event.outcome != "failed"]
    jumps = _ClockJumps([event for event in events if isinstance(event, Fault)])
    stories: defaultdict[str, _Story] = defaultdict(_Story)
    for call in calls:
        for item in call.items:
            story = stories[item.token]
            lists = {"send": story.sends, "receive": story.deliveries, "delete": story.deletes}
            lists.get(call.action, story.changes).append(Sighting(call, item))

    drained = not any(isinstance(event, End) and event.stuck for event in events)
    start = next((event for event in events if isinstance(event, Start)), Start(""))
    retry_window_s = start.retry_window_s - RETRY_WINDOW_TOLERANCE_S
    violations = [*_check_cluster(events), *_check_keys(events), *_check_errands(events, jumps)]
    violations += check_health(events)
    for token, story in stories.items():
        found = list(_check_content(story, jumps, retry_window_s))
        if drained:
            found += _check_not_lost(story)
        for message_id in sorted(story.message_ids):
            found += _check_deliveries(story.of_message(message_id), jumps)
        # One of each kind says enough about a message.
        violations += [Violation(kind, token, detail) for kind, detail in dict(found).items()]
    if drained:
        violations += _check_fan_out(stories)
    return violations + list(_check_fifo_order(calls, stories))


def _check_cluster(events: Sequence[Event]) -> Iterator[Violation]:
    for event in events:
        if isinstance(event, history.Crash):
            yield Violation(Kind.CRASHED, f"at {event.at:.2f} s", event.detail)
        elif isinstance(event, history.Divergence):
            yield Violation(Kind.DIVERGED, event.node, event.line)
        elif isinstance(event, history.BacklogRead):
            for kind, tokens in (Kind.LOST, event.lost), (Kind.ALTERED, event.altered):
                yield from (Violation(kind, token, "in the backlog") for token in tokens)
        elif isinstance(event, End) and event.stuck:
            yield Violation(Kind.STUCK, "the cluster", event.stuck)
        elif isinstance(event, End) and len(set(event.digests.values())) > 1:
            digests = ", ".join(f"{name} {digest[:8]}" for name, digest in event.digests.items())
            yield Violation(Kind.DIVERGED, ", ".join(event.digests), digests)


def _check_keys(events: Sequence[Event]) -> Iterator[Violation]:
    """Each key is created once at most, and its calls come one after another."""
    valid: set[str] = set()
    revoked: set[str] = set()
    for call in (event for event in events if isinstance(event, KeyCall)):
        if call.action == "create" and call.outcome == "ok" and call.is_confirmed:
            valid.add(call.key)
        elif call.action == "revoke":
            valid.discard(call.key)
            if call.outcome == "ok":
                revoked.add(call.key)
        elif call.action == "use" and call.outcome == "failed" and call.key in valid:
            yield Violation(Kind.KEY_REFUSED, call.key, f"at {call.ended:.2f} s")
        elif call.action == "use" and call.outcome == "ok" and call.key in revoked:
            yield Violation(Kind.KEY_UNREVOKED, call.key, f"at {call.ended:.2f} s")


def _check_errands(events: Sequence[Event], jumps: _ClockJumps) -> Iterator[Violation]:
    for run in (event for event in events if isinstance(event, ErrandRun)):
        if run.outcome == "failed" and not jumps.possible_between(run.began, run.ended):
            yield Violation(Kind.WRONG_RESULT, f"{run.name} at {run.ended:.2f} s", run.detail)


def _check_fan_out(stories: dict[str, _Story]) -> Iterator[Violation]:
    """This holds whether or not the publish was acknowledged."""
    reached: defaultdict[str, dict[str, bool]] = defaultdict(dict)
    for token, story in stories.items():
        message, mark, queue = token.partition(history.COPY_MARK)
        if mark:
            reached[message][queue] = bool(story.deliveries)
    for message, queues in reached.items():
        if any(queues.values()) and (missed := [name for name in queues if not queues[name]]):
            yield Violation(Kind.PARTIAL_FAN_OUT, message, f"it is not in {', '.join(missed)}")


def _check_content(
    story: _Story, jumps: _ClockJumps, retry_window_s: float
) -> Iterator[tuple[Kind, str]]:
    for call, item in story.deliveries:
        sent = [each for send, each in story.sends if send.began < call.ended]
        if not sent:
            yield Kind.PHANTOM, f"delivered at {call.ended:.2f} s"
        elif (item.checksum, item.group) != (sent[0].checksum, sent[0].group):
            yield Kind.ALTERED, f"its body or group differed at {call.ended:.2f} s"
    if story.sends and len(ids := story.message_ids) > 1:
        began, ended = story.sends[0].call.began, max(call.ended for call, _ in story.sends)
        if ended - began < retry_window_s and not jumps.possible_between(began, ended):
            kind = Kind.FIFO_DUPLICATE if story.sends[0].call.queue == "fifo" else Kind.STORED_TWICE
            yield kind, f"as {' and '.join(sorted(ids))}"


def _check_not_lost(story: _Story) -> Iterator[tuple[Kind, str]]:
    """The drain deletes whatever it finds, so a message that nobody deleted has vanished."""
    acknowledged = [call for call, _ in story.sends if call.outcome == "ok"]
    if (acknowledged or story.deliveries) and not story.deletes:
        last, _ = max(story.sends + story.deliveries, key=lambda sighting: sighting.call.ended)
        between_queues = story.deliveries and last.queue == "source"
        kind = Kind.IN_NEITHER if between_queues else Kind.LOST
        yield kind, f"last seen in a {last.action} at {last.ended:.2f} s"


def _check_deliveries(story: _Story, jumps: _ClockJumps) -> Iterator[tuple[Kind, str]]:
    for delete, deleted in story.deletes:
        for call, _ in story.deliveries:
            if delete.outcome != "ok" or call.began <= delete.ended:
                continue
            when = f"deleted at {delete.ended:.2f} s, delivered at {call.ended:.2f} s"
            if call.queue == delete.queue:
                yield Kind.UNDELETED, when
            elif _was_leased(story, deleted, delete.ended, jumps):  # or it had already moved
                yield Kind.IN_BOTH, when
    for (first, earlier), (second, later) in permutations(story.deliveries, 2):
        when = f"delivered at {first.ended:.2f} s and at {second.ended:.2f} s"
        in_order = first.ended < second.began
        if in_order and (first.queue, second.queue) == ("dead", "source"):
            yield Kind.IN_BOTH, when
        if in_order and later.receive_count <= earlier.receive_count:
            yield Kind.COUNT_FELL, f"{when}, as {earlier.receive_count} and {later.receive_count}"
        follows = in_order or later.receive_count >= earlier.receive_count
        if follows and first.began < second.ended < _hidden_until(story, first, earlier, jumps):
            yield Kind.TWO_LEASES, when


def _was_leased(story: _Story, handle: Item, at: float, jumps: _ClockJumps) -> bool:
    return any(
        item.receive_count == handle.receive_count and at < _hidden_until(story, call, item, jumps)
        for call, item in story.deliveries
    )


def _hidden_until(story: _Story, receive: Call, delivery: Item, jumps: _ClockJumps) -> float:
    """The earliest time at which this delivery's lease can have ended."""
    until = receive.began + receive.visibility_s
    for change, item in story.changes:
        in_time = change.outcome == "ok" and change.ended < until - LEASE_TOLERANCE_S
        if in_time and item.receive_count == delivery.receive_count:
            until = max(until, change.began + change.visibility_s)
    for change, _ in story.changes:  # on a standard queue, an old handle works too
        if change.outcome == "unknown" or change.ended > receive.began:
            until = min(until, change.began + change.visibility_s)
    return -math.inf if jumps.possible_between(receive.began, until) else until - LEASE_TOLERANCE_S


def _check_fifo_order(calls: list[Call], stories: dict[str, _Story]) -> Iterator[Violation]:
    """A message is delivered only behind, or after the delete of, each earlier one of its group.

    Each group has one sender, which sends a message until it is acknowledged.
    """
    groups: defaultdict[str, dict[str, int]] = defaultdict(dict)  # the place of each token
    for call in sorted(calls, key=lambda call: call.ended):
        if (call.action, call.queue, call.outcome) == ("send", "fifo", "ok"):
            for item in call.items:
                groups[item.group].setdefault(item.token, len(groups[item.group]))
    for group, places in groups.items():
        deleted = [
            (min((call.began for call, _ in stories[token].deletes), default=math.inf), token)
            for token in places
        ]
        last_deleted = [(-math.inf, ""), *accumulate(deleted, max)]
        for call in calls:
            if call.action != "receive" or call.queue != "fifo":
                continue
            tokens = [item.token for item in call.items if item.token in places]
            run = [places[token] for token in tokens if len(stories[token].message_ids) == 1]
            skipped = [last_deleted[run[0]]] if run else []
            skipped += [each for one, next_ in pairwise(run) for each in deleted[one + 1 : next_]]
            overtaken = [token for at, token in skipped if at > call.ended and token not in tokens]
            if overtaken or run != sorted(run):
                detail = f"delivered ahead of {overtaken[0]}" if overtaken else "out of order"
                where = f"in {group} at {call.ended:.2f} s"
                yield Violation(Kind.FIFO_ORDER, ", ".join(tokens), f"{detail} {where}")
