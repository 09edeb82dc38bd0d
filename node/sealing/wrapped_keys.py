"""The cluster's keys are random, and are logged and stored only wrapped under the cluster secret.

The state holds one wrap for each secret in use, oldest first. A node that starts with a new secret
adds a wrap. Once every member has shown the new secret and a node has let go of the old one, it
drops the old wrap and adds a data key that the old secret has never covered.
"""

import contextlib
import os
from collections.abc import Callable

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from quorumq.cluster.errors import CannotRun
from quorumq.cluster.peers.secret import Secrets
from quorumq.node.queues.commands import InstallSealingKeys
from quorumq.node.sealing.keyring import SealingKeys

_NONCE_BYTES = 12


class WrappedSealingKeys:
    def __init__(self, secrets: Secrets, stored: Callable[[], bytes]) -> None:
        self._ciphers = [AESGCM(secret.derive("key wrapping")) for secret in secrets]
        self._stored = stored
        self._seen = b""
        self._keys: SealingKeys | None = None
        self._own_wrap: int | None = None  # the one under the current secret

    @property
    def under_current_secret(self) -> bool:
        self.unwrap()
        return self._own_wrap is not None

    def unwrap(self) -> SealingKeys:
        stored = self._stored()
        if stored and stored != self._seen:
            self._keys, self._own_wrap = self._open(msgspec.msgpack.decode(stored))
            self._seen = stored
        assert self._keys, "the cluster has no keys yet"
        return self._keys

    def next_change(self, all_members_linked: bool) -> InstallSealingKeys | None:
        if not (stored := self._stored()):
            wraps = [self._wrap(SealingKeys([os.urandom(32)], os.urandom(32), os.urandom(32)))]
            return InstallSealingKeys("", msgspec.msgpack.encode(wraps))
        keys, wraps = self.unwrap(), msgspec.msgpack.decode(stored)
        if self._own_wrap is None:
            wraps.append(self._wrap(keys))
        elif (
            0 < self._own_wrap == len(wraps) - 1 and len(self._ciphers) == 1 and all_members_linked
        ):
            wraps = [self._wrap(SealingKeys([*keys.data, os.urandom(32)], keys.receipts, keys.ids))]
        else:
            return None
        return InstallSealingKeys("", msgspec.msgpack.encode(wraps), stored)

    def _wrap(self, keys: SealingKeys) -> bytes:
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._ciphers[0].encrypt(nonce, msgspec.msgpack.encode(keys), None)

    def _open(self, wraps: list[bytes]) -> tuple[SealingKeys, int | None]:
        for cipher in self._ciphers:
            for number, wrap in enumerate(wraps):
                with contextlib.suppress(InvalidTag):
                    plain = cipher.decrypt(wrap[:_NONCE_BYTES], wrap[_NONCE_BYTES:], None)
                    keys = msgspec.msgpack.decode(plain, type=SealingKeys)
                    return keys, number if cipher is self._ciphers[0] else None
        raise CannotRun(
            "The messages are sealed under another cluster secret. Set QUORUMQ_CLUSTER_SECRET, or "
            "during a rotation QUORUMQ_PREVIOUS_CLUSTER_SECRET, to that one."
        )
