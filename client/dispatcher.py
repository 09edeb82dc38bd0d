"""The core of a consumer: what to ask for, whose turn it is, and what becomes of each message.

- A message is held, and kept hidden, from its arrival until it is deleted or released.
- A message that is released before any handler has seen it is given back, which costs no receive.
- In a FIFO group one message is ready or started. The rest wait behind it until its delete is
  acknowledged, and go back to the queue if it does.
"""

import asyncio
import contextlib
import math
import time
from collections import deque
from collections.abc import Callable, Coroutine
from enum import Enum, auto
from typing import Any, Self

from quorumq.client.controls import PAUSED, Controls
from quorumq.client.errors import Refused, Unreachable
from quorumq.client.leases import Lease, Leases, MessageSource, logger
from quorumq.client.messages import BATCH_ENTRIES_MAX, VISIBILITY_S_MAX, Message

VISIBILITY_S_MIN = 10  # enough to notice a silent leader and find the next
BACK_OFF_S_MAX = 300
POLLS_MAX = 16
# A poll that is cut off can lose an answer that is on its way, and with it a receive of each
# message. Polls are therefore short enough for a consumer that stops to wait them out.
POLL_WAIT_S = 1
# A stop waits this long for an idle poll: enough to leave a silent node, not to outlast an outage.
IDLE_POLL_PATIENCE_S = 5
PREFETCH_S = 0.5  # this much work is fetched ahead
PREFETCH_MAX = 20  # messages fetched ahead for each caller of `take`
PREFETCH_SHARE_OF_CAP = 0.1  # of MaximumMessagesInFlight, which other consumers need too

_STALE_RECEIPT = ("ReceiptHandleIsInvalid", "InvalidParameterValue", "MessageNotInflight")


class _State(Enum):
    RECEIVING = auto()
    DRAINING = auto()  # `until_empty` found the queue empty; what is held is still handed out
    STOPPED = auto()  # no message is handed out, and those that still arrive are given back


class _LastPoll(Enum):
    EMPTY = auto()
    PARTIAL = auto()
    FULL = auto()  # the queue probably has more, so several polls may run at once


def doubling(receive_count: int) -> float:
    return min(2.0 ** min(receive_count - 1, 20), BACK_OFF_S_MAX)


