"""Messages of every kind that stay through the whole run, and are then read from every node."""

import json
from collections import defaultdict
from random import Random

from quorumq.chaos.judge.history import BacklogRead
from quorumq.chaos.real.periods import RETENTION_S_MIN
from quorumq.chaos.real.probes import ADMINISTRATOR
from quorumq.chaos.real.scratch import Json, Scratch, dead_letters_to
from quorumq.client.transport import Transport
from quorumq.node.core.queries.peeking import KEPT_FROM_GROUPS
from quorumq.node.queues import limits

COUNT = 100  # of most kinds
LARGE_BYTES = 64 << 10
LARGE_COUNT = 50  # enough to take the scrub several steps, also with default periods
ATTEMPT_S = 10


class StandingBacklog:
    def __init__(self, endpoints: list[str], random: Random) -> None:
        self._endpoints, self._random = endpoints, random
        self._bodies: defaultdict[str, dict[str, str]] = defaultdict(dict)  # by queue and token
        self._enveloped: set[str] = set()
        self.grouped_queue = ""  # it has so many groups that a search keeps its cursor

    async def create(self) -> None:
        async with Transport(self._endpoints, ADMINISTRATOR, attempt_s=ATTEMPT_S) as transport:
            scratch = Scratch(transport, "standing")
            await self._fill_queues(scratch)
            await self._fill_topics(scratch)

    async def read_back(self) -> BacklogRead:
        read = BacklogRead(0, [], [])
        for endpoint in self._endpoints:
            async with Transport(endpoint, ADMINISTRATOR, attempt_s=ATTEMPT_S) as transport:
                for queue, expected in self._bodies.items():
                    found = await self._bodies_in(Scratch(transport, "standing"), queue)
                    read.count += len(found)
                    read.lost += sorted(expected.keys() - found.keys())
                    read.altered += [
                        token for token in found if found[token] != expected.get(token)
                    ]
        return read

    async def _bodies_in(self, scratch: Scratch, queue: str) -> dict[str, str]:
        bodies = [message["Body"] async for message in scratch.peek(queue, MaxResults=500)]
        if queue in self._enveloped:
            bodies = [json.loads(envelope)["Message"] for envelope in bodies]
        return {body.partition(" ")[0]: body for body in bodies}

    async def _fill_queues(self, scratch: Scratch) -> None:
        async def fill(queue: str, kind: str, count: int = COUNT, **fields: object) -> str:
            entries = self._entries(kind, [queue], count, "MessageBody")
            for start in range(0, count, 10):
                batch = [entry | fields for entry in entries[start : start + 10]]
                await scratch.on_queue("SendMessageBatch", queue, Entries=batch)
            return queue

        await fill(await scratch.new_queue(), "plain")
        await fill(await scratch.new_queue(), "delayed", DelaySeconds=limits.DELAY_S_MAX)
        patient = await scratch.new_queue(MaximumDelaySeconds=str(limits.LONG_DELAY_S_MAX))
        await fill(patient, "long-delayed", DelaySeconds=limits.LONG_DELAY_S_MAX)
        await fill(await scratch.new_queue(), "fair")
        self.grouped_queue = await scratch.new_queue(FifoQueue="true")
        await fill(self.grouped_queue, "fifo", KEPT_FROM_GROUPS)

        paused = await scratch.new_queue(MessageRetentionPeriod=str(RETENTION_S_MIN))
        await scratch.on_queue("QuorumQ.PauseQueue", paused)
        await fill(paused, "paused")
        backing_off = await scratch.new_queue(MinimumBackoffSeconds=str(limits.VISIBILITY_S_MAX))
        await fill(backing_off, "backing-off")
        for _ in range(COUNT // 10):
            await scratch.receive(backing_off, visibility_s=0)

        in_flight = await fill(await scratch.new_queue(), "in-flight")
        for _ in range(COUNT // 10):
            await scratch.receive(in_flight, limits.VISIBILITY_S_MAX)

        dead = await scratch.new_queue()
        source = await scratch.new_queue(RedrivePolicy=dead_letters_to(dead, max_receives=1))
        self._bodies[dead] = self._bodies.pop(await fill(source, "dead"))
        while await scratch.size(source):
            await scratch.receive(source, visibility_s=0)

    async def _fill_topics(self, scratch: Scratch) -> None:
        async def fill(topic: str, queues: list[str], kind: str, count: int, size: int = 0) -> None:
            entries, at_once = (
                self._entries(kind, queues, count, "Message", size),
                2 if size else 10,
            )
            for start in range(0, count, at_once):
                batch = entries[start : start + at_once]
                await scratch.on_topic("PublishBatch", topic, PublishBatchRequestEntries=batch)

        topic, queues = await scratch.new_topic(), [await scratch.new_queue() for _ in range(3)]
        raw, enveloped, undeliverable = queues
        self._enveloped = {enveloped, undeliverable}
        await scratch.subscribe(topic, raw, RawMessageDelivery="true")
        await scratch.subscribe(topic, enveloped)
        absent = scratch.new_name()
        await scratch.subscribe(topic, absent, RedrivePolicy=dead_letters_to(undeliverable))
        await fill(topic, queues, "published", COUNT)
        await fill(topic, queues, "large", LARGE_COUNT, LARGE_BYTES)

        topic = await scratch.new_topic(FifoTopic="true")
        in_order = await scratch.new_queue(FifoQueue="true")
        await scratch.subscribe(topic, in_order, RawMessageDelivery="true")
        await fill(topic, [in_order], "fifo-published", COUNT)

    def _entries(
        self, kind: str, queues: list[str], count: int, member: str, size: int = 0
    ) -> list[Json]:
        entries = []
        for number in range(count):
            token = f"{kind}-{number}"
            body = f"{token} {self._random.randbytes(size // 2 or 50).hex()}"
            entries.append(entry := {"Id": token, member: body})
            if kind.startswith(("fifo", "fair")):
                entry["MessageGroupId"] = token
            if kind.startswith("fifo"):
                entry["MessageDeduplicationId"] = token
            for queue in queues:
                self._bodies[queue][token] = body
        return entries
