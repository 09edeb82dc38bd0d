"""Gives the cluster its sealing keys, and carries them through a rotation of the cluster secret."""

import asyncio
import contextlib
from collections.abc import Callable

from quorumq.cluster import operations
from quorumq.cluster.disk.directory import cluster_id
from quorumq.cluster.errors import CannotRun
from quorumq.cluster.host import Host
from quorumq.cluster.peers.secret import Secrets
from quorumq.node.core.calls import Calls, Unavailable
from quorumq.node.core.replicated import ReplicatedQueues
from quorumq.node.queues.commands import Call
from quorumq.node.sealing.keyring import Keyring
from quorumq.node.sealing.wrapped_keys import WrappedSealingKeys
from quorumq.node.seam import CurrentSealingKeys

CHECK_S = 1.0


class SealingKeeper:
    def __init__(
        self, host: Host, queues: ReplicatedQueues, calls: Calls, secrets: Secrets
    ) -> None:
        self.on_change: list[Callable[[], None]] = []
        self._host, self._queues, self._calls = host, queues, calls
        self._wrapped = WrappedSealingKeys(secrets, self._stored)
        self._current: CurrentSealingKeys | None = None
        self._keyring: Keyring | None = None
        self._seen = b""

    def current(self) -> CurrentSealingKeys | None:
        """It is the same object until the keys change."""
        if (stored := self._stored()) and stored != self._seen:
            self._seen = stored
            # A node that replays an old log passes wraps under secrets that it no longer has.
            with contextlib.suppress(CannotRun):
                founders = self._host.directory.identity.founders
                self._current = CurrentSealingKeys(self._wrapped.unwrap(), cluster_id(founders))
                self._keyring = Keyring(self._current.keys, self._current.cluster_id)
        return self._current

    def keyring(self) -> Keyring | None:
        """The core's own, with which it seals the access keys."""
        return self._keyring if self.current() else None

    async def read(self) -> CurrentSealingKeys:
        while (keys := self.current()) is None:
            await self._update()
        return keys

    async def watch(self) -> None:
        while True:
            if self._host.ready:
                with contextlib.suppress(Unavailable, operations.Declined):
                    await self._update()
                    await self._adopt_current_secret()
                for tell in self.on_change:  # an idle front must not go on sealing with an old key
                    tell()
            settled = self._host.ready and self._host.directory.under_current_secret
            await asyncio.sleep(CHECK_S if settled else CHECK_S / 20)

    def _stored(self) -> bytes:
        return self._queues.state.tracker.header.wrapped_sealing_keys

    async def _update(self) -> None:
        replica = self._host.replica
        all_linked = replica is not None and replica.engine.voters <= {replica.id, *replica.peers}
        if change := self._wrapped.next_change(all_linked):
            await self._calls.apply(Call(change))

    async def _adopt_current_secret(self) -> None:
        directory = self._host.directory
        is_due = self._wrapped.under_current_secret and not directory.under_current_secret
        if is_due and self._host.ready:
            await operations.checkpoint(self._host)  # the next start may lack the previous secret
            directory.adopt_current_secret()
