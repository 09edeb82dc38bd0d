"""The consuming loop: what to ask for, whose turn it is, and what becomes of each message.

- A message is held, and kept hidden, from its arrival until it is settled: deleted or released.
- A message that is released before any handler has seen it is given back, which costs no receive.
- In a FIFO group one message is ready or started. The rest wait behind it until its delete is
  acknowledged, and go back to the queue if it does.
"""

import asyncio
import contextlib
import inspect
import math
import time
from collections import deque
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, Self, TypedDict

from quorumq.client.errors import Refused, Unreachable
from quorumq.client.leases import Lease, Leases, logger
from quorumq.client.messages import BATCH_ENTRIES_MAX, VISIBILITY_S_MAX, Message

if TYPE_CHECKING:
    from quorumq.client.queues import Queue

VISIBILITY_S_MIN = 10  # enough to notice a silent leader and find the next
BACK_OFF_S_MAX = 300
POLLS_MAX = 16
# A poll that is cut off can lose an answer that is on its way, and with it a receive of each
# message. Polls are therefore short enough for a consumer that stops to wait them out.
POLL_WAIT_S = 1
IDLE_POLL_PATIENCE_S = 5  # after a stop: time to leave a silent node, but not to sit out an outage
PREFETCH_S = 0.5  # how much work is fetched ahead
PREFETCH_MAX = 20  # for each taker

_STALE_RECEIPT = ("ReceiptHandleIsInvalid", "InvalidParameterValue", "MessageNotInflight")


class ConsumerOptions(TypedDict, total=False):
    visibility_s: int | None
    prefetch: int | None
    back_off: Callable[[int], float]
    until_empty: bool


def doubling(receive_count: int) -> float:
    return min(2.0 ** min(receive_count - 1, 20), BACK_OFF_S_MAX)


def _call(handler: Callable[[Message], object], message: Message) -> object:
    try:
        return handler(message)
    except StopIteration as error:  # a future refuses to hold it, and would never be done
        raise RuntimeError("The handler raised StopIteration.") from error


