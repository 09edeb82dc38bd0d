"""The verdict and the figures of a history, for the terminal and the report."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from quorumq.chaos.judge.checker import check
from quorumq.chaos.judge.health import MEASURES, Measure, floors, usage_by_node
from quorumq.chaos.judge.history import Call, End, ErrandRun, Event, Fault, Leader, Start, Usage
from quorumq.chaos.judge.violations import Kind, Violation
from quorumq.client.terminal import escaped

EXAMPLES_MAX = 10


class Summary:
    def __init__(self, events: Sequence[Event]) -> None:
        self.events, self.violations = events, check(events)
        starts = [each for each in events if isinstance(each, Start)]
        self.description = starts[0].description if starts else ""
        self.seconds = max(each.at for each in events if isinstance(each, End))
        self.calls = [each for each in events if isinstance(each, Call)]
        self.faults = [each for each in events if isinstance(each, Fault)]
        self.leaders = [each for each in events if isinstance(each, Leader)]
        self.outcomes = Counter(call.outcome for call in self.calls)
        self.sends, self.receives = (
            [call for call in self.calls if call.action == action and call.outcome == "ok"]
            for action in ("send", "receive")
        )
        self.sent = len({item.token for call in self.sends for item in call.items})
        self.delivered = sum(len(call.items) for call in self.receives)
        self._acknowledged_at = sorted(call.ended for call in self.sends)

    @property
    def verdict(self) -> str:
        count = len(self.violations)
        if not count:
            return "PASS: no violation"
        return "FAIL: 1 violation" if count == 1 else f"FAIL: {count:,} violations"

    def by_kind(self) -> dict[Kind, list[Violation]]:
        found = {kind: [each for each in self.violations if each.kind is kind] for kind in Kind}
        return {kind: violations for kind, violations in found.items() if violations}

    def gap_s(self, fault: Fault) -> float:
        """The longest time without an acknowledged send that the fault overlaps."""
        times = self._acknowledged_at
        first, last = bisect_left(times, fault.began), bisect_right(times, fault.ended)
        around = [fault.began, *times[first : last + 1]]
        if last == len(times):  # no send was acknowledged after it
            around.append(self.seconds)
        return max((later - earlier for earlier, later in pairwise(around)), default=0)

    def _figures(self) -> list[str]:
        lines = []
        runs = [each for each in self.events if isinstance(each, ErrandRun)]
        if counts := Counter(run.name for run in runs if run.outcome == "ok"):
            listed = ", ".join(f"{name} {count:,}" for name, count in sorted(counts.items()))
            lines.append(f"Errands done: {listed}.")
        for node, samples in usage_by_node(self.events).items():
            trends = ", ".join(_trend(samples, measure) for measure in MEASURES)
            lines.append(f"{node} from {samples[0].at:,.0f} s on: {trends}.")
        return lines

    def text(self) -> str:
        lines = self._figures()
        for kind, violations in self.by_kind().items():
            lines.append(f"{kind} ({len(violations):,}):")
            lines += [f"  {each.subject}: {each.detail}" for each in violations[:EXAMPLES_MAX]]
        lines.append(
            f"{self.verdict}. {self.sent:,} messages acknowledged and {self.delivered:,} "
            f"deliveries, in {self.seconds:,.0f} s with {len(self.faults):,} faults."
        )
        return "\n".join(map(escaped, lines))


def _trend(samples: list[Usage], measure: Measure) -> str:
    first, _, last = floors(samples, measure)
    return f"{measure.name} {first:.1f} to {last:.1f} {measure.unit}"
