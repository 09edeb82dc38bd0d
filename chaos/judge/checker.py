"""Judges a history. It assumes only that a call takes effect between its start and its end, and
that an unknown one takes effect then, later or never."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise, permutations

from quorumq.chaos.judge import history
from quorumq.chaos.judge.controls import check_controls
from quorumq.chaos.judge.health import check_health
from quorumq.chaos.judge.history import Call, End, ErrandRun, Event, Fault, Item, KeyCall, Start
from quorumq.chaos.judge.stories import ClockJumps, Sighting, Story, hidden_until
from quorumq.chaos.judge.violations import Kind, Violation

RETRY_WINDOW_TOLERANCE_S = 10


def check(events: Sequence[Event]) -> list[Violation]:
    calls = [event for event in events if isinstance(event, Call) and event.outcome != "failed"]
    jumps = ClockJumps([event for event in events if isinstance(event, Fault)])
    stories: defaultdict[str, Story] = defaultdict(Story)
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
    violations += check_controls(events, stories, jumps)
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


def _check_errands(events: Sequence[Event], jumps: ClockJumps) -> Iterator[Violation]:
    for run in (event for event in events if isinstance(event, ErrandRun)):
        if run.outcome == "failed" and not jumps.possible_between(run.began, run.ended):
            yield Violation(Kind.WRONG_RESULT, f"{run.name} at {run.ended:.2f} s", run.detail)


def _check_fan_out(stories: dict[str, Story]) -> Iterator[Violation]:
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
    story: Story, jumps: ClockJumps, retry_window_s: float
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


def _check_not_lost(story: Story) -> Iterator[tuple[Kind, str]]:
    """The drain deletes whatever it finds, so a message that nobody deleted has vanished."""
    acknowledged = [call for call, _ in story.sends if call.outcome == "ok"]
    if (acknowledged or story.deliveries) and not story.deletes:
        last, _ = max(story.sends + story.deliveries, key=lambda sighting: sighting.call.ended)
        between_queues = story.deliveries and last.queue == "source"
        kind = Kind.IN_NEITHER if between_queues else Kind.LOST
        yield kind, f"last seen in a {last.action} at {last.ended:.2f} s"


def _check_deliveries(story: Story, jumps: ClockJumps) -> Iterator[tuple[Kind, str]]:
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
        if follows and first.began < second.ended < hidden_until(story, first, earlier, jumps):
            yield Kind.TWO_LEASES, when


def _was_leased(story: Story, handle: Item, at: float, jumps: ClockJumps) -> bool:
    return any(
        item.receive_count == handle.receive_count and at < hidden_until(story, call, item, jumps)
        for call, item in story.deliveries
    )


def _check_fifo_order(calls: list[Call], stories: dict[str, Story]) -> Iterator[Violation]:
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
