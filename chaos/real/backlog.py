"""A queue that is filled before the faults and read only after them, so that every snapshot,
rebuild and scrub has data to carry."""

import asyncio
import base64
import itertools
import time
from collections.abc import Iterator
from random import Random
from typing import Any

from quorumq.chaos.harness.workload import item_for
from quorumq.chaos.judge.history import BacklogRead
from quorumq.chaos.real.probes import ADMINISTRATOR, HEAL_S, Stuck
from quorumq.client.errors import QuorumqError
from quorumq.client.messages import COUNT_NAMES
from quorumq.client.transport import Transport

SMALL_BYTES = 1 << 10
LARGE_BYTES = (64 << 10, 1 << 20)
SMALL_BATCHES_PER_LARGE = 3
SENDERS = 4
READERS_PER_NODE = 2
ATTEMPT_S = 10


class Backlog:
    def __init__(self, endpoints: list[str], random: Random) -> None:
        self._any_node = Transport(endpoints, ADMINISTRATOR, attempt_s=ATTEMPT_S)
        self._each_node = [
            Transport(each, ADMINISTRATOR, attempt_s=ATTEMPT_S) for each in endpoints
        ]
        self._random, self._numbers, self._url = random, itertools.count(), ""
        self._checksums: dict[str, int] = {}  # by token, of all that may have been stored
        self._acknowledged: set[str] = set()

    async def create(self, size_bytes: int) -> None:
        async def keep_sending() -> None:
            for sizes in batches:
                await self.send(sizes)

        answer = await self._any_node.call("CreateQueue", {"QueueName": "quorumq-chaos-backlog"})
        self._url, batches = answer["QueueUrl"], self._mixed_batches(size_bytes)
        await asyncio.gather(*(keep_sending() for _ in range(SENDERS)))

    async def close(self) -> None:
        for transport in self._any_node, *self._each_node:
            await transport.close()

    async def send(self, sizes: list[int]) -> None:
        bodies = dict(map(self._new_message, sizes))
        self._checksums |= {token: item_for(body).checksum for token, body in bodies.items()}
        entries = [{"Id": token, "MessageBody": body} for token, body in bodies.items()]
        answer = await self._call(self._any_node, "SendMessageBatch", Entries=entries)
        if failed := answer.get("Failed"):
            raise Stuck(f"The backlog's queue refused a message: {failed[0]}")
        self._acknowledged.update(bodies)

    async def read_back(self) -> BacklogRead:
        """Empty the queue. A node answers from its own copy, so each reads a share."""
        seen: dict[str, bool] = {}  # by token: was it intact every time?

        async def read(node: Transport) -> None:
            while messages := await self._take(node):
                for item in (item_for(message["Body"]) for message in messages):
                    is_intact = self._checksums.get(item.token) == item.checksum
                    seen[item.token] = seen.get(item.token, True) and is_intact

        progress_at = time.monotonic()
        while left := await self._size():
            count = len(seen)
            await asyncio.gather(*map(read, self._each_node * READERS_PER_NODE))
            if len(seen) > count:
                progress_at = time.monotonic()
            elif time.monotonic() > progress_at + HEAL_S:
                raise Stuck(f"The last {left:,} messages of the backlog could not be received.")
            else:
                await asyncio.sleep(0.2)
        altered = sorted(token for token, is_intact in seen.items() if not is_intact)
        return BacklogRead(len(seen), sorted(self._acknowledged - seen.keys()), altered)

    async def _take(self, node: Transport) -> list[dict[str, Any]]:
        answer = await self._call(node, "ReceiveMessage", MaxNumberOfMessages=10)
        messages: list[dict[str, Any]] = answer.get("Messages", [])
        if handles := [message["ReceiptHandle"] for message in messages]:
            entries = [{"Id": str(n), "ReceiptHandle": handle} for n, handle in enumerate(handles)]
            await self._call(node, "DeleteMessageBatch", Entries=entries)
        return messages

    async def _size(self) -> int:
        answer = await self._call(self._any_node, "GetQueueAttributes", AttributeNames=COUNT_NAMES)
        return sum(int(answer["Attributes"][name]) for name in COUNT_NAMES)

    def _mixed_batches(self, size_bytes: int) -> Iterator[list[int]]:
        while size_bytes > 0:
            small = [[SMALL_BYTES] * 10] * SMALL_BATCHES_PER_LARGE
            for sizes in *small, [self._random.randint(*LARGE_BYTES)]:
                size_bytes -= sum(sizes)
                yield sizes

    def _new_message(self, size: int) -> tuple[str, str]:
        token, filler = f"backlog-{next(self._numbers)}", self._random.randbytes(size * 3 // 4)
        return token, f"{token} {base64.b64encode(filler).decode()}"[:size]

    async def _call(self, node: Transport, action: str, **parameters: object) -> dict[str, Any]:
        try:
            return await node.call(action, {"QueueUrl": self._url, **parameters})
        except QuorumqError as error:
            raise Stuck(f"{action} failed on the backlog's queue: {error}") from error
