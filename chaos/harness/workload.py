"""Producers and consumers on queues of each kind and on a topic, which record all they see."""

import asyncio
import itertools
import zlib
from collections.abc import Awaitable
from dataclasses import dataclass
from random import Random
from typing import Any, Protocol, TypeVar, get_args

from quorumq.chaos.harness.key_workload import KeyCalls, cycle_keys
from quorumq.chaos.harness.pace import Pace
from quorumq.chaos.judge.history import (
    COPY_MARK,
    SUBSCRIBERS,
    Action,
    Call,
    Event,
    Item,
    Outcome,
    PauseCall,
    QueueRole,
)
from quorumq.client.errors import Refused, Unreachable

VISIBILITY_S = 2
RECEIVE_COUNT_MAX = 2  # of the queue "source", whose dead letters go to "dead"
PACED_PERIOD_S = 0.25  # that is more than the queue "paced" may hand out, so it is often full
PAUSE_S = 2
GROUPS = ("a", "b")
ROLES: tuple[QueueRole, ...] = get_args(QueueRole)

T = TypeVar("T")


@dataclass(frozen=True)
class Received:
    body: str
    message_id: str
    group: str
    receive_count: int
    handle: Any

    def as_item(self, queue: QueueRole) -> Item:
        item = item_for(self.body, self.group, self.message_id, self.receive_count)
        return _in_queue(item, queue)


class Queues(Protocol):
    """Calls retry as an SDK does, and then raise `Refused` or `Unreachable`."""

    async def publish(self, bodies: list[str]) -> None: ...

    async def move_some(self, source: QueueRole, destination: QueueRole) -> None:
        """Peek, and move some of the messages that were seen."""

    async def send(self, queue: QueueRole, bodies: list[str], group: str) -> list[str]:
        """Return the message ids. On the FIFO queue, a body is its own deduplication id."""

    async def pause(self, queue: QueueRole, seconds: int) -> None: ...
    async def resume(self, queue: QueueRole) -> None: ...
    async def receive(self, queue: QueueRole, count: int) -> list[Received]: ...
    async def delete(self, queue: QueueRole, handles: list[Any]) -> list[bool]: ...
    async def change(self, queue: QueueRole, handles: list[Any], seconds: int) -> list[bool]: ...
    async def size(self, queue: QueueRole) -> int: ...


def item_for(body: str, group: str = "", message_id: str = "", receive_count: int = 0) -> Item:
    token = body.partition(" ")[0][:40]
    return Item(token, zlib.crc32(body.encode()), message_id, group, receive_count)


def _in_queue(item: Item, queue: QueueRole) -> Item:
    if queue in SUBSCRIBERS:
        item.token += f"{COPY_MARK}{queue}"
    return item


