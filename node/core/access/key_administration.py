"""Changes and lists the access keys. The front has checked the caller, and refreshed this copy."""

import asyncio
import time
from collections import defaultdict

from quorumq.cluster.host import Host
from quorumq.node import seam
from quorumq.node.core.access.access_keeper import AccessKeeper
from quorumq.node.core.calls import Calls, Unavailable
from quorumq.node.core.logs.audit_log import AuditLog, Outcome
from quorumq.node.core.replicated import ReplicatedQueues
from quorumq.node.core.sealing_keeper import SealingKeeper
from quorumq.node.keys import changes
from quorumq.node.keys.rights import Rights
from quorumq.node.keys.table import fingerprint, fingerprint_of_id
from quorumq.node.keys.usage import Traffic
from quorumq.node.queues.commands import Call, SetAccessKeys
from quorumq.node.queues.replies import Done, Refused

# By then, a node that has lost its leader knows it, and no longer calls a key unknown.
CONFIRM_S_MAX = 2.5
_LOOK_S = 0.01


class KeyAdministration:
    def __init__(
        self,
        host: Host,
        queues: ReplicatedQueues,
        calls: Calls,
        sealing: SealingKeeper,
        access: AccessKeeper,
        audit: AuditLog,
    ) -> None:
        self._host, self._queues, self._calls = host, queues, calls
        self._sealing, self._access, self._audit = sealing, access, audit
        self._turn = asyncio.Lock()

    async def change(self, ask: seam.ChangeKey) -> seam.Answer:
        """Changes take turns, as each is made from the table that the last one left."""
        try:
            async with asyncio.timeout(seam.HOLD_S), self._turn:
                answer = await self._try_change(ask)
                while isinstance(answer, seam.KeysOutdated) and self._is_by_administrator(ask):
                    await asyncio.sleep(0)  # another node's change came first
                    answer = await self._try_change(ask)
        except TimeoutError:
            return seam.Failed("This node could not change the access keys in time")
        if isinstance(answer, Done):
            return seam.KeyChanged(await self._wait_for_members(answer.value))
        return answer

    def _is_by_administrator(self, ask: seam.ChangeKey) -> bool:
        keys = self._access.current().by_id.get(ask.actor.key_id, ())
        return any(key.is_administrator and key.fingerprint == ask.fingerprint for key in keys)

    async def _try_change(self, ask: seam.ChangeKey) -> seam.Answer:
        """The new table applies only over the one that it was made from."""
        access, change, keyring = self._access, ask.change, self._sealing.keyring()
        if keyring is None or not self._is_by_administrator(ask):
            return seam.KeysOutdated()
        in_files = {key.id for key in access.file_keys}
        in_files = in_files.union(*access.peer_settings.file_keys_by_node().values())
        table = changes.changed(access.table, change, access.file_keys, in_files, time.time())
        if isinstance(table, Refused):
            return table

        def note(outcome: Outcome) -> None:
            target = ",".join(change.ids) if isinstance(change, changes.Resume) else change.id
            self._audit.note(
                ask.actor, target, outcome, detail=_detail(change), call_id=ask.call_id
            )

        revision = access.current().revision
        if table != access.table:
            command = SetAccessKeys("", table.seal(keyring))
            call = Call(command, ask.call_id, ask.attempt, access_revision=revision)
            try:
                answer = await self._calls.apply(call)
            except (Unavailable, asyncio.CancelledError):
                note("unknown")
                raise
            if not isinstance(answer, Done):
                return answer
            revision = answer.value
            note("done")
        elif ask.attempt > 1:  # the node that made the change may have died before it logged it
            note("done")
        return Done(revision)

    def summarize(self, traffic: dict[str, Traffic]) -> seam.KeySummaries:
        access, keyring, now_s = self._access, self._sealing.keyring(), time.time()
        access.current()
        assert keyring, "the front has read the cluster's keys"
        last_used_ms = self._queues.state.access.last_used_wall_ms

        def last_use(*fingerprints: bytes) -> int | None:
            return max(last_used_ms.get(each, 0) for each in fingerprints) // 1000 or None

        found: dict[str, seam.KeySummary] = {}
        secrets_of: defaultdict[str, list[bytes]] = defaultdict(list)  # nodes may give several
        for node, file_keys in access.peer_settings.file_keys_by_node().items():
            for key_id, key in file_keys.items():
                summary = found.setdefault(key_id, seam.KeySummary(key_id, "file", key.rights))
                summary.in_settings_of.append(node)
                secrets_of[key_id].append(key.fingerprint)
                summary.last_used = last_use(
                    fingerprint_of_id(keyring, key_id), *secrets_of[key_id]
                )
                summary.is_revoked = key_id in access.table.revoked
        for key_id, stored in access.table.keys.items():
            found[key_id] = summary = seam.KeySummary(key_id, "cluster", stored.rights)
            secrets = [stored.secret, *(old.secret for old in stored.old_secrets)]
            summary.last_used = last_use(*(fingerprint(keyring, key_id, each) for each in secrets))
            summary.created = int(stored.created_s)
            of_its_name = last_use(fingerprint_of_id(keyring, key_id))
            if of_its_name and of_its_name >= summary.created:  # or a revoked key had that name
                summary.last_used = max(summary.last_used or 0, of_its_name)
            summary.is_suspended = stored.is_suspended
            summary.old_secrets = [
                seam.OldSecret(int(old.until_s), last_use(fingerprint(keyring, key_id, old.secret)))
                for old in stored.old_secrets
                if old.until_s > now_s
            ]
        for key_id in found.keys() & traffic.keys():
            found[key_id].last_hour = traffic[key_id]
        return seam.KeySummaries([found[key_id] for key_id in sorted(found)])

    async def _wait_for_members(self, revision: int) -> list[str]:
        """Return those that have not said that they use this revision."""
        peer_settings, health = self._access.peer_settings, self._host.health
        deadline = time.monotonic() + CONFIRM_S_MAX
        while True:
            peer_settings.read_news()
            known = peer_settings.of_peers | {self._host.name: peer_settings.own}
            members = self._host.replica.engine.members if self._host.replica else ()
            behind = [
                member.name
                for member in members
                if member.name not in known or known[member.name].access_revision < revision
            ]
            awaited = [name for name in behind if (ping := health.of(name)) and ping.ready]
            if not awaited or time.monotonic() > deadline:
                return behind
            await asyncio.sleep(_LOOK_S)


def _detail(change: changes.KeyChange) -> str:
    match change:
        case changes.Create() | changes.SetRights():
            return _in_words(change.rights)
        case changes.Rotate():
            return f"overlap of {change.overlap_s} s"
        case changes.DropOldSecrets():
            return "only its old secrets"
    return ""


def _in_words(rights: Rights) -> str:
    if rights is None:
        return "administrator"
    return "; ".join(f"{right} {', '.join(patterns)}" for right, patterns in rights.items())
