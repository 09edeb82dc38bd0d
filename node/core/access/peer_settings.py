"""What nodes tell each other of their settings and keys, so that no difference goes unnoticed."""

import logging
from collections.abc import Callable

import msgspec
from msgspec import Struct

from quorumq.cluster.host import Host
from quorumq.node.keys.rights import Rights, known_at
from quorumq.node.keys.usage import Traffic

logger = logging.getLogger(__name__)


class FileKey(Struct):
    fingerprint: bytes
    rights: Rights
    is_first: bool = False  # `access_key_id`, which is never logged, lest it be a swapped secret


class Announcement(Struct):
    """It rides on every ping. It is a map with defaults, so that any release can read it."""

    settings: dict[str, str] = {}  # those that must be the same everywhere, by name
    file_keys: dict[str, FileKey] | None = None  # None until the node can make fingerprints
    access_revision: int = 0  # all of the node's fronts have this table of keys, or a later one
    version: int = 2  # of the cluster's machine; `file_keys` have only rights that it knows
    traffic: dict[str, Traffic] = {}  # of its busiest keys, in the last hour


class PeerSettings:
    def __init__(self, host: Host) -> None:
        self.own = Announcement()
        self.of_peers: dict[str, Announcement] = {}  # by name, of the linked peers that send one
        self.differences: dict[str, list[str]] = {}  # by peer: what it has otherwise
        self._host = host
        self._seen: dict[str, bytes] = {}
        self._logged: dict[str, list[str]] = {}
        self._is_overridden: Callable[[str], bool] = lambda _: False

    def publish(self, own: Announcement, is_overridden: Callable[[str], bool]) -> None:
        """A file key that the cluster overrides has no effect, so it cannot differ."""
        own.traffic = self.own.traffic
        self.own, self._is_overridden = own, is_overridden
        self._host.tell_peers(msgspec.msgpack.encode(own))
        self._compare()

    def tell_traffic(self, traffic: dict[str, Traffic]) -> None:
        self.own.traffic = traffic
        if (note := msgspec.msgpack.encode(self.own)) != self._host.health.own.note:
            self._host.tell_peers(note)

    def read_news(self) -> None:
        seen = {name: ping.note for name, ping in self._host.health.peers.items() if ping.note}
        if seen != self._seen:
            self._seen = seen
            self.of_peers = {
                name: msgspec.msgpack.decode(data, type=Announcement) for name, data in seen.items()
            }
            self._compare()

    def file_keys_by_node(self) -> dict[str, dict[str, FileKey]]:
        by_node = {self._host.name: self.own} | self.of_peers
        return {name: by_node[name].file_keys or {} for name in sorted(by_node)}

    def _compare(self) -> None:
        self.differences = {}
        for name, announcement in sorted(self.of_peers.items()):
            if self.own.file_keys is None or announcement.file_keys is None:
                continue
            found = self._differences_from(announcement)
            if found:
                self.differences[name] = found
            if found == self._logged.get(name, []):
                continue
            self._logged[name] = found
            if found:
                logger.warning(
                    "The settings of %s are not this node's: %s. Give every node the same.",
                    name,
                    "; ".join(found),
                )
            else:
                logger.info("The settings of %s agree with this node's again.", name)

    def _differences_from(self, announcement: Announcement) -> list[str]:
        here = self._host.name
        found = [
            f"{name} is {theirs or 'not set'}, but on {here} {ours or 'not set'}"
            for name, ours in self.own.settings.items()
            if (theirs := announcement.settings.get(name, ours)) != ours
        ]
        our_keys, their_keys = self.own.file_keys or {}, announcement.file_keys or {}
        version = min(self.own.version, announcement.version)
        for key_id in sorted(our_keys.keys() | their_keys.keys()):
            if not self._is_overridden(key_id):
                our_key, their_key = our_keys.get(key_id), their_keys.get(key_id)
                found += _key_difference(key_id, our_key, their_key, here, version)
        return found


def _key_difference(
    key_id: str, ours: FileKey | None, theirs: FileKey | None, here: str, version: int
) -> list[str]:
    is_first = any(key and key.is_first for key in (ours, theirs))
    label = "the administrator's key" if is_first else f"the key {key_id}"
    if theirs is None:
        return [f"it lacks {label} of {here}"]
    if ours is None:
        return [f"it has {label}, which {here} lacks"]
    if ours.fingerprint != theirs.fingerprint:
        return [f"{label} has another secret"]
    if known_at(version, ours.rights) != known_at(version, theirs.rights):
        return [f"{label} has other rights"]
    return []
