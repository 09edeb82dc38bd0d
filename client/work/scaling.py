"""How many workers there should be. Reads no clock and does no I/O."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from quorumq.client.controls import PAUSED_AT, Controls
from quorumq.client.messages import Counts


class Obtainable(NamedTuple):
    """How many of a queue's messages its controls let consumers have."""

    backlog: int  # within the target wait
    at_once: int  # beside those that are in flight


@dataclass
class Scaler:
    minimum: int
    maximum: int
    target_wait_s: float
    idle_s: float
    _last_needed: dict[int, float] = field(default_factory=dict, init=False)

    def obtainable(self, attributes: Mapping[str, str]) -> Obtainable:
        if PAUSED_AT in attributes:
            return Obtainable(0, 0)
        counts, controls = Counts.of(attributes), Controls.of(attributes)
        backlog = counts.visible
        if controls.receives_per_s:
            backlog = min(backlog, math.ceil(float(controls.receives_per_s) * self.target_wait_s))
        if not controls.in_flight_max:
            return Obtainable(backlog, backlog)
        return Obtainable(backlog, min(backlog, max(controls.in_flight_max - counts.in_flight, 0)))

    def size(self, now: float, work: Obtainable, busy: int, seconds_per_message: float) -> int:
        """The most that was needed in the last `idle_s`: quick to grow, and slow to shrink."""
        self._last_needed[self._needed(work, busy, seconds_per_message)] = now
        return max(size for size, at in self._last_needed.items() if now - at <= self.idle_s)

    def _needed(self, work: Obtainable, busy: int, seconds_per_message: float) -> int:
        to_meet_target = max(1, math.ceil(work.backlog * seconds_per_message / self.target_wait_s))
        # The pool grows only while its workers get messages, as a FIFO backlog may be one group.
        useful = min(busy + work.at_once, 2 * busy + 1)
        return min(max(self.minimum, busy, min(to_meet_target, useful)), self.maximum)
