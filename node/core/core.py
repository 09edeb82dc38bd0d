"""What a node has once, however many fronts it has: its calls, keys and payloads."""

import asyncio
import logging
from collections.abc import Sequence

from quorumq.cluster.host import Host
from quorumq.cluster.peers.secret import Secrets
from quorumq.node import seam
from quorumq.node.core import peeking
from quorumq.node.core.calls import NOT_JOINED, Calls, Unavailable
from quorumq.node.core.key_keeper import KeyKeeper
from quorumq.node.core.payloads import PayloadReader
from quorumq.node.core.replicated import ReplicatedQueues
from quorumq.node.queues.commands import Call, CreateQueue, Refresh
from quorumq.node.queues.replies import Refused
from quorumq.node.seam import Answer, Ask, Failed

logger = logging.getLogger(__name__)


class Core:
    def __init__(self, host: Host, queues: ReplicatedQueues, secrets: Secrets) -> None:
        self.host, self.queues = host, queues
        self.calls = Calls(host, queues, lambda: host.health.short_of_space)
        self.keys = KeyKeeper(host, queues, self.calls, secrets)
        self._payloads = PayloadReader(host, queues)

    async def refresh(self) -> None:
        """Afterwards this node's copy is at least as new as any copy was before."""
        await self.calls.apply(Call(Refresh("")))

    async def create_if_missing(self, commands: Sequence[CreateQueue]) -> None:
        for command in commands:
            while command.queue not in self.queues.state.queues:
                try:
                    answer = await self.calls.apply(Call(command))
                except Unavailable:
                    await asyncio.sleep(1)
                    continue
                if isinstance(answer, Refused) and command.queue not in self.queues.state.queues:
                    logger.error("Cannot create the queue %s: %s", command.queue, answer.message)
                    break

    async def answer_slow_ask(self, ask: Ask) -> Answer:
        """For the asks that have to wait for something."""
        match ask:
            case seam.Apply():
                await self._require_version(ask.call.command.since)
                return await self.calls.run(ask)
            case seam.RefreshIfReady():
                return await self._refresh_if_ready()
            case seam.ReadKeys():
                return await self.keys.read()
            case seam.Peek():
                return await peeking.peek(self.queues, self._payloads, ask)
            case seam.ReadPayloads():
                return await self._payloads.fill_in(ask.queue, ask.deliveries)
        raise NotImplementedError(type(ask))

    def has_version(self, version: int) -> bool:
        """The version never falls, so a command that passes here lands in an entry that has it."""
        replica = self.host.replica
        return replica is not None and replica.applied.machine_version >= version

    async def _require_version(self, version: int) -> None:
        await self.refresh()
        if (replica := self.host.replica) is None:
            raise Unavailable(NOT_JOINED)
        if not self.has_version(version):
            awaited = ", ".join(replica.members_without(version)) or "the leader"
            reason = (
                f"This works once every member has been upgraded. Upgrade or start {awaited}. "
                "Nothing was changed."
            )
            raise Unavailable(Failed(reason, "upgrade"))

    async def _refresh_if_ready(self) -> seam.Freshness | Failed:
        if self.host.ready:
            await self.refresh()
            return seam.Freshness(is_current=True)
        replica = self.host.replica
        if replica.engine.is_disputed if replica else self.host.damage:
            return Failed("This node's copy is damaged or differs from another's")
        return seam.Freshness(is_current=False)