class Workload:
    def __init__(self, queues: Queues, random: Random, period_s: float, body_bytes: int) -> None:
        """`period_s` is the mean time from the start of a producer's call to that of its next."""
        self.events: list[Event] = []
        self._queues, self._random = queues, random
        self._period_s, self._body_bytes = period_s, body_bytes
        self._loop = asyncio.get_running_loop()
        self._began = self._loop.time()
        self._numbers = itertools.count()
        self._draining = self._stopped = False
        self._producers: list[asyncio.Task[None]] = []
        self._consumers: list[asyncio.Task[None]] = []

    def now(self) -> float:
        return round(self._loop.time() - self._began, 6)

    def start(self, keys: KeyCalls | None = None) -> None:
        producers = [self._produce("standard"), self._produce("source")]
        producers += [self._produce("paced", PACED_PERIOD_S), self._pause_now_and_then()]
        producers += map(self._produce_in_order, GROUPS)
        consumed = [queue for queue in ROLES if queue != "parked"]
        consumers = list(map(self._consume, (*consumed, "standard", "fifo", "paced", "paced")))
        producers += [self._publish(), self._park()]
        consumers += [self._unpark(), self._unpark()]  # they race for the same messages
        self._producers = list(map(asyncio.create_task, producers))
        self._consumers = list(map(asyncio.create_task, consumers))
        if keys:
            cycle = cycle_keys(keys, self._random, self.now, self.events)
            self._consumers.append(asyncio.create_task(cycle))

    async def drain(self, seconds: float) -> str:
        """Stop sending, and delete what is left. Return what went wrong, if anything."""
        self._draining, step = True, "finish the last sends"
        try:
            async with asyncio.timeout(seconds):
                await asyncio.gather(*self._producers)
                for queue in ROLES:  # each comes after those that feed it
                    step = f"drain the queue {queue!r}"
                    while await self._may_hold_messages(queue):
                        await asyncio.sleep(0.2)
        except TimeoutError:
            return f"It did not {step} in {seconds:.0f} s."
        finally:
            await self.stop()
        return ""

    async def stop(self) -> None:
        self._stopped = True
        tasks = self._producers + self._consumers
        for task in tasks:
            task.cancel()
        for result in await asyncio.gather(*tasks, return_exceptions=True):
            if isinstance(result, Exception):
                raise result

    async def _may_hold_messages(self, queue: QueueRole) -> bool:
        outcome, size = await self._attempt(self._queues.size(queue))
        return outcome == "unknown" or bool(size)  # a queue that has vanished holds none

    async def _produce(self, queue: QueueRole, period_s: float = 0) -> None:
        pace = Pace(self._random, period_s or self._period_s)
        while not self._draining:
            await self._send(pace, queue, self._new_bodies(queue), "")

    async def _produce_in_order(self, group: str) -> None:
        pace = Pace(self._random, self._period_s)
        while not self._draining:
            bodies = self._new_bodies(f"fifo-{group}")
            while await self._send(pace, "fifo", bodies, group) == "unknown":
                pass
            if self._random.random() < 0.2:  # only deduplication can catch this repeat
                await self._send(pace, "fifo", bodies, group)

    async def _publish(self) -> None:
        pace = Pace(self._random, 2 * self._period_s)
        while not self._draining:
            await pace.wait()
            bodies = self._new_bodies("published")
            calls = [
                self._begin("send", queue, [_in_queue(item_for(body), queue) for body in bodies])
                for queue in SUBSCRIBERS
            ]
            outcome, _ = await self._attempt(self._queues.publish(bodies))
            for call in calls:
                call.outcome, call.ended = outcome, self.now()

    async def _park(self) -> None:
        """These count as sent to "standard", where each must arrive once, under a new id."""
        pace = Pace(self._random, 3 * self._period_s)
        while not self._draining:
            await pace.wait()
            bodies = self._new_bodies("parked")
            call = self._begin("send", "standard", list(map(item_for, bodies)))
            call.outcome, _ = await self._attempt(self._queues.send("parked", bodies, ""), call)

    async def _unpark(self) -> None:
        while not self._stopped:
            await asyncio.sleep(self._random.uniform(0, 0.5))
            await self._attempt(self._queues.move_some("parked", "standard"))

    async def _pause_now_and_then(self) -> None:
        """Every pause has an end, since an unknown one may take effect after the last resume."""
        random = self._random
        while not self._draining:
            await asyncio.sleep(random.uniform(0, 3 * PAUSE_S))
            await self._record_pause(PAUSE_S, self._queues.pause("paced", PAUSE_S))
            await asyncio.sleep(random.uniform(0, 1.5 * PAUSE_S))
            await self._record_pause(0, self._queues.resume("paced"))

    async def _record_pause(self, seconds: int, pending: Awaitable[None]) -> None:
        self.events.append(call := PauseCall(seconds, self.now(), self.now(), "unknown"))
        call.outcome, _ = await self._attempt(pending, call)

    def _new_bodies(self, prefix: str) -> list[str]:
        random = self._random
        return [
            f"{prefix}-{next(self._numbers)} {random.randbytes(self._body_bytes // 2).hex()}"
            for _ in range(random.randint(1, 4))
        ]

    async def _send(self, pace: Pace, queue: QueueRole, bodies: list[str], group: str) -> Outcome:
        await pace.wait()
        call = self._begin("send", queue, [item_for(body, group) for body in bodies])
        sending = self._queues.send(queue, bodies, group)
        call.outcome, message_ids = await self._attempt(sending, call)
        for item, message_id in zip(call.items, message_ids or (), strict=False):
            item.message_id = message_id
        return call.outcome

    async def _consume(self, queue: QueueRole) -> None:
        random = self._random
        while not self._stopped:
            call = self._begin("receive", queue, [], VISIBILITY_S)
            patience_s = random.uniform(0, 0.1) if random.random() < 0.05 else None
            try:  # a consumer sometimes hangs up, which must not cost a message
                async with asyncio.timeout(patience_s):
                    receiving = self._queues.receive(queue, random.choice([1, 5, 10, 10]))
                    call.outcome, messages = await self._attempt(receiving, call)
            except TimeoutError:
                continue
            if messages:
                call.items = [message.as_item(queue) for message in messages]
                await self._handle(queue, messages)
            await asyncio.sleep(0.05 if call.outcome != "ok" else 0)

    async def _handle(self, queue: QueueRole, messages: list[Received]) -> None:
        chance = 1.0 if self._draining else self._random.random()
        if queue == "source" and not self._draining:  # a third become dead letters
            failing = [each for each in messages if zlib.crc32(each.body.encode()) % 3 == 0]
            messages = [each for each in messages if each not in failing]
            await self._settle("change", queue, failing, 0)
        if chance < 0.1:
            await self._settle("change", queue, messages, self._random.choice([0, 0, 3]))
        elif chance > (0.11 if queue == "fifo" else 0.15):  # in between, the lease runs out
            await self._settle("delete", queue, messages)

    async def _settle(
        self, action: Action, queue: QueueRole, messages: list[Received], seconds: int = 0
    ) -> None:
        if not messages:
            return
        handles = [message.handle for message in messages]
        call = self._begin(action, queue, [each.as_item(queue) for each in messages], seconds)
        if action == "delete":
            settling = self._queues.delete(queue, handles)
        else:
            settling = self._queues.change(queue, handles, seconds)
        call.outcome, succeeded = await self._attempt(settling, call)
        if succeeded and not all(succeeded):
            pairs = list(zip(call.items, succeeded, strict=True))
            call.items = [item for item, ok in pairs if ok]
            refused = [item for item, ok in pairs if not ok]
            self.events.append(Call(action, queue, call.began, call.ended, "failed", refused))

    def _begin(self, action: Action, queue: QueueRole, items: list[Item], seconds: int = 0) -> Call:
        """The call is recorded at once, so that one which never returns counts as unknown."""
        call = Call(action, queue, self.now(), self.now(), "unknown", items, visibility_s=seconds)
        self.events.append(call)
        return call

    async def _attempt(
        self, pending: Awaitable[T], call: Call | PauseCall | None = None
    ) -> tuple[Outcome, T | None]:
        try:
            return "ok", await pending
        except Refused as refusal:
            return "unknown" if refusal.after_retry else "failed", None
        except Unreachable:
            return "unknown", None
        finally:
            if call:
                call.ended = self.now()
