"""Judges how the cluster behaved beside its messages: its alarms, its refusals and its growth."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from quorumq.chaos.judge.history import Event, FalseAlarm, Fault, Leader, Refusal, Start, Usage
from quorumq.chaos.judge.violations import Kind, Violation

AFTERMATH_S = 12  # a node holds a call for ten seconds before it refuses it
UNPROMPTED_ELECTIONS_MAX = 2  # a machine that stalls can cause one
SAMPLES_MIN = 30
MEMORY_SLACK_BYTES = 6 << 20
DISK_SLACK_BYTES = 4 << 20


def check_health(events: Sequence[Event]) -> Iterator[Violation]:
    for event in events:
        if isinstance(event, FalseAlarm):
            yield Violation(Kind.FALSE_ALARM, event.node, event.line)
        elif isinstance(event, Refusal) and event.status == 500:
            yield Violation(Kind.INTERNAL_ERROR, f"at {event.at:.2f} s", event.answer)
    if any(isinstance(event, Start) and event.records_faults for event in events):
        yield from _check_causes(events)
    for node, samples in usage_by_node(events).items():
        memory, disk = (
            [each.memory_bytes for each in samples],
            [each.disk_bytes for each in samples],
        )
        yield from _check_growth(node, "memory", memory, MEMORY_SLACK_BYTES)
        yield from _check_growth(node, "disk", disk, DISK_SLACK_BYTES)


def usage_by_node(events: Sequence[Event]) -> dict[str, list[Usage]]:
    """Of the nodes that were measured often enough to be judged."""
    found: defaultdict[str, list[Usage]] = defaultdict(list)
    for event in events:
        if isinstance(event, Usage):
            found[event.node].append(event)
    return {node: samples for node, samples in found.items() if len(samples) >= SAMPLES_MIN}


def floors(sizes: list[int]) -> tuple[int, int, int]:
    """The least of each third, which passing peaks do not move."""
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


def _check_growth(node: str, what: str, sizes: list[int], slack: int) -> Iterator[Violation]:
    """A leak goes on, where a cache that fills makes one step."""
    first, second, third = floors(sizes)
    if third - first > slack and min(second - first, third - second) > slack / 4:
        steps = ", ".join(f"{size / 2**20:.1f}" for size in (first, second, third))
        yield Violation(Kind.GROWTH, node, f"its {what} went through {steps} MiB")
