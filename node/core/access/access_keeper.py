"""Keeps the fronts' access keys current, and has the cluster remember when each was last used."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace

from cryptography.exceptions import InvalidTag
from msgspec import structs

from quorumq.cluster.host import Host
from quorumq.node.core.access.lost_topics import LostTopics
from quorumq.node.core.access.peer_settings import Announcement, FileKey, PeerSettings
from quorumq.node.core.calls import Calls, Unavailable
from quorumq.node.core.replicated import ReplicatedQueues
from quorumq.node.core.sealing_keeper import SealingKeeper
from quorumq.node.keys.rights import TOPIC_PATTERNS_SINCE, AccessKey, also_on_topics, known_at
from quorumq.node.keys.table import KeyTable, fingerprint, fingerprint_of_id
from quorumq.node.keys.usage import KeyUsage
from quorumq.node.queues.commands import Call, NoteAccessKeysUsed
from quorumq.node.sealing.keyring import Keyring
from quorumq.node.seam import AccessKeys

LOOK_S = 0.05
NOTE_USE_S = 0.5  # between two entries that note uses
USE_GRAIN_S = 60.0  # a node notes the use of one key no more often than this

logger = logging.getLogger(__name__)


class AccessKeeper:
    def __init__(
        self, host: Host, queues: ReplicatedQueues, calls: Calls, sealing: SealingKeeper
    ) -> None:
        self.on_change: list[Callable[[], None]] = []
        self.peer_settings = PeerSettings(host)
        self.table = KeyTable()
        # The administrator's comes first. With --no-auth there are none.
        self.file_keys: Sequence[AccessKey] = ()
        self._host, self._queues, self._calls, self._sealing = host, queues, calls, sealing
        self._shared_settings: dict[str, str] = {}
        self._current = AccessKeys()
        self._made_from: object = None
        self._current_at: int | None = None  # the entry that was committed as the node got ready
        self._is_announcement_due = False
        self._without_effect: set[str] = set()
        self._lost_topics = LostTopics()

    def configure(self, file_keys: Sequence[AccessKey], shared_settings: Mapping[str, str]) -> None:
        self.file_keys, self._shared_settings = file_keys, dict(shared_settings)
        self._made_from = None
        self.current()

    def current(self) -> AccessKeys:
        """It is the same object until something changes."""
        row, keyring, before = self._queues.state.access, self._sealing.keyring(), self._current
        if (sources := (row.revision, row.sealed, keyring, self._version)) != self._made_from:
            self._made_from = sources
            self._rebuild(keyring)
        is_current = self._has_caught_up() and self._current.revision == row.revision
        is_damaged = self._host.damage is not None
        if (is_current, is_damaged) != (self._current.is_current, self._current.is_damaged):
            self._current = structs.replace(
                self._current, is_current=is_current, is_damaged=is_damaged
            )
        if self._current is not before:
            for tell in self.on_change:
                asyncio.get_running_loop().call_soon(tell)
        return self._current

    async def watch(self, fronts_have_heard: Callable[[], Awaitable[None]] | None) -> None:
        while True:
            self.current()
            if self._is_announcement_due:
                self._is_announcement_due, announcement = False, self._announcement()
                await asyncio.sleep(0)  # the fronts are told first
                if fronts_have_heard:
                    await fronts_have_heard()
                self.peer_settings.publish(announcement, self.table.overrides)
                in_force = [key for key in self.file_keys if not self.table.overrides(key.id)]
                self._lost_topics.warn(in_force, self._queues.state)
            self.peer_settings.read_news()
            await asyncio.sleep(LOOK_S)

    async def note_uses(self, key_usage: KeyUsage) -> None:
        noted_at: dict[bytes, float] = {}
        while True:
            await asyncio.sleep(NOTE_USE_S)
            now = time.monotonic()
            noted_at = {used: at for used, at in noted_at.items() if now - at < USE_GRAIN_S}
            key_usage.used -= {b"", *noted_at}
            replica = self._host.replica
            is_possible = replica and replica.applied.machine_version >= NoteAccessKeysUsed.since
            if key_usage.used and is_possible and self._host.ready:
                with contextlib.suppress(Unavailable):
                    due = set(key_usage.used)
                    await self._calls.apply(
                        Call(NoteAccessKeysUsed("", sorted(due | self._ids_of(due))))
                    )
                    noted_at |= dict.fromkeys(due, now)

    @property
    def _version(self) -> int:
        return self._queues.state.tracker.header.version

    def _ids_of(self, fingerprints: set[bytes]) -> set[bytes]:
        if (keyring := self._sealing.keyring()) is None:
            return set()
        return {
            fingerprint_of_id(keyring, key_id)
            for key_id, keys in self._current.by_id.items()
            if any(key.fingerprint in fingerprints for key in keys)
        }

    def _has_caught_up(self) -> bool:
        """A ready node may still be a few entries behind, and one of those may make a key."""
        if (replica := self._host.replica) is None or not replica.ready:
            self._current_at = None
            return False
        if self._current_at is None:
            self._current_at = replica.engine.committed
        return replica.applied.index >= self._current_at

    def _rebuild(self, keyring: Keyring | None) -> None:
        row, revision = self._queues.state.access, self._current.revision
        # A node that replays an old log may pass a table that it cannot open. It keeps the last.
        with contextlib.suppress(InvalidTag, IndexError):
            if keyring or not row.sealed:
                stored = KeyTable.unseal(row.sealed, keyring) if keyring else KeyTable()
                # The next change stores the table as it is read here.
                table = stored.as_of(self._version)
                self.table = table.suspended() if row.is_suspended else table
                revision = row.revision
        by_id: dict[str, list[AccessKey]] = {}
        if self.file_keys:
            for key in self.table.in_force(self.file_keys):
                known_by = fingerprint(keyring, key.id, key.secret) if keyring else b""
                key = replace(key, revision=revision, fingerprint=known_by)
                if self._version < TOPIC_PATTERNS_SINCE:
                    key.rights = also_on_topics(key.rights)
                by_id.setdefault(key.id, []).append(key)
        revoked = set(self.table.revoked)
        self._current = AccessKeys(bool(self.file_keys), by_id, revoked, revision)
        self._is_announcement_due = True
        self._warn_of_overridden()
        self._calls.turn_back_long_polls()

    def _warn_of_overridden(self) -> None:
        overridden = {key.id for key in self.file_keys if self.table.overrides(key.id)}
        for key_id in sorted(overridden - self._without_effect):
            is_shadowed = key_id in self.table.keys
            logger.warning(
                "The key %s in this node's settings has no effect, as %s. Remove or rename it.",
                key_id,
                "the cluster has one of that name" if is_shadowed else "it is revoked",
            )
        self._without_effect = overridden

    def _announcement(self) -> Announcement:
        version, revision = self._version, self._current.revision
        announcement = Announcement(
            self._shared_settings, access_revision=revision, version=version
        )
        if keyring := self._sealing.keyring():
            announcement.file_keys = {
                key.id: FileKey(
                    fingerprint(keyring, key.id, key.secret),
                    known_at(version, key.rights),
                    place == 0,
                )
                for place, key in enumerate(self.file_keys)
            }
        return announcement
