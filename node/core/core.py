"""What a node has once, however many fronts it has: its calls, payloads and keepers of keys."""

import asyncio

from quorumq.cluster.host import Host
from quorumq.cluster.peers.secret import Secrets
from quorumq.node import seam
from quorumq.node.core.access.access_keeper import AccessKeeper
from quorumq.node.core.access.key_administration import KeyAdministration
from quorumq.node.core.access.key_traffic import KeyTraffic
from quorumq.node.core.calls import NOT_JOINED, Calls, Unavailable
from quorumq.node.core.logs.audit_log import AuditLog
from quorumq.node.core.payloads import PayloadReader
from quorumq.node.core.queries.peeking import Peeker
from quorumq.node.core.replicated import ReplicatedQueues
from quorumq.node.core.room import Room
from quorumq.node.core.sealing_keeper import SealingKeeper
from quorumq.node.keys import changes
from quorumq.node.keys.usage import KeyUsage
from quorumq.node.queues.commands import (
    Call,
    Command,
    InstallSigningKey,
    PutTopic,
    Refresh,
    version_needed,
)
from quorumq.node.sealing.publications import Signer
from quorumq.node.seam import Answer, Ask, Failed


class Core:
    def __init__(
        self, host: Host, queues: ReplicatedQueues, secrets: Secrets, room: Room, usage: KeyUsage
    ) -> None:
        self.host, self.queues, self.room = host, queues, room
        self.calls = Calls(host, queues, room)
        self.sealing = SealingKeeper(host, queues, self.calls, secrets)
        self.audit = AuditLog()
        self.access = AccessKeeper(host, queues, self.calls, self.sealing)
        self.traffic = KeyTraffic(
            usage, self.access.peer_settings, lambda: self.access.current().by_id
        )
        self._key_administration = KeyAdministration(
            host, queues, self.calls, self.sealing, self.access, self.audit
        )
        self._making_a_signer = asyncio.Lock()
        self._payloads = PayloadReader(host, queues)
        self._peeker = Peeker(queues, self._payloads)

    async def refresh(self) -> None:
        """Afterwards this node's copy is at least as new as any copy was before."""
        await self.calls.apply(Call(Refresh("")))

    def pass_time(self) -> None:
        """Have an entry written, so that the state forgets what is old."""
        if self.host.ready:
            self.calls.submit_unawaited(Call(Refresh("")))

    def explained(self, failure: Failed) -> Failed:
        """On a damaged node, that is the real reason for whatever is unavailable."""
        if failure.cause == "unavailable" and self.host.damage:
            return Failed(seam.DAMAGED)
        return failure

    async def prepare_for(self, command: Command) -> None:
        """Raises if the members cannot all take this command yet."""
        await self._require_version(version_needed(command))
        if isinstance(command, PutTopic):
            async with self._making_a_signer:
                if not self.queues.state.tracker.header.signing_key:
                    await self._install_signing_key()

    async def _install_signing_key(self) -> None:
        signer = await asyncio.to_thread(Signer.generate)
        await self.sealing.read()
        keyring = self.sealing.keyring()
        assert keyring
        await self.calls.apply(Call(InstallSigningKey("", signer.seal(keyring))))

    async def _apply_audited(self, ask: seam.Apply, actor: seam.Actor) -> Answer:
        """The call goes on if its client hangs up, which must not be a way around the log."""

        def note(answer: Answer) -> None:
            self.audit.note_call(actor, ask.call, answer)
            if not answered.cancelled():
                answered.set_result(answer)

        await self.prepare_for(ask.call.command)
        answered: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
        self.calls.start(ask, note)
        return await answered

    async def answer_slow_ask(self, ask: Ask) -> Answer:
        """For the asks that have to wait for something."""
        match ask:
            case seam.Apply(actor=seam.Actor() as actor):
                return await self._apply_audited(ask, actor)
            case seam.Apply():
                await self._require_version(ask.call.command.since)
                return await self.calls.run(ask)
            case seam.ChangeKey():
                await self._require_version(changes.version_for(ask.change))
                return await self._key_administration.change(ask)
            case seam.ListKeys():
                return self._key_administration.summarize(self.traffic.of_cluster_in_last_hour())
            case seam.RefreshIfReady():
                return await self._refresh_if_ready()
            case seam.ReadSealingKeys():
                return await self.sealing.read()
            case seam.Peek():
                return await self._peeker.peek(ask)
            case seam.LookAt():
                return self._peeker.look_at(ask)
            case seam.ReadPayloads():
                return await self._payloads.fill_in(ask.queue, ask.deliveries)
        raise NotImplementedError(type(ask))

    def has_version(self, version: int) -> bool:
        """The version never falls, so a command that passes here lands in an entry that has it."""
        replica = self.host.replica
        return replica is not None and replica.applied.machine_version >= version

    async def _require_version(self, version: int) -> None:
        if version == 1 or self.has_version(version):
            return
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
        if self.host.damage or (
            replica and (replica.engine.is_disputed or replica.audit.is_outvoted)
        ):
            return Failed("This node's copy is damaged or differs from another's")
        return seam.Freshness(is_current=False)
