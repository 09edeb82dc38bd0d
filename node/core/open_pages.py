"""The pages that one front is reading. Each is made only as fast as it is read."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Coroutine
from contextlib import aclosing
from typing import Any

from quorumq.node.seam import Failed, PagePart, ReadPage

MakePage = Callable[[ReadPage], AsyncGenerator[PagePart, None]]
_Parts = asyncio.Queue[PagePart | Failed]


class OpenPages:
    def __init__(self, make: MakePage) -> None:
        self._make = make
        self._open: dict[int, tuple[_Parts, asyncio.Task[None]]] = {}

    def next_part(self, ask: ReadPage) -> Coroutine[Any, Any, PagePart | Failed]:
        if ask.number not in self._open:
            parts: _Parts = asyncio.Queue(1)
            self._open[ask.number] = parts, asyncio.create_task(self._fill(parts, ask))
        return self._open[ask.number][0].get()

    def close(self, number: int) -> None:
        if page := self._open.pop(number, None):
            page[1].cancel()

    def close_all(self) -> None:
        for number in list(self._open):
            self.close(number)

    async def _fill(self, parts: _Parts, ask: ReadPage) -> None:
        try:
            async with aclosing(self._make(ask)) as made:
                async for part in made:
                    await parts.put(part)
        except Exception as fault:
            await parts.put(Failed.from_fault(fault))
