"""Reads the payloads of messages for an answer, without holding up the loop."""

import asyncio
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from quorumq.cluster.errors import Damaged
from quorumq.cluster.host import Host
from quorumq.cluster.raft.replica import Replica
from quorumq.node.core.calls import Unavailable
from quorumq.node.core.replicated import ReplicatedQueues
from quorumq.node.seam import HOLD_S, Delivery, Failed, Messages
from quorumq.node.storage.reading import BYTES_PER_READ, Values

ANSWER_BYTES_FULL = 12 << 20  # a receive always fits, and a peek is cut short


class PayloadReader:
    def __init__(self, host: Host, queues: ReplicatedQueues) -> None:
        self._host, self._queues = host, queues

    def small(self, payload_keys: list[int]) -> list[bytes] | None:
        with self._whole_replica():
            return self._queues.small_payloads(payload_keys)

    async def fill_in(self, queue_name: str, deliveries: list[Delivery]) -> Messages:
        """Read the payloads in order, until all are read or the answer is full."""
        unread, read = deque(deliveries), Messages([])
        found: Values = {}
        try:
            async with asyncio.timeout(HOLD_S):  # a job that fails never reports back
                while job := self._read_more(queue_name, unread, found, read.deliveries):
                    found = await job
        except TimeoutError:
            raise Unavailable(Failed("This node could not read the messages in time")) from None
        read.has_more = bool(unread)
        return read

    def _read_more(
        self, queue_name: str, unread: deque[Delivery], found: Values, read: list[Delivery]
    ) -> asyncio.Future[Values] | None:
        """Take what the last job has found and what is cheap to get, and start a job for the rest.

        A job leaves out what it does not find. If that message is still queued on the next round,
        the read on the loop reports the damage.
        """
        size = sum(len(each.payload) for each in read)
        with self._whole_replica() as replica:
            while unread and size < ANSWER_BYTES_FULL:
                first = unread[0]
                payload = found.get(key := first.message.payload_key)
                if payload is None and self._is_queued(queue_name, first):
                    if (cheap := self._queues.payloads([key])) is None:
                        break
                    [payload] = cheap
                unread.popleft()
                if payload:
                    read.append(Delivery(first.message, first.group, payload))
                    size += len(payload)
            else:
                return None
        job: asyncio.Future[Values] = asyncio.get_running_loop().create_future()

        def finish(result: tuple[int, Values]) -> None:
            if not job.cancelled():
                job.set_result(result[1])

        payload_keys = [each.message.payload_key for each in unread]
        replica.in_background(self._queues.read_payloads(payload_keys, BYTES_PER_READ), finish)
        return job

    def _is_queued(self, queue_name: str, delivery: Delivery) -> bool:
        queue = self._queues.state.queues.get(queue_name)
        return bool(queue and queue.backlog.look_at(delivery.group, delivery.message.key))

    @contextmanager
    def _whole_replica(self) -> Iterator[Replica]:
        """A node that is catching up lacks payloads on purpose, so it must not look for any."""
        replica = self._host.replica
        if replica is None or not replica.is_whole or replica.catching_up.holds_machine:
            raise Unavailable(Failed("This node is catching up with the others"))
        try:
            yield replica
        except Damaged as error:
            self._host.fail(error)
            raise Unavailable(Failed("This node has found damage, and will rebuild")) from error
