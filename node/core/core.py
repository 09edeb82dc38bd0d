"""The node as the SQS front sees it: its state, its keys, and whether it can take a call."""

import asyncio
import contextlib

from quorumq.cluster import operations
from quorumq.cluster.disk.directory import cluster_id
from quorumq.cluster.host import Host
from quorumq.cluster.peers.secret import Secrets
from quorumq.node.core.calls import Calls
from quorumq.node.core.expiry_log import ExpiryLog
from quorumq.node.core.payloads import PayloadReader
from quorumq.node.core.replicated import ReplicatedQueues
from quorumq.node.queues import receiving
from quorumq.node.queues.commands import Call, Receive, Refresh, Send
from quorumq.node.queues.state import QueueState
from quorumq.node.sealing.keyring import Keyring
from quorumq.node.sealing.wrapped_keys import WrappedKeys
from quorumq.node.seam import (
    HOLD_S,
    Answer,
    Delivered,
    Delivery,
    Unavailable,
    UpgradeUnfinished,
)

KEY_CHECK_S = 1.0


class Broker:
    def __init__(self, host: Host, queues: ReplicatedQueues, secrets: Secrets) -> None:
        self._host, self._queues = host, queues
        self._calls = Calls(host)
        self._payloads = PayloadReader(host, queues)
        self._keys = WrappedKeys(secrets, lambda: self.state.tracker.header.wrapped_keys)
        self._keyring: Keyring | None = None

    @property
    def state(self) -> QueueState:
        return self._queues.state

    @property
    def ready(self) -> bool:
        return self._host.ready

    @property
    def is_suspect(self) -> bool:
        replica = self._host.replica
        return replica.engine.is_disputed if replica else self._host.damage is not None

    def small_payloads(self, keys: list[int]) -> list[bytes] | None:
        return self._payloads.small(keys)

    async def with_payloads(self, queue_name: str, deliveries: list[Delivery]) -> list[Delivery]:
        return await self._payloads.fill_in(queue_name, deliveries)

    def take_back(self, queue_name: str, delivered: Delivered) -> None:
        self._calls.take_back(queue_name, delivered)

    async def keyring(self) -> Keyring:
        if self._keyring is None:
            while not self.state.tracker.header.wrapped_keys:
                await self._update_keys()
            founders = self._host.directory.identity.founders
            self._keyring = self._keyring or Keyring(self._keys.unwrap, cluster_id(founders))
        return self._keyring

    async def call(self, call: Call, timeout_s: float = HOLD_S) -> Answer | None:
        command, long_poll = call.command, False
        if command.since > 1:
            await self._require_version(command.since)
        if isinstance(command, Send) and (short := self._host.health.short_of_space):
            raise Unavailable(
                f"The disk of {' and '.join(short)} is nearly full. Sends resume once messages "
                "are consumed or space is freed"
            )
        if isinstance(command, Receive):
            queue = self.state.queues.get(command.queue)
            long_poll = bool(receiving.wait_ms(queue, command) if queue else command.wait_ms)
            if long_poll and self._host.retiring:
                return None
        return await self._calls.call(call, timeout_s, long_poll)

    async def catch_up(self) -> None:
        await self.call(Call(Refresh("")))

    def end_long_polls(self) -> None:
        self._calls.end_long_polls()

    async def run_background_jobs(self) -> None:
        await asyncio.gather(self._watch_keys(), ExpiryLog().watch(self._host, self._queues))

    async def _watch_keys(self) -> None:
        while True:
            if self._host.ready:
                with contextlib.suppress(Unavailable, operations.Declined):
                    await self._update_keys()
                    await self._adopt_current_secret()
            settled = self._host.ready and self._host.directory.under_current_secret
            await asyncio.sleep(KEY_CHECK_S if settled else KEY_CHECK_S / 20)

    async def _require_version(self, version: int) -> None:
        """The version never falls, so a command that passes here lands in an entry that has it."""
        if (replica := self._host.replica) and replica.applied.machine_version >= version:
            return
        await self.catch_up()
        if (replica := self._host.replica) is None:
            raise Unavailable("This node is not taking part in a cluster yet")
        if replica.applied.machine_version < version:
            awaited = ", ".join(replica.members_without(version)) or "the leader"
            raise UpgradeUnfinished(
                f"This works once every member has been upgraded. Upgrade or start {awaited}. "
                "Nothing was changed."
            )

    async def _adopt_current_secret(self) -> None:
        directory = self._host.directory
        if (
            self._host.ready
            and self._keys.under_current_secret
            and not directory.under_current_secret
        ):
            await operations.checkpoint(self._host)  # the next start may lack the previous secret
            directory.adopt_current_secret()

    async def _update_keys(self) -> None:
        replica = self._host.replica
        all_linked = replica is not None and replica.engine.voters <= {replica.id, *replica.peers}
        if change := self._keys.next_change(all_linked):
            await self.call(Call(change))
