"""Connections that do only what TCP does: deliver in order after any delay, or break."""

from collections import deque
from collections.abc import Callable
from random import Random

from quorumq.chaos.simulation.loop import running_loop

REDIAL_S = 0.1
BUFFERED_MESSAGES_MAX = 50


class Direction:
    """The faults on the path from one server to another. They outlast any one connection."""

    def __init__(self) -> None:
        self.blocked_until = self.slow_until = self.delay_s = 0.0


class Pipe:
    """One direction of one connection. Sending `None` closes it."""

    def __init__(
        self,
        direction: Direction,
        random: Random,
        deliver: Callable[[bytes | None], None],
        receiver_frozen_until: Callable[[], float],
    ) -> None:
        self._direction, self._random = direction, random
        self._deliver, self._frozen_until = deliver, receiver_frozen_until
        self._loop = running_loop()
        self._queue: deque[tuple[float, bytes | None]] = deque()

    @property
    def has_room(self) -> bool:
        return len(self._queue) < BUFFERED_MESSAGES_MAX

    def send(self, message: bytes | None) -> None:
        direction, now = self._direction, self._loop.time_in_step()
        due = now + self._random.uniform(0.0002, 0.003)
        if now < direction.slow_until:
            due += direction.delay_s * self._random.random()
        self._queue.append((due, message))
        if len(self._queue) == 1:
            self._loop.run_at(due, self._arrive)

    def lose_tail(self) -> None:
        """What a dying process had written may or may not have left its server."""
        for _ in range(self._random.randint(0, len(self._queue))):
            self._queue.pop()

    def _arrive(self) -> None:
        while self._queue:
            due, message = self._queue[0]
            due = max(due, self._direction.blocked_until, self._frozen_until())
            if due > self._loop.time() + 1e-9:
                self._loop.run_at(due, self._arrive)
                return
            self._queue.popleft()
            self._deliver(message)
