"""An asyncio loop whose clock jumps to the next timer instead of waiting for it.

A run is mostly timers, so it keeps them in a heap of plain tuples rather than in asyncio's own.
"""

import asyncio
from collections import deque
from collections.abc import Callable
from contextvars import Context
from heapq import heappop, heappush
from itertools import count
from typing import Any, cast


class SimulatedLoop(asyncio.BaseEventLoop):
    _ready: deque[asyncio.Handle]

    def __init__(self) -> None:
        super().__init__()
        self.blocked_s = 0.0  # how long the step that is running has waited for its disk
        self._now = 0.0
        self._timers: list[tuple[float, int, Callable[[], object]]] = []
        self._serials = count()

    def time(self) -> float:
        return self._now

    def time_in_step(self) -> float:
        return self._now + self.blocked_s

    def run_at(self, when: float, action: Callable[[], object]) -> None:
        """Like `call_at`, for what is never cancelled."""
        heappush(self._timers, (when, next(self._serials), action))

    def call_at(  # type: ignore[override]
        self,
        when: float,
        callback: Callable[..., object],
        *args: Any,
        context: Context | None = None,
    ) -> asyncio.TimerHandle:
        handle = asyncio.TimerHandle(when, callback, args, self, context)
        self.run_at(when, lambda: self._ready.append(handle))
        return handle

    def _run_once(self) -> None:
        while not self._ready:
            assert self._timers, "nothing is left to wait for"
            when, _, action = heappop(self._timers)
            self._now = max(self._now, when)
            action()
        for _ in range(len(self._ready)):
            if not (handle := self._ready.popleft()).cancelled():
                handle._run()

    def _write_to_self(self) -> None:
        """Ctrl-C would wake the loop with this, but it never sleeps."""


def running_loop() -> SimulatedLoop:
    return cast(SimulatedLoop, asyncio.get_running_loop())
