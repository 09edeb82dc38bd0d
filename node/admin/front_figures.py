"""What a node's fronts have done, for its status and metrics."""

from bisect import bisect_left
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

import msgspec

from quorumq.node.front.http.shared_counts import SharedCounts
from quorumq.node.keys.usage import KeyUsage

BOUNDS_S = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 25)


class Histogram(msgspec.Struct, array_like=True):
    """Prometheus's own takes a lock and three times as long, on every request."""

    counts: list[int] = msgspec.field(default_factory=lambda: [0] * (len(BOUNDS_S) + 1))
    sum: float = 0.0

    def observe(self, seconds: float) -> None:
        self.counts[bisect_left(BOUNDS_S, seconds)] += 1
        self.sum += seconds


class RequestCounts(msgspec.Struct, array_like=True):
    times: dict[str, Histogram] = {}  # by action
    errors: dict[tuple[str, str], int] = {}  # by action and code
    key_usage: KeyUsage = msgspec.field(default_factory=KeyUsage)

    def observe(self, action: str, error_code: str, seconds: float) -> None:
        self._times_of(action).observe(seconds)
        if error_code:
            self.errors[action, error_code] = self.errors.get((action, error_code), 0) + 1

    def add(self, other: "RequestCounts") -> None:
        for action, more in other.times.items():
            times = self._times_of(action)
            times.counts = [a + b for a, b in zip(times.counts, more.counts, strict=True)]
            times.sum += more.sum
        for labels, count in other.errors.items():
            self.errors[labels] = self.errors.get(labels, 0) + count
        self.key_usage.add(other.key_usage)

    def clear(self) -> None:
        self.times, self.errors = {}, {}
        self.key_usage.used.clear()
        self.key_usage.traffic.clear()
        self.key_usage.clear_refused()

    def _times_of(self, action: str) -> Histogram:
        return self.times.get(action) or self.times.setdefault(action, Histogram())


@dataclass
class FrontFigures:
    """With the front in the core's process, it has only `requests`, which are always current."""

    requests: RequestCounts = field(default_factory=RequestCounts)
    serving: dict[int, SharedCounts] = field(default_factory=dict)  # by pid
    restarts: int = 0
    refresh: Callable[[], Awaitable[None]] | None = None
