"""What the growth measurements do to a cluster of their own, and read from it."""

import asyncio
import itertools
import math
import re
import sys
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import closing
from functools import partial
from typing import Any, cast

from quorumq.chaos.bench import usage
from quorumq.chaos.bench.drivers.clients import RetryingClient
from quorumq.chaos.bench.drivers.driver import SEQ_DIGITS, Refused
from quorumq.chaos.bench.drivers.sqs import Sqs
from quorumq.chaos.bench.run import Figures, body, now
from quorumq.chaos.bench.systems import as_system
from quorumq.chaos.harness.processes import Cluster, get
from quorumq.client.messages import COUNT_NAMES
from quorumq.client.transport import Transport

_STALLS = re.compile(r'^quorumq_loop_stall_seconds_bucket\{le="(.+)"\} (.+)$', re.MULTILINE)

Step = Callable[[Sqs], Awaitable[object]]


def scaled(count: int, scale: float) -> int:
    return max(round(count * scale / 10), 1) * 10


class MeasuredCluster:
    def __init__(self, cluster: Cluster, size: int = 1024) -> None:
        self.cluster = cluster
        self.load = as_system(cluster).load("batch", size=size)
        self.errors: Counter[str] = Counter()
        self.sent = self.taken = 0
        self._numbers = itertools.count(step=10)

    async def ask(self, action: str, **parameters: object) -> dict[str, Any]:
        queue = {"QueueUrl": self.load.queue_urls[0]} if self.load.queue_urls else {}
        async with Transport([node.url for node in self.cluster.nodes]) as transport:
            return await transport.call(action, queue | parameters)

    async def use_queue(self, name: str, **attributes: str) -> None:
        created = await self.ask("CreateQueue", QueueName=name, Attributes=attributes)
        self.load.queue_urls = [created["QueueUrl"]]

    async def size(self) -> int:
        answer = await self.ask("GetQueueAttributes", AttributeNames=COUNT_NAMES)
        return sum(map(int, answer["Attributes"].values()))

    async def repeat(self, step: Step, times: int = sys.maxsize, conns: int = 64) -> None:
        """Take the step so many times in all, on several connections at once."""
        turns = iter(range(times))

        async def take_turns(number: int) -> None:
            with closing(RetryingClient(self.load, self.errors, number, 10, None)) as client:
                for _ in turns:
                    await client.retry(lambda driver: step(cast(Sqs, driver)))

        await asyncio.gather(*map(take_turns, range(conns)))

    async def send(self, sqs: Sqs, count: int = 10) -> None:
        first = next(self._numbers)
        await sqs.send([body(first + n, self.load.size) for n in range(count)])
        self.sent += count

    async def take(self, sqs: Sqs, delete: bool = True) -> None:
        if messages := await sqs.receive():
            if any(each != body(int(each[:SEQ_DIGITS]), self.load.size) for each, _ in messages):
                raise AssertionError("A message came back altered.")
            if delete:
                await sqs.delete(messages)
            self.taken += len(messages)

    async def fill(self, count: int) -> int:
        return await self._rate_of(self.send, count)

    async def drain(self, count: int, delete: bool = True) -> int:
        goal, take = self.taken + count, partial(self.take, delete=delete)
        rate = await self._rate_of(take, count)
        while self.taken < goal:  # some receives got fewer than ten
            await self.repeat(take, math.ceil((goal - self.taken) / 10), conns=1)
        return rate

    def memory(self) -> list[int]:
        return [usage.resident_bytes(n.process.pid) for n in self.cluster.nodes if n.process]

    def footprint(self) -> Figures:
        """The most memory and the most disk that any node takes."""
        disk = max(usage.folder_bytes(node.data) for node in self.cluster.nodes)
        return {"memory_mib": max(self.memory()) >> 20, "disk_mib": disk >> 20}

    def watch(self) -> Callable[[], Figures]:
        """The function returned says what disturbed the cluster in the meantime."""
        term, before = self.cluster.leader().status()["term"], self._stalls()

        def since() -> Figures:
            stalls = self._stalls() - before
            bounds = [bound for bound, count in stalls.items() if count == stalls[math.inf]]
            longest_s = min(bounds, default=0)  # a short job can end before the next sample
            elections = self.cluster.leader().status()["term"] - term
            return {"elections": elections, "longest_stall_ms_at_most": 1000 * longest_s}

        return since

    async def _rate_of(self, step: Step, count: int) -> int:
        """Move `count` messages, ten a step, and return the messages a second."""
        began = now()
        await self.repeat(step, count // 10)
        return round(count / (now() - began))

    def _stalls(self) -> Counter[float]:
        counts: Counter[float] = Counter()
        for node in self.cluster.nodes:
            status, page = get(node.port, "/metrics")
            if status != 200:
                raise Refused(f"{node.name} did not answer for its metrics.")
            counts.update({float(le): int(float(n)) for le, n in _STALLS.findall(page.decode())})
        return counts
