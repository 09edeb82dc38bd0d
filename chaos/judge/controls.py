"""Judges the queue "paced", which has a limit, a rate, a cap and a back-off, and pauses."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence

from quorumq.chaos.judge.history import Call, Event, PauseCall
from quorumq.chaos.judge.stories import LEASE_TOLERANCE_S, ClockJumps, Story, hidden_until
from quorumq.chaos.judge.violations import Kind, Violation
from quorumq.client import controls

MESSAGES_MAX = 12
RATE_MAX = 6
IN_FLIGHT_MAX = 5
BACK_OFF_S_MIN, BACK_OFF_S_MAX = 1, 3
ATTRIBUTES = {
    controls.MESSAGES_MAX: str(MESSAGES_MAX),
    controls.RATE_MAX: str(RATE_MAX),
    controls.IN_FLIGHT_MAX: str(IN_FLIGHT_MAX),
    controls.BACK_OFF_MIN: str(BACK_OFF_S_MIN),
    controls.BACK_OFF_MAX: str(BACK_OFF_S_MAX),
}

RATE_SPAN_S_MAX = 20
LATE_CALL_S_MAX = 60  # for this long, an unknown call may yet end a later pause

Span = tuple[float, float]


def check_controls(
    events: Sequence[Event], stories: Mapping[str, Story], jumps: ClockJumps
) -> Iterator[Violation]:
    paced = {
        token: story
        for token, story in stories.items()
        if story.sends and story.sends[0].call.queue == "paced"
    }
    calls = [event for event in events if isinstance(event, Call) and event.queue == "paced"]
    receives = [call for call in calls if call.action == "receive" and call.items]
    receives.sort(key=lambda call: call.began)
    yield from _check_rate(receives, jumps)
    yield from _check_pauses([e for e in events if isinstance(e, PauseCall)], receives, jumps)
    stored = [span for story in paced.values() for span in _surely_stored(story)]
    yield from _check_at_most(MESSAGES_MAX, stored, Kind.OVER_LIMIT)
    in_flight = [span for story in paced.values() for span in _surely_in_flight(story, jumps)]
    yield from _check_at_most(IN_FLIGHT_MAX, in_flight, Kind.OVER_CAP)
    for token, story in paced.items():
        for message_id in sorted(story.message_ids):
            if detail := _early_return(story.of_message(message_id), jumps):
                yield Violation(Kind.EARLY_RETURN, token, detail)


def _check_rate(receives: list[Call], jumps: ClockJumps) -> Iterator[Violation]:
    beginnings = [call.began for call in receives]
    for at, first in enumerate(receives):
        later = receives[at : bisect_right(beginnings, first.began + RATE_SPAN_S_MAX)]
        count = 0
        for call in sorted(later, key=lambda call: call.ended):
            count += len(call.items)
            allowed = RATE_MAX * (call.ended - first.began + LEASE_TOLERANCE_S + 1)
            if count > allowed and not jumps.possible_between(first.began, call.ended):
                span = f"from {first.began:.2f} s to {call.ended:.2f} s"
                yield Violation(Kind.OVER_RATE, span, f"{count} messages were delivered")
                break


def _check_pauses(
    calls: list[PauseCall], receives: list[Call], jumps: ClockJumps
) -> Iterator[Violation]:
    """The calls come one after another."""
    beginnings, in_doubt_until = [call.began for call in receives], -math.inf
    for at, pause in enumerate(calls):
        if pause.outcome == "unknown":
            in_doubt_until = pause.ended + LATE_CALL_S_MAX
        if not pause.seconds or pause.outcome != "ok" or pause.began < in_doubt_until:
            continue
        until = pause.began + pause.seconds - LEASE_TOLERANCE_S
        until = min([until, *(following.began for following in calls[at + 1 : at + 2])])
        meanwhile = receives[bisect_right(beginnings, pause.ended) : bisect_left(beginnings, until)]
        for call in meanwhile:
            if call.ended < until and not jumps.possible_between(pause.began, call.ended):
                when = f"paused at {pause.ended:.2f} s, delivered at {call.ended:.2f} s"
                yield Violation(Kind.UNPAUSED, call.items[0].token, when)


def _first_delete(story: Story) -> float:
    return min((call.began for call, _ in story.deletes), default=math.inf)


def _surely_stored(story: Story) -> Iterator[Span]:
    for call, _ in story.sends:
        if call.outcome == "ok":
            yield call.ended, _first_delete(story)


def _surely_in_flight(story: Story, jumps: ClockJumps) -> Iterator[Span]:
    for call, item in story.deliveries:
        yield call.ended, min(hidden_until(story, call, item, jumps), _first_delete(story))


def _check_at_most(limit: int, spans: Iterable[Span], kind: Kind) -> Iterator[Violation]:
    steps = [step for start, end in spans if start < end for step in ((start, 1), (end, -1))]
    count = 0
    for at, step in sorted(steps):
        count += step
        if step > 0 and count == limit + 1:
            yield Violation(kind, f"at {at:.2f} s", f"it had more than {limit}")


def _early_return(story: Story, jumps: ClockJumps) -> str:
    """The back-off begins anew with each receive, and each change of visibility."""
    for begun, item in story.deliveries + story.changes:
        back_off_s = min(BACK_OFF_S_MIN * 2 ** (item.receive_count - 1), BACK_OFF_S_MAX)
        until = begun.began + back_off_s - LEASE_TOLERANCE_S
        for call, _ in story.deliveries:
            is_early = begun.outcome == "ok" and begun.ended < call.began and call.ended < until
            if is_early and not jumps.possible_between(begun.began, call.ended):
                return f"a {begun.action} at {begun.ended:.2f} s, delivered at {call.ended:.2f} s"
    return ""
