"""The keys that live in the cluster. The log and the state hold this table only sealed, and whole.

Field order is on disk: add only at the end, with a default.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Self

import msgspec
from msgspec import Struct, structs

from quorumq.node.keys.rights import TOPIC_PATTERNS_SINCE, AccessKey, Rights, also_on_topics
from quorumq.node.sealing.keyring import Keyring


class OldSecret(Struct, array_like=True, frozen=True):
    secret: str
    until_s: float  # like all times here, by the wall clock


class ClusterKey(Struct, array_like=True, frozen=True):
    secret: str
    rights: Rights
    created_s: float
    old_secrets: list[OldSecret] = []
    is_suspended: bool = False


class KeyTable(Struct, array_like=True, frozen=True):
    keys: dict[str, ClusterKey] = {}
    revoked: list[str] = []  # ids that no node's settings can give any more, the oldest first
    has_topic_patterns: bool = False  # otherwise each of its patterns covers topics too

    @classmethod
    def unseal(cls, sealed: bytes, keyring: Keyring) -> Self:
        return msgspec.msgpack.decode(keyring.decrypt(sealed), type=cls) if sealed else cls()

    def seal(self, keyring: Keyring) -> bytes:
        return keyring.encrypt(msgspec.msgpack.encode(self))

    def as_of(self, version: int) -> Self:
        """With the same meaning, in the patterns of that machine version."""
        if self.has_topic_patterns or version < TOPIC_PATTERNS_SINCE:
            return self
        keys = {
            key_id: structs.replace(key, rights=also_on_topics(key.rights))
            for key_id, key in self.keys.items()
        }
        return structs.replace(self, keys=keys, has_topic_patterns=True)

    def suspended(self) -> Self:
        keys = {each: structs.replace(key, is_suspended=True) for each, key in self.keys.items()}
        return structs.replace(self, keys=keys)

    def overrides(self, key_id: str) -> bool:
        """Is a key of this id in a node's settings without effect?"""
        return key_id in self.keys or key_id in self.revoked

    def in_force(self, file_keys: Sequence[AccessKey]) -> Iterator[AccessKey]:
        yield from (key for key in file_keys if not self.overrides(key.id))
        for key_id, stored in self.keys.items():
            key = AccessKey(
                key_id,
                stored.secret,
                stored.rights,
                is_replicated=True,
                is_suspended=stored.is_suspended,
            )
            yield key
            for old in stored.old_secrets:
                yield replace(key, secret=old.secret, until_s=old.until_s)


def fingerprint(keyring: Keyring, key_id: str, secret: str) -> bytes:
    """It is the same on every node, and says nothing to anyone who lacks the cluster secret."""
    return keyring.fingerprint(f"\0access key\0{key_id}\0{secret}".encode())


def fingerprint_of_id(keyring: Keyring, key_id: str) -> bytes:
    """It stands for all of a key's secrets, so that its last use outlives each of them."""
    return fingerprint(keyring, key_id, secret="")
