"""How many workers there should be. Reads no clock and does no I/O."""

import math
from dataclasses import dataclass, field


@dataclass
class Scaler:
    minimum: int
    maximum: int
    target_wait_s: float
    idle_s: float
    _last_needed: dict[int, float] = field(default_factory=dict, init=False)

    def size(self, now: float, backlog: int, busy: int, seconds_per_message: float) -> int:
        """The most that was needed in the last `idle_s`: quick to grow, and slow to shrink."""
        self._last_needed[self._needed(backlog, busy, seconds_per_message)] = now
        return max(size for size, at in self._last_needed.items() if now - at <= self.idle_s)

    def _needed(self, backlog: int, busy: int, seconds_per_message: float) -> int:
        to_meet_target = max(1, math.ceil(backlog * seconds_per_message / self.target_wait_s))
        # The pool grows only while its workers get messages, as a FIFO backlog may be one group.
        useful = min(busy + backlog, 2 * busy + 1)
        return min(max(self.minimum, busy, min(to_meet_target, useful)), self.maximum)
