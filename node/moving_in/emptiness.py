"""What can be said of a queue at the source, whose counters lag and whose answers may be empty
while it has messages. A message is *old* if it was sent before the run began, and otherwise *new*.
"""

import time

from quorumq.client.messages import Counts

HIDDEN_S = 15  # also how long a second run waits for the messages that the first had taken
_ANSWERS_TO_CATCH_UP = 3
_COUNTS_PER_LAG = 6


class Emptiness:
    def __init__(self, counts: Counts, counter_lag_s: float) -> None:
        self.counts, self._lag_s = counts, counter_lag_s
        self.last_new_at: float | None = None
        self._answers_without_old = 0
        self._moved_at = time.monotonic()
        self._counted_at: float | None = None
        self._zero_since: float | None = None
        self._has_leftovers = False
        self.is_paced = False  # the source has a rate or a cap, by which it holds messages back

    @property
    def has_caught_up(self) -> bool:
        """Have the old messages stopped coming? There are only so many, whatever the traffic."""
        return self._answers_without_old >= _ANSWERS_TO_CATCH_UP

    @property
    def is_empty(self) -> bool:
        """Nothing has come, and its counters have read zero for as long as they can lag."""
        if self._zero_since is None or self._counted_at is None:
            return False
        return self.has_caught_up and self._counted_at - self._zero_since >= self._lag_s

    @property
    def is_settled(self) -> bool:
        """It is empty, or what it holds is delayed, refused or with a consumer."""
        return self.is_empty or (self.has_caught_up and self._has_leftovers)

    def is_count_due(self) -> bool:
        interval_s = max(self._lag_s / _COUNTS_PER_LAG, 1)
        return self._counted_at is None or time.monotonic() - self._counted_at >= interval_s

    @property
    def _may_hold_back(self) -> bool:
        return self.is_paced and self.counts.visible > 0

    def note_answer(self, old: int, new: int) -> None:
        if self._may_hold_back and not (old or new):
            return
        self._answers_without_old = 0 if old else self._answers_without_old + 1
        if old or new:
            self._moved_at, self._zero_since, self._has_leftovers = time.monotonic(), None, False
        if new:
            self.last_new_at = self._moved_at

    def note_counts(self, counts: Counts, asked_at: float) -> None:
        self.counts, self._counted_at = counts, asked_at
        if any(counts):
            self._zero_since = None
            may_come = counts.visible or counts.in_flight
            patience_s = max(self._lag_s, HIDDEN_S + 1) if may_come else self._lag_s
            if not self._may_hold_back:
                self._has_leftovers |= asked_at - self._moved_at >= patience_s
        elif self._zero_since is None:
            self._zero_since = asked_at
