"""Keeps a client's rate the same, however fast its calls are answered."""

import asyncio
from random import Random

CATCH_UP_S_MAX = 1.0  # more would follow each outage with a flood


class Pace:
    """A node keeps an id for each recent call, so a rising rate would look like a leak."""

    def __init__(self, random: Random, mean_s: float) -> None:
        self._random, self._mean_s = random, mean_s
        self._loop = asyncio.get_running_loop()
        self._due = self._loop.time()

    async def wait(self) -> None:
        now = self._loop.time()
        self._due = max(self._due, now - CATCH_UP_S_MAX) + self._random.uniform(0, 2 * self._mean_s)
        await asyncio.sleep(max(self._due - now, 0))
