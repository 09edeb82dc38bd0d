"""Hands out the messages of several queues, each time from the first queue that has one.

- A taker passes over a queue only while that is known to be empty: a poll has just said so, or a
  long poll has been open ever since. Otherwise it asks, with a poll that does not wait.
- When all are empty, each has a long poll open, so a message in any of them wakes a taker.
- A message that was fetched and then passed over is given back, so that other pools can have it.
"""

import asyncio
import contextlib
import math
import time
from collections.abc import Sequence
from typing import Any, Self

from quorumq.client.dispatcher import POLL_WAIT_S, Dispatcher
from quorumq.client.leases import MessageSource
from quorumq.client.messages import Message

EMPTY_FOR_S = 0.1  # how long an empty answer is believed
PASSED_OVER_S = 1.0  # longer than the work that is fetched ahead


class _Ranked(Dispatcher):
    """The consumer of one of the queues. It sets `changed` whenever a taker should look again."""

    def __init__(
        self, queue: MessageSource, visibility_s: int | None, changed: asyncio.Event
    ) -> None:
        super().__init__(queue, visibility_s=visibility_s)
        self._changed = changed
        self._empty_until = -math.inf
        self._deleting: set[str] = set()  # the ids of messages
        self._passed_over = False  # whether messages have been ready, untaken, since the last look

    @property
    def stopped(self) -> bool:
        return self._stopped

    @property
    def has_ready(self) -> bool:
        return not self._ready.empty()

    @property
    def is_empty(self) -> bool:
        return not self.has_ready and time.monotonic() < self._empty_until

    def take_ready(self) -> Message | None:
        self._passed_over = False
        message = self._start(lease) if (lease := self._ready.get_nowait()) else None
        self._replenish()
        return message

    def add_takers(self, count: int) -> None:
        self._takers += count
        if count > 0:
            self._replenish()

    def stop(self) -> None:
        super().stop()
        self._wake()

    def succeed(self, message: Message) -> None:
        super().succeed(message)
        self._deleting.add(message.id)

    async def wait_for_group(self, message: Message) -> None:
        """Until its delete is acknowledged, a FIFO message makes the rest of its group unseen."""
        began = time.monotonic()
        while message.id in self._deleting and not self._stopped:
            await self._changed.wait()
        # A poll that is open would bring the group's next message about as fast as the delete went.
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(min(2 * (time.monotonic() - began), EMPTY_FOR_S)):
                while self._polls and not self.has_ready:
                    await self._changed.wait()
        if not self._polls:
            self._empty_until = -math.inf

    def give_back_if_passed_over(self) -> None:
        while self._passed_over and self.has_ready and not self._stopped:
            if lease := self._ready.get_nowait():
                self._release(lease, 0)
                self._abandon_group(lease.message)
        self._passed_over = self.has_ready

    async def _delete(self, message: Message) -> None:
        try:
            await super()._delete(message)
        finally:
            self._deleting.discard(message.id)
            self._wake()

    def _poll_wait_s(self) -> int:
        if time.monotonic() >= self._empty_until:
            return 0
        self._empty_until = math.inf  # until this poll is answered
        return POLL_WAIT_S

    def _note_answer(self, count: int, messages: list[Message]) -> None:
        super()._note_answer(count, messages)
        self._empty_until = -math.inf if messages else time.monotonic() + EMPTY_FOR_S
        self._wake()

    def _wake(self) -> None:
        self._changed.set()
        self._changed.clear()


class Priorities:
    """What a pool needs of a `Dispatcher`, over queues in falling order of priority."""

    def __init__(self, queues: Sequence[MessageSource], visibility_s: int | None) -> None:
        self.seconds_per_message: float | None = None  # in the queue that was last worked on
        self._changed = asyncio.Event()
        self._ranked = {each.name: _Ranked(each, visibility_s, self._changed) for each in queues}
        self._outranking_fifo = {each.name for each in queues[:-1] if each.fifo}
        self._just_done: list[Message] = []  # of those queues, each for its worker's next `take`

    async def __aenter__(self) -> Self:
        async with contextlib.AsyncExitStack() as stack:
            for each in self._ranked.values():
                await stack.enter_async_context(each)
            stack.callback(asyncio.create_task(self._give_back_passed_over()).cancel)
            stack.callback(self.stop)  # so that all their polls end side by side
            self._exits = stack.pop_all()
        return self

    async def __aexit__(self, *exception: Any) -> None:
        await self._exits.__aexit__(*exception)

    @property
    def waiting(self) -> int:
        return sum(each.waiting for each in self._ranked.values())

    async def take(self) -> Message | None:
        if self._just_done:
            done = self._just_done.pop()
            await self._ranked[done.queue].wait_for_group(done)
        ranked = list(self._ranked.values())
        while not any(each.stopped for each in ranked):
            first = next((each for each in ranked if not each.is_empty), None)
            if not (first and first.has_ready):
                await self._poll([first] if first else ranked)
            elif message := first.take_ready():
                return message
        return None

    def succeed(self, message: Message) -> None:
        (source := self._ranked[message.queue]).succeed(message)
        self.seconds_per_message = source.seconds_per_message
        if message.queue in self._outranking_fifo:
            self._just_done.append(message)

    def fail(self, message: Message) -> None:
        (source := self._ranked[message.queue]).fail(message)
        self.seconds_per_message = source.seconds_per_message

    def give_back(self, message: Message) -> None:
        self._ranked[message.queue].give_back(message)

    def stop(self) -> None:
        for each in self._ranked.values():
            each.stop()

    async def _poll(self, sources: Sequence[_Ranked]) -> None:
        """Have these ask for a message, and wait for news of any queue."""
        for each in sources:
            each.add_takers(1)
        try:
            await self._changed.wait()
        finally:
            for each in sources:
                each.add_takers(-1)

    async def _give_back_passed_over(self) -> None:
        while True:
            await asyncio.sleep(PASSED_OVER_S)
            for each in self._ranked.values():
                each.give_back_if_passed_over()
