"""One workload: send, confirm, receive, compare and delete, and account for every message.

In a fan-out, each copy of a message counts as one message in every figure.
"""

import asyncio
import contextlib
import functools
import itertools
import random
import string
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from typing import Any

from quorumq.chaos.bench import usage
from quorumq.chaos.bench.drivers.clients import RetryingClient
from quorumq.chaos.bench.drivers.driver import POLL_S, SEQ_DIGITS, BrokerDriver, Load, Refused
from quorumq.chaos.harness.waiting import poll

WARM_UP_S = 1
DRAIN_S = 40  # a confirmed message that has not arrived by then is lost
SENDS_AHEAD = 4  # how many sends of each producer may wait to be received
FAILOVER_TIMEOUT_S = 0.25
FAILOVER_VISIBILITY_S = 3

now = time.perf_counter
Figures = dict[str, Any]
Fault = Callable[[], AbstractAsyncContextManager[None]]


@functools.cache
def _pads(size: int) -> list[bytes]:
    letters = "".join(random.choices(string.ascii_letters + string.digits, k=size + 251)).encode()
    return [letters[start : start + size - SEQ_DIGITS] for start in range(min(251, 2**22 // size))]


def body(number: int, size: int) -> bytes:
    pads = _pads(size)
    return b"%012d%b" % (number, pads[number % len(pads)])


@contextlib.asynccontextmanager
async def own_queue(load: Load) -> AsyncIterator[None]:
    async def administer(step: Callable[[BrokerDriver], Awaitable[None]], seconds: float) -> None:
        with contextlib.closing(RetryingClient(load, errors, 0, 1, 5)) as client:
            await asyncio.wait_for(client.retry(step), seconds)

    errors: Counter[str] = Counter()
    load.queue_urls, load.topic_arn, load.subscription_arns = [], "", []
    extra_s = load.queues / 10
    try:
        await administer(lambda driver: driver.create(), 15 + extra_s)
    except TimeoutError:
        raise Refused(f"Could not create a queue: {next(iter(errors), 'no answer')}") from None
    try:
        yield
    finally:
        with contextlib.suppress(TimeoutError):
            await administer(lambda driver: driver.destroy(), 2 + extra_s)


class Run:
    def __init__(self, load: Load, fault: Fault | None = None) -> None:
        """A fault makes it a failover run. It begins a quarter into the window."""
        self._load, self._fault = load, fault
        self._paced = load.workload == "latency"
        self._per_send = 10 if load.workload == "batch" else 1
        self._copies = load.copies
        self._copies_per_send = self._per_send * load.copies
        self._room = asyncio.Semaphore(SENDS_AHEAD * load.conns)
        self._arrived = bytearray()  # by sequence number, and within that by copy
        self._began: dict[int, float] = {}
        self._acks: list[tuple[float, float]] = []  # when each send began, and was confirmed
        self._arrivals: list[tuple[float, float]] = []  # when it began, and was first received
        self._unconfirmed: set[int] = set()
        self._errors: Counter[str] = Counter()
        self._distinct = self._duplicated = self._corrupt = self._completed = 0
        self._stopping = False
        if fault:
            load.is_failover, load.visibility_s = True, FAILOVER_VISIBILITY_S

    async def run(self) -> Figures:
        load = self._load
        conns = 1 if self._paced else load.conns
        per_receive = 1 if load.workload == "single" else 10
        send_s = FAILOVER_TIMEOUT_S if self._fault else None
        poll_s = send_s and send_s + POLL_S
        connect = functools.partial(RetryingClient, load, self._errors)
        producers = [connect(n, self._per_send, send_s) for n in range(conns)]
        # Producers take the queues in turn. A consumer keeps to one, so each queue needs its own.
        count = max(load.pollers if self._paced else conns, load.queues)
        if self._paced:  # a delivery must cross nodes, so no poller shares the producer's
            places = [1 + n % max(len(load.urls) - 1, 1) for n in range(count)]
        else:
            places = list(range(conns, conns + count))
        consumers = [connect(place, per_receive, poll_s, n) for n, place in enumerate(places)]
        async with own_queue(load), asyncio.TaskGroup() as group:
            tasks = [group.create_task(self._consume(client)) for client in consumers]
            tasks += [group.create_task(self._produce(client)) for client in producers]
            figures = await self._measure()
            while tasks := [task for task in tasks if task.cancel()]:
                await asyncio.sleep(0.01)  # wait_for can swallow a cancellation
            for client in producers + consumers:
                client.close()
        return figures

    async def _produce(self, client: RetryingClient) -> None:
        due = now()
        while True:
            if self._paced:
                due = max(due + 1 / self._load.rate, now() - 0.01)  # no burst after a stall
                await asyncio.sleep(max(0.0, due - now()))
            else:
                await self._room.acquire()
            if self._stopping:
                return
            first = len(self._arrived) // self._copies
            self._arrived += bytes(self._copies_per_send)
            bodies = [body(n, self._load.size) for n in range(first, first + self._per_send)]
            self._unconfirmed.add(first)
            if self._paced:
                self._began[first] = now()
            await client.retry(lambda driver: driver.send(bodies))  # noqa: B023
            self._unconfirmed.remove(first)
            if self._paced:
                self._acks.append((self._began[first], now()))

    async def _consume(self, client: RetryingClient) -> None:
        while True:
            await client.retry(self._receive_and_delete)

    async def _receive_and_delete(self, driver: BrokerDriver) -> None:
        messages, fresh = await driver.receive(), 0
        copy = driver.queue_number % self._copies
        for received, _ in messages:
            digits = received[:SEQ_DIGITS]
            number = int(digits) if digits.isdigit() else -1
            place = number * self._copies + copy
            if not 0 <= place < len(self._arrived) or received != body(number, self._load.size):
                self._corrupt += 1
            elif self._arrived[place]:
                self._duplicated += 1
            else:
                self._arrived[place] = 1
                self._distinct += 1
                fresh += 1
                if self._paced:
                    self._arrivals.append((self._began[number], now()))
                elif self._distinct % self._copies_per_send == 0:
                    self._room.release()
        if messages:
            await driver.delete(messages)
            self._completed += fresh

    async def _ride_out(self, fault: Fault) -> None:
        await asyncio.sleep(self._load.seconds / 4)
        async with fault():
            confirmed_before = len(self._acks)
            await asyncio.sleep(self._load.seconds * 3 / 4)
            await poll(lambda: len(self._acks) >= confirmed_before + 20, 60)

    async def _measure(self) -> Figures:
        load = self._load
        await asyncio.sleep(WARM_UP_S)
        start, done = now(), self._completed
        cpu_s = {name: usage.cpu_seconds(pids) for name, pids in load.pids.items()}
        own_cpu_s = time.process_time()
        await (self._ride_out(self._fault) if self._fault else asyncio.sleep(load.seconds))
        end, done = now(), self._completed - done
        figures: Figures = {"messages_per_s": round(done / (end - start))}
        if done and not self._fault:
            own_cpu_s = time.process_time() - own_cpu_s
            figures["generator_cpu_us_per_message"] = round(own_cpu_s / done * 1e6)
            for name, pids in load.pids.items():
                used_s = usage.cpu_seconds(pids) - cpu_s[name]
                figures[f"{name}cpu_us_per_message"] = round(used_s / done * 1e6, 1)

        self._stopping = True
        await poll(lambda: not self._unconfirmed and self._distinct == len(self._arrived), DRAIN_S)
        if self._fault:
            times = [start, *(ack for _, ack in self._acks if start < ack < end), end]
            figures["pause_ms"] = round(max(b - a for a, b in itertools.pairwise(times)) * 1e3)
        elif self._paced:
            for name, spans in ("ack", self._acks), ("delivery", self._arrivals):
                took_ms = sorted((b - a) * 1e3 for a, b in spans if start <= a < end)
                if not took_ms:
                    continue
                for percent in 50, 99:
                    percentile = took_ms[len(took_ms) * percent // 100]
                    figures[f"{name}_p{percent}_ms"] = round(percentile, 2)
        doubtful = [
            first * self._copies + n
            for first in self._unconfirmed
            for n in range(self._copies_per_send)
        ]
        return figures | {
            "confirmed": len(self._arrived) - len(doubtful),
            "lost": self._arrived.count(0) - sum(not self._arrived[place] for place in doubtful),
            "duplicated": self._duplicated,
            "corrupt": self._corrupt,
            "errors": dict(self._errors.most_common(5)),
        }