class Dispatcher:
    def __init__(
        self,
        queue: MessageSource,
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
        self._state, self._last_poll = _State.RECEIVING, _LastPoll.PARTIAL
        self._leases = Leases(queue, visibility_s or VISIBILITY_S_MIN)
        self._ready: asyncio.Queue[Lease | None] = asyncio.Queue()  # None: there will be no more
        self._behind: dict[str, deque[Lease]] = {}  # by FIFO group
        self._takers = 0  # calls of `take` that are waiting
        self._deletes = 0  # that are not acknowledged yet
        self._polls: list[int] = []  # how many messages each poll under way has asked for
        self._poll_size = BATCH_ENTRIES_MAX
        self._ahead_max = math.inf  # unless `prefetch` is given
        self._held_back_by = ""  # what the last poll of `until_empty` was told
        self._asks_if_empty = True  # otherwise it first waits for what is held back
        self._idle_poll: asyncio.Task[None] | None = None  # a poll that is expected to be empty
        self._tasks: set[asyncio.Task[None]] = set()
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
        if cap := Controls.of(attributes).in_flight_max:
            self._ahead_max = cap * PREFETCH_SHARE_OF_CAP
        self._renewals = self._spawn(self._leases.keep())
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.stop()
        for lease in list(self._leases.held.values()):
            self._release(lease, 0)
        self._renewals.cancel()
        try:
            while self._tasks:
                await asyncio.wait(self._tasks)
        finally:
            for task in self._tasks:
                task.cancel()
        if self._error and kind is None:
            raise self._error

    @property
    def waiting(self) -> int:
        """Messages that were received and not yet started."""
        return len(self._leases.held) - len(self._leases.started)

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
            if message := self._start(lease):
                return message
        self._ready.put_nowait(None)  # so that the next taker ends too
        return None

    def succeed(self, message: Message) -> None:
        """Delete it in the background. Leaving the consumer waits for the delete."""
        if self._finish(message):
            del self._leases.held[message.id]
            self._deletes += 1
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
        self._state = _State.STOPPED
        if poll := self._idle_poll:
            poll.get_loop().call_later(IDLE_POLL_PATIENCE_S, poll.cancel)
        self._behind.clear()
        for lease in list(self._leases.held.values()):
            if lease.started_at is None:
                self._release(lease, 0)
        self._ready.put_nowait(None)

    def _drain(self) -> None:
        """Poll no more. `_replenish` stops the consumer once no message waits."""
        if self._state is _State.RECEIVING:
            self._state = _State.DRAINING

    @property
    def _stopped(self) -> bool:
        return self._state is _State.STOPPED

    def _start(self, lease: Lease) -> Message | None:
        """Begin a handler's turn. None if the lease has run out."""
        if self._leases.start(lease):
            return lease.message
        self._abandon_group(lease.message)
        return None

    def _finish(self, message: Message) -> Lease | None:
        """End a handler's turn, and note how long it took. None if it has ended already."""
        lease = self._leases.held.get(message.id)
        if lease is None or lease.message is not message or lease.started_at is None:
            return None
        seconds = time.monotonic() - lease.started_at
        self.seconds_per_message = 0.8 * (self.seconds_per_message or seconds) + 0.2 * seconds
        self._leases.started.discard(lease)
        return lease

    def _replenish(self) -> None:
        """Ask for what the takers need now, and for what they will need shortly."""
        if self._state is _State.DRAINING and not (self.waiting or self._polls):
            self.stop()
        while self._state is _State.RECEIVING and (count := self._next_poll_size()):
            self._polls.append(count)
            idle = not (self._leases.held or self._deletes)
            # A FIFO queue also looks empty while we hold the head of each group.
            if self._until_empty and self._asks_if_empty and (idle or not self._queue.fifo):
                self._spawn(self._poll(count, 0))  # a long poll is also empty in an outage
            else:
                poll = self._spawn(self._poll(count, self._poll_wait_s()))
                self._idle_poll = poll if idle and self._last_poll is _LastPoll.EMPTY else None

    def _poll_wait_s(self) -> int:
        return POLL_WAIT_S

    def _next_poll_size(self) -> int:
        """How many messages another poll should ask for, or 0 if none should start now."""
        if len(self._polls) >= (POLLS_MAX if self._last_poll is _LastPoll.FULL else 1):
            return 0
        ahead = self._prefetch
        if ahead is None:
            each = PREFETCH_S / max(self.seconds_per_message or math.inf, 1e-6)
            handlers = self._takers + len(self._leases.started)
            ahead = int(min(min(each, PREFETCH_MAX) * handlers, self._ahead_max))
        behind = self.waiting - self._ready.qsize()
        coming = self._ready.qsize() + sum(self._polls)
        wanted = self._takers + max(0, ahead - behind) - coming
        # While every taker is provided for, only a full batch is worth a request.
        worthwhile = self._poll_size if coming > self._takers else 1
        return min(wanted, self._poll_size) if wanted >= worthwhile else 0

    async def _poll(self, count: int, wait_s: int) -> None:
        asked_at, messages = time.monotonic(), []
        try:
            messages = await self._receive(count, wait_s)
        except (Refused, Unreachable) as error:
            if self._until_empty or (isinstance(error, Refused) and "OverLimit" not in error.code):
                raise
            logger.warning("Receiving from %s failed, and goes on: %s", self._queue.name, error)
            await asyncio.sleep(1)
        self._note_answer(count, messages)
        for message in messages:
            if lease := self._leases.add(message, asked_at):
                self._admit(lease)
        self._replenish()

    async def _receive(self, count: int, wait_s: int) -> list[Message]:
        queue, visibility_s = self._queue, self._leases.visibility_s
        if wait_s or not self._until_empty:
            messages = await queue.receive(count, wait_s=wait_s, visibility_s=visibility_s)
            self._asks_if_empty |= not messages
            return messages
        messages, held_back_by = await queue.receive_at_once(count, visibility_s=visibility_s)
        if held_back_by == PAUSED != self._held_back_by:
            logger.warning("%s is paused. Its messages come once it is resumed.", queue.name)
        self._held_back_by, self._asks_if_empty = held_back_by, not held_back_by
        if not (messages or held_back_by):
            self._drain()
        return messages

    def _note_answer(self, count: int, messages: list[Message]) -> None:
        self._polls.remove(count)
        if messages:
            self._last_poll = _LastPoll.FULL if len(messages) == count else _LastPoll.PARTIAL
        else:
            self._last_poll = _LastPoll.EMPTY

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
            self._deletes -= 1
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
        task.add_done_callback(self._task_ended)
        return task

    def _task_ended(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self._error = self._error or error
            self.stop()