class Consumer:
    def __init__(
        self,
        queue: "Queue",
        *,
        visibility_s: int | None = None,
        prefetch: int | None = None,
        back_off: Callable[[int], float] = doubling,
        until_empty: bool = False,
    ) -> None:
        if visibility_s is not None and not 1 <= visibility_s <= VISIBILITY_S_MAX:
            raise ValueError(f"visibility_s is {visibility_s}, not 1 to {VISIBILITY_S_MAX}.")
        if prefetch is not None and prefetch < 0:
            raise ValueError(f"prefetch is {prefetch}, which is negative.")
        self.seconds_per_message: float | None = None
        self._queue, self._visibility_s, self._prefetch = queue, visibility_s, prefetch
        self._back_off, self._until_empty = back_off, until_empty
        self._leases = Leases(queue, visibility_s or VISIBILITY_S_MIN)
        self._ready: asyncio.Queue[Lease | None] = asyncio.Queue()  # None: there will be no more
        self._behind: dict[str, deque[Lease]] = {}
        self._takers = self._started = self._asked = self._polls = self._deleting = 0
        self._poll_size = BATCH_ENTRIES_MAX
        self._plenty = self._dry = self._exhausted = self._stopped = False
        self._tasks: set[asyncio.Task[None]] = set()
        self._idle_poll: asyncio.Task[None] | None = None
        self._current: Message | None = None
        self._error: BaseException | None = None

    async def __aenter__(self) -> Self:
        try:
            attributes = await self._queue.attributes()
        except Refused as error:
            if "AccessDenied" not in error.code:
                raise
            attributes = {"VisibilityTimeout": "30", "RedrivePolicy": "unknown"}
        if self._visibility_s is None:
            self._leases.visibility_s = max(int(attributes["VisibilityTimeout"]), VISIBILITY_S_MIN)
        if self._queue.fifo and attributes.get("RedrivePolicy"):
            # Messages received with a poison one would follow it to the dead letters, untried.
            self._poll_size = 1
        self._keeper = asyncio.create_task(self._leases.keep())
        self._keeper.add_done_callback(self._finished)
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.stop()
        if self._current and kind is None:
            self.succeed(self._current)
        elif self._current and kind and issubclass(kind, Exception):
            self.fail(self._current)
        for lease in list(self._leases.held.values()):
            self._release(lease, 0)
        self._keeper.cancel()
        try:
            await asyncio.wait([self._keeper])
            while self._tasks:
                await asyncio.wait(self._tasks)
        finally:
            for task in self._tasks:
                task.cancel()
        if self._error and kind is None:
            raise self._error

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

    @property
    def waiting(self) -> int:
        """Messages that were received and not yet started."""
        return len(self._leases.held) - self._started

    def give_back_unless_seen(self, last_seen: Message | None) -> None:
        """For a loop on another thread, where Ctrl-C can come between `__anext__` and the body."""
        if self._current and self._current is not last_seen:
            self.give_back(self._current)

    async def run(self, handler: Callable[[Message], object], concurrency: int = 1) -> None:
        """Call `handler` with each message until stopped: on threads, unless it is async."""
        if concurrency < 1:
            raise ValueError(f"concurrency is {concurrency}, but must be at least 1.")
        loop, threads = asyncio.get_running_loop(), ThreadPoolExecutor(concurrency)
        is_async = inspect.iscoroutinefunction(handler)

        async def serve() -> SystemExit | None:
            while message := await self.take():
                try:
                    result = (
                        handler(message)
                        if is_async
                        else await loop.run_in_executor(threads, _call, handler, message)
                    )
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

        servers = [asyncio.create_task(serve()) for _ in range(concurrency)]
        try:
            await asyncio.wait(servers, return_when=asyncio.FIRST_COMPLETED)
        finally:  # the first cancellation lets running handlers finish; a second cancels them
            self.stop()
            try:
                exit_requests = await asyncio.gather(*servers)
            finally:
                threads.shutdown(wait=False)
        if request := next(filter(None, exit_requests), None):
            raise request

    async def take(self) -> Message | None:
        """The next message, to be passed to `succeed` or `fail`. None once stopped."""
        while not self._stopped:
            self._takers += 1
            try:
                self._replenish()
                lease = await self._ready.get()
            finally:
                self._takers -= 1
            if lease is None or self._stopped:
                break
            if (now := time.monotonic()) < lease.expires_at:
                lease.started_at = now
                self._started += 1
                return lease.message
            del self._leases.held[lease.message.id]  # another consumer may have it by now
            self._abandon_group(lease.message)
        self._ready.put_nowait(None)  # for the next taker
        return None

    def succeed(self, message: Message) -> None:
        """Delete it. Leaving the consumer waits for that."""
        if self._finish(message):
            del self._leases.held[message.id]
            self._deleting += 1
            self._spawn(self._delete(message))

    def fail(self, message: Message) -> None:
        """Release it, to come back after its back-off."""
        if lease := self._finish(message):
            self._abandon_group(message)
            delay_s = math.ceil(self._back_off(message.receive_count))
            self._release(lease, max(0, min(delay_s, VISIBILITY_S_MAX)))

    def give_back(self, message: Message) -> None:
        """Release it at once and at no cost, because it never reached its handler."""
        if lease := self._finish(message):
            lease.started_at = None
            self._abandon_group(message)
            self._release(lease, 0)

    def stop(self) -> None:
        """Start no more messages, and give back those that wait."""
        if self._stopped:
            return
        self._stopped = True
        if poll := self._idle_poll:
            poll.get_loop().call_later(IDLE_POLL_PATIENCE_S, poll.cancel)
        self._behind.clear()
        for lease in list(self._leases.held.values()):
            if lease.started_at is None:
                self._release(lease, 0)
        self._ready.put_nowait(None)

    async def _is_shut_down(self) -> bool:
        """Is a handler's CancelledError ours, and not that of something which it awaited?"""
        await asyncio.sleep(0)  # if every task was cancelled at once, this lets `run` stop first
        task = asyncio.current_task()
        return self._stopped and task is not None and task.cancelling() > 0

    def _finish(self, message: Message) -> Lease | None:
        lease = self._leases.held.get(message.id)
        if lease is None or lease.message is not message or lease.started_at is None:
            return None
        seconds = time.monotonic() - lease.started_at
        self.seconds_per_message = 0.8 * (self.seconds_per_message or seconds) + 0.2 * seconds
        self._started -= 1
        return lease

    def _replenish(self) -> None:
        """Ask for what the takers need now, and for what they will need shortly."""
        if self._exhausted and not (self.waiting or self._polls):
            self.stop()
        ahead = self._prefetch
        if ahead is None:
            each = PREFETCH_S / max(self.seconds_per_message or math.inf, 1e-6)
            ahead = int(min(each, PREFETCH_MAX) * (self._takers + self._started))
        while not (self._stopped or self._exhausted):
            ready = self._ready.qsize()
            wanted = self._takers + max(0, ahead - (self.waiting - ready)) - ready - self._asked
            worthwhile = self._poll_size if ready + self._asked > self._takers else 1
            if wanted < worthwhile or self._polls >= (POLLS_MAX if self._plenty else 1):
                return
            count = min(wanted, self._poll_size)
            self._asked += count
            self._polls += 1
            idle = not (self._leases.held or self._deleting)
            # A FIFO queue also looks empty while we hold the head of each group.
            if self._until_empty and (idle or not self._queue.fifo):
                self._spawn(self._poll(count, 0))  # a long poll is empty in an outage too
            else:
                poll = self._spawn(self._poll(count, POLL_WAIT_S))
                self._idle_poll = poll if idle and self._dry else None

    async def _poll(self, count: int, wait_s: int) -> None:
        asked_at, messages = time.monotonic(), []
        try:
            messages = await self._queue.receive(
                count, wait_s=wait_s, visibility_s=self._leases.visibility_s
            )
        except (Refused, Unreachable) as error:
            if self._until_empty or (isinstance(error, Refused) and "OverLimit" not in error.code):
                raise
            logger.warning("Receiving from %s failed, and goes on: %s", self._queue.name, error)
            await asyncio.sleep(1)
        self._asked -= count
        self._polls -= 1
        self._plenty, self._dry = len(messages) == count, not messages
        if not (messages or wait_s):
            self._exhausted = True
        for message in messages:
            if lease := self._leases.add(message, asked_at):
                self._admit(lease)
        self._replenish()

    def _admit(self, lease: Lease) -> None:
        group = self._group(lease.message)
        if self._stopped:
            self._release(lease, 0)
        elif group in self._behind:
            self._behind[group].append(lease)
        else:
            if group:
                self._behind[group] = deque()
            self._ready.put_nowait(lease)

    async def _delete(self, message: Message) -> None:
        try:
            await self._queue.delete(message)
        except (Refused, Unreachable) as error:
            self._abandon_group(message)
            lasting = isinstance(error, Refused) and not error.code.endswith(_STALE_RECEIPT)
            if lasting or self._until_empty:
                raise
            logger.warning("Message %s was not deleted, and may come again: %s", message.id, error)
        else:
            if behind := self._behind.get(group := self._group(message)):
                self._ready.put_nowait(behind.popleft())
            else:
                self._behind.pop(group, None)
        finally:
            self._deleting -= 1
        if self._queue.fifo:
            self._replenish()

    def _group(self, message: Message) -> str:
        return (message.group_id or "") if self._queue.fifo else ""

    def _abandon_group(self, message: Message) -> None:
        for lease in self._behind.pop(self._group(message), ()):
            self._release(lease, 0)

    def _release(self, lease: Lease, delay_s: int) -> None:
        async def release() -> None:
            with contextlib.suppress(Refused, Unreachable):  # it comes back when its lease ends
                if lease.started_at is None:
                    await self._queue.give_back(lease.message)
                else:
                    await self._queue.change_visibility(lease.message, delay_s)

        del self._leases.held[lease.message.id]
        self._spawn(release())

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._finished)
        return task

    def _finished(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self._error = self._error or error
            self.stop()
