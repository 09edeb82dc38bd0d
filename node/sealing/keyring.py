"""The cluster's own keys, and what is made with them: payloads, receipt handles and ids."""

import binascii
import hashlib
import hmac
import os
import struct
from functools import lru_cache
from itertools import count

import msgspec
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from quorumq.node.queues.commands import Receipt
from quorumq.node.sealing.takers import PackedTakers, Taker

_SEALED_HEAD = struct.Struct("<H16s12s")  # data key, salt, nonce
_RECEIPT = struct.Struct("<BQQIQ")  # a zero, then the fields of a Receipt
_RECEIPT_MAC_BYTES = 16


class SealingKeys(msgspec.Struct, array_like=True):
    data: list[bytes]  # a payload names the one that sealed it
    receipts: bytes
    ids: bytes


Attributes = dict[str, tuple[str, bytes]]  # by name: the data type and the value


class Publication(msgspec.Struct, array_like=True):
    """What a published message has beside a sent one's fields."""

    takers: list[Taker]  # one for each copy, unless they are packed
    # These are only for envelopes.
    topic_arn: str = ""
    message_id: str = ""
    subject: str = ""
    timestamp: str = ""
    signature_version: str = ""
    signature: bytes = b""
    signer_id: str = ""

    packed_takers: PackedTakers | None = None


class Content(msgspec.Struct, array_like=True, gc=False, omit_defaults=True):
    """Sealed, it is a payload. Field order is on disk: add only at the end, with a default."""

    body: str
    body_md5: str
    sender: str
    attributes: Attributes
    trace: str
    deduplication_id: str
    publication: Publication | None = None


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Content).decode


class Keyring:
    def __init__(self, keys: SealingKeys, cluster_id: str) -> None:
        self.cluster_id, self._data_keys = cluster_id, keys.data
        self._cipher = lru_cache(maxsize=1024)(self._derive_cipher)
        # Random nonces would wear a key out in days. So each process derives a key of its own
        # from a random salt, and counts its nonces.
        self._salt, self._nonces = os.urandom(16), count()
        # With the cluster's id in it, a restore or a recovery voids every earlier handle.
        receipt_key = hmac.digest(keys.receipts, cluster_id.encode(), "sha256")
        self._receipt_mac = hashlib.blake2s(key=receipt_key, digest_size=_RECEIPT_MAC_BYTES)
        self._id_hash = hashlib.blake2s(key=keys.ids, digest_size=16, person=b"id")
        self._text_hash = hashlib.blake2s(key=keys.ids, digest_size=16, person=b"text")

    def update(self, keys: SealingKeys) -> None:
        """Only data keys change: a rotation adds one, and a rebuild may replace that."""
        self._data_keys = keys.data
        self._cipher.cache_clear()

    def seal(self, content: Content) -> bytes:
        return self.encrypt(_encode(content))

    def unseal(self, payload: bytes) -> Content:
        return _decode(self.decrypt(payload))

    def encrypt(self, plain: bytes) -> bytes:
        key, nonce = len(self._data_keys) - 1, next(self._nonces).to_bytes(12)
        sealed = self._cipher(key, self._salt).encrypt(nonce, plain, None)
        return _SEALED_HEAD.pack(key, self._salt, nonce) + sealed

    def decrypt(self, sealed: bytes) -> bytes:
        key, salt, nonce = _SEALED_HEAD.unpack_from(sealed)
        return self._cipher(key, salt).decrypt(nonce, sealed[_SEALED_HEAD.size :], None)

    def handle(self, receipt: Receipt) -> str:
        fields = _RECEIPT.pack(
            0, receipt.queue_id, receipt.number, receipt.receive_count, receipt.received_ms
        )
        mac = self._receipt_mac.copy()
        mac.update(fields)
        return (fields + mac.digest()).hex()  # safe in a URL and a shell, unlike base64

    def receipt(self, handle: str) -> Receipt | None:
        try:
            raw = binascii.a2b_hex(handle)
        except ValueError:
            return None
        mac = self._receipt_mac.copy()
        mac.update(raw[: _RECEIPT.size])
        if not hmac.compare_digest(mac.digest(), raw[_RECEIPT.size :]):
            return None
        return Receipt(*_RECEIPT.unpack_from(raw)[1:])

    def uuid(self, number: int) -> str:
        """The public id of a message or task. Being derived, it need not be stored."""
        digest = self._id_hash.copy()
        digest.update(number.to_bytes(8))
        return as_uuid(digest.hexdigest())

    def fingerprint(self, text: bytes) -> bytes:
        """Keyed, so that the hash in the log does not give away a guessable body."""
        digest = self._text_hash.copy()
        digest.update(text)
        return digest.digest()

    def _derive_cipher(self, key: int, salt: bytes) -> AESGCM:
        return AESGCM(hmac.digest(self._data_keys[key], salt, "sha256"))


def as_uuid(digits: str) -> str:
    """32 random hex digits as a version 4 UUID, five times faster than the uuid module."""
    return f"{digits[:8]}-{digits[8:12]}-4{digits[13:16]}-a{digits[17:20]}-{digits[20:]}"
