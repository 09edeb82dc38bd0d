"""Judges how the cluster behaved beside its messages: its alarms, its refusals and its growth."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from quorumq.chaos.judge.history import Event, FalseAlarm, Fault, Leader, Refusal, Start, Usage
from quorumq.chaos.judge.violations import Kind, Violation

AFTERMATH_S = 12  # a node holds a call for ten seconds before it refuses it
UNPROMPTED_ELECTIONS_MAX = 2  # a machine that stalls can cause one
SAMPLES_MIN = 30


class Measure(NamedTuple):
    name: str
    read: Callable[[Usage], float]
    unit: str
    slack: float


MEASURES = (
    # Buffers make the memory swing, so a slow leak shows sooner in the number of objects.
    Measure("memory", lambda usage: usage.memory_bytes / 2**20, "MiB", 12),
    Measure("objects", lambda usage: usage.objects / 1000, "thousand", 50),
    Measure("disk", lambda usage: usage.disk_bytes / 2**20, "MiB", 4),
)


def check_health(events: Sequence[Event]) -> Iterator[Violation]:
    for event in events:
        if isinstance(event, FalseAlarm):
            yield Violation(Kind.FALSE_ALARM, event.node, event.line)
        elif isinstance(event, Refusal) and event.status == 500:
            yield Violation(Kind.INTERNAL_ERROR, f"at {event.at:.2f} s", event.answer)
    if any(isinstance(event, Start) and event.records_faults for event in events):
        yield from _check_causes(events)
    for node, samples in usage_by_node(events).items():
        for measure in MEASURES:
            yield from _check_growth(node, samples, measure)


def usage_by_node(events: Sequence[Event]) -> dict[str, list[Usage]]:
    """Of the nodes that were measured often enough to be judged."""
    found: defaultdict[str, list[Usage]] = defaultdict(list)
    for event in events:
        if isinstance(event, Usage):
            found[event.node].append(event)
    return {node: samples for node, samples in found.items() if len(samples) >= SAMPLES_MIN}


def floors(samples: list[Usage], measure: Measure) -> tuple[float, float, float]:
    """The least of each third, which passing peaks do not move."""
    sizes = list(map(measure.read, samples))
    third = len(sizes) // 3
    return min(sizes[:third]), min(sizes[third:-third]), min(sizes[-third:])


def _check_causes(events: Sequence[Event]) -> Iterator[Violation]:
    def follows_a_fault(at: float) -> bool:
        return any(fault.began <= at <= fault.ended + AFTERMATH_S for fault in faults)

    faults = [event for event in events if isinstance(event, Fault)]
    elections = [event.at for event in events if isinstance(event, Leader)][1:]
    unprompted = [f"{at:.2f}" for at in elections if not follows_a_fault(at)]
    if len(unprompted) > UNPROMPTED_ELECTIONS_MAX:
        yield Violation(Kind.UNSTEADY, "the cluster", f"at {', '.join(unprompted)} s")
    for event in events:
        if isinstance(event, Refusal) and event.status != 500:
            is_near_an_election = any(abs(event.at - at) <= AFTERMATH_S for at in elections)
            has_cause = follows_a_fault(event.at) or is_near_an_election
            if not has_cause or "The memory of" in event.answer:  # no fault takes memory
                yield Violation(Kind.NO_CAUSE, f"at {event.at:.2f} s", event.answer)


def _check_growth(node: str, samples: list[Usage], measure: Measure) -> Iterator[Violation]:
    """A leak goes on, where a cache that fills makes one step."""
    first, second, third = floors(samples, measure)
    if third - first > measure.slack and min(second - first, third - second) > measure.slack / 4:
        steps = f"{first:.1f}, {second:.1f} and {third:.1f} {measure.unit}"
        yield Violation(Kind.GROWTH, node, f"its {measure.name} went through {steps}")
