"""Reads the payloads of messages for an answer, without holding up the loop."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from quorumq.cluster.errors import Damaged
from quorumq.cluster.host import Host
from quorumq.cluster.raft.replica import Replica
from quorumq.node.core.calls import Unavailable
from quorumq.node.core.replicated import ReplicatedQueues
from quorumq.node.seam import HOLD_S, Delivery, Failed
from quorumq.node.storage.reading import BYTES_PER_READ, Values


class PayloadReader:
    def __init__(self, host: Host, queues: ReplicatedQueues) -> None:
        self._host, self._queues = host, queues

    def small(self, keys: list[int]) -> list[bytes] | None:
        with self._whole_replica():
            return self._queues.small_payloads(keys)

    async def fill_in(self, queue_name: str, deliveries: list[Delivery]) -> list[Delivery]:
        found: Values = {}
        try:
            async with asyncio.timeout(HOLD_S):  # a job that fails never reports back
                while job := self._read_more(queue_name, deliveries, found):
                    found |= await job
        except TimeoutError:
            raise Unavailable(Failed("This node could not read the messages in time")) from None
        return [
            Delivery(each.message, each.group, payload)
            for each in deliveries
            if (payload := found.get(each.message.payload))
        ]

    def _read_more(
        self, queue_name: str, deliveries: list[Delivery], found: Values
    ) -> asyncio.Future[Values] | None:
        """Add to `found` what is cheap to get, and start a job if any payload is left.

        A job leaves out what it does not find. If that message is still queued on the next round,
        the read on the loop reports the damage.
        """
        with self._whole_replica() as replica:
            large = []
            for delivery in deliveries:
                key = delivery.message.payload
                if key not in found and self._is_queued(queue_name, delivery):
                    if payloads := self._queues.payloads([key]):
                        found[key] = payloads[0]
                    else:
                        large.append(key)
        if not large:
            return None
        job: asyncio.Future[Values] = asyncio.get_running_loop().create_future()

        def finish(result: tuple[int, Values]) -> None:
            if not job.cancelled():
                job.set_result(result[1])

        replica.in_background(self._queues.read_payloads(large, BYTES_PER_READ), finish)
        return job

    def _is_queued(self, queue_name: str, delivery: Delivery) -> bool:
        if (queue := self._queues.state.queues.get(queue_name)) is None:
            return False
        key = delivery.message.key
        if queue.backlog.messages.look_at(key):
            return True
        waiting = next(queue.backlog.waiting_after(delivery.group, key - 1), None)
        return waiting is not None and waiting.key == key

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
