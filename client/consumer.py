"""The two ways to consume a queue: a loop over its messages, or handlers that run side by side."""

import asyncio
import inspect
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Self, TypedDict

from quorumq.client.dispatcher import Dispatcher
from quorumq.client.leases import logger
from quorumq.client.messages import Handler, Message


class ConsumerOptions(TypedDict, total=False):
    visibility_s: int | None
    prefetch: int | None
    back_off: Callable[[int], float]
    until_empty: bool


def _call(handler: Handler, message: Message) -> object:
    try:
        return handler(message)
    except StopIteration as error:  # a future cannot hold this exception, and would never finish
        raise RuntimeError("The handler raised StopIteration.") from error


class Consumer(Dispatcher):
    _current: Message | None = None  # the message that the body of the loop is working on

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.stop()
        if self._current and kind is None:
            self.succeed(self._current)
        elif self._current and kind and issubclass(kind, Exception):
            self.fail(self._current)
        await super().__aexit__(kind)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Message:
        """Asking for the next message says that the last one succeeded."""
        finished, self._current = self._current, None
        if finished:
            self.succeed(finished)
        self._current = await self.take()
        if self._current is None:
            raise StopAsyncIteration
        return self._current

    def give_back_unless_seen(self, last_seen: Message | None) -> None:
        """On another thread, Ctrl-C can end a loop after `__anext__` and before the loop's body."""
        if self._current and self._current is not last_seen:
            self.give_back(self._current)

    async def run(self, handler: Handler, concurrency: int = 1) -> None:
        """Call `handler` with each message until stopped: on threads, unless it is async."""
        if concurrency < 1:
            raise ValueError(f"concurrency is {concurrency}, but must be at least 1.")
        loop, threads = asyncio.get_running_loop(), ThreadPoolExecutor(concurrency)
        is_async = inspect.iscoroutinefunction(handler)

        async def serve() -> SystemExit | None:
            while message := await self.take():
                try:
                    if is_async:
                        result = handler(message)
                    else:
                        result = await loop.run_in_executor(threads, _call, handler, message)
                    if inspect.isawaitable(result):
                        await result
                except (Exception, asyncio.CancelledError, BaseExceptionGroup) as error:
                    if isinstance(error, asyncio.CancelledError) and await self._is_shut_down():
                        raise
                    logger.exception("Message %s failed, and will be tried again.", message.id)
                    self.fail(message)
                except SystemExit as request:  # raised in this task, it would end the event loop
                    self.fail(message)
                    return request
                else:
                    self.succeed(message)
            return None

        tasks = [asyncio.create_task(serve()) for _ in range(concurrency)]
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:  # the first cancellation lets running handlers finish; a second cancels them
            self.stop()
            try:
                exit_requests = await asyncio.gather(*tasks)
            finally:
                threads.shutdown(wait=False)
        if request := next(filter(None, exit_requests), None):
            raise request

    async def _is_shut_down(self) -> bool:
        """Whether `run` cancelled this handler, which may instead have awaited a cancelled task."""
        await asyncio.sleep(0)  # if every task was cancelled at once, this lets `run` stop first
        task = asyncio.current_task()
        return self._stopped and task is not None and task.cancelling() > 0
