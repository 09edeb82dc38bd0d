"""Reads the whole checkpoint over and over, slowly, so that damage is found while the other
copies are still sound."""

import time
from collections.abc import Callable

from quorumq.cluster.raft.replica import Replica

STEP_BYTES = 1 << 20
STEP_S = 0.5
REST_S = 60.0  # between passes


class Scrub:
    def __init__(self, verify_next: Callable[[int], bool]) -> None:
        self.passes = 0
        self._verify_next = verify_next
        self._replica: Replica | None = None
        self._due_at = 0.0

    def step(self, replica: Replica) -> None:
        def done(was_last: bool) -> None:
            if was_last:
                self.passes += 1
            self._due_at = time.monotonic() + (REST_S if was_last else STEP_S)

        if replica is not self._replica:
            self._replica, self._due_at = replica, time.monotonic() + STEP_S
        is_free = replica.is_whole and not replica.catching_up.holds_machine
        if is_free and time.monotonic() >= self._due_at:
            self._due_at = float("inf")
            replica.in_background(lambda: self._verify_next(STEP_BYTES), done)
