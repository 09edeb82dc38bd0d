"""Says when the leader has gathered enough calls for its next entry.

An entry costs each node as much CPU time as about ten calls do. Left to themselves, busy clients
split into several groups, each with small entries of its own. But a client that has just been
answered soon calls again, so under load the leader waits a moment for most of them. With few
clients it never waits.
"""

from collections import deque

from quorumq.cluster.machine import NEVER

BUSY_FROM_CALLS = 16
ENOUGH_CALLS = 200  # beyond this, the entry's own cost no longer shows
SHARE_WANTED = 0.65
SHARE_WANTED_IF_TWO_IN_FLIGHT = 0.4
WAIT_S_PER_CALL = 0.00015  # about what it takes to answer a call and read the next
WAIT_S_MAX = 0.012


class Gathering:
    def __init__(self) -> None:
        self._in_flight: deque[int] = deque(maxlen=2)  # the calls in each entry
        self._active = 0  # the calls under way when the last entry was applied
        self._until = NEVER

    def proposed(self, calls: int) -> None:
        self._in_flight.append(calls)

    def applied(self, still_in_flight: int, waiting: int, now: float) -> None:
        self._active = sum(self._in_flight) + waiting
        while len(self._in_flight) > still_in_flight:
            self._in_flight.popleft()
        self._until = now + min(self._active * WAIT_S_PER_CALL, WAIT_S_MAX)

    def wait_until(self, waiting: int, two_in_flight: bool) -> float:
        share = SHARE_WANTED_IF_TWO_IN_FLIGHT if two_in_flight else SHARE_WANTED
        has_enough = waiting >= min(self._active * share, ENOUGH_CALLS)
        return NEVER if has_enough or self._active < BUSY_FROM_CALLS else self._until
