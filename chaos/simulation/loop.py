"""An asyncio loop whose clock jumps to the next timer instead of waiting for it."""

import asyncio
import selectors
from typing import Any, cast


class _Clock(selectors.SelectSelector):
    now = 0.0

    def select(self, timeout: float | None = None) -> list[Any]:
        assert timeout is not None, "nothing is left to wait for"
        self.now += timeout
        return []


class SimulatedLoop(asyncio.SelectorEventLoop):
    def __init__(self) -> None:
        self.blocked_s = 0.0  # how long the step that is running has waited for its disk
        self._clock = _Clock()
        super().__init__(self._clock)

    def time(self) -> float:
        return self._clock.now

    def time_in_step(self) -> float:
        return self._clock.now + self.blocked_s


def running_loop() -> SimulatedLoop:
    return cast(SimulatedLoop, asyncio.get_running_loop())
