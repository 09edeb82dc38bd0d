"""Sorted records of one size, packed so that a million of them are no Python objects."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from struct import Struct
from typing import Any

import msgspec

REMOVE = b""
_CHUNK_BYTES = 2048
_NO_CHUNKS: list[Any] = []  # most instances stay empty, and share this list until their first `add`


class SortedRecords(msgspec.Struct, gc=False):
    """They sort as bytes, so the leading fields must be big-endian, distinct and not negative."""

    _fields: Struct
    _key_size: int
    _chunks: list[bytearray] = msgspec.field(default_factory=lambda: _NO_CHUNKS)  # none is empty
    # This has the lowest key that each chunk may hold.
    _starts: list[bytes] = msgspec.field(default_factory=lambda: _NO_CHUNKS)

    def first(self) -> tuple[int, ...] | None:
        return self._fields.unpack_from(self._chunks[0]) if self._chunks else None

    def starting_at(self, key: bytes = b"") -> Iterator[tuple[int, ...]]:
        for number in range(max(bisect_right(self._starts, key) - 1, 0), len(self._chunks)):
            chunk = self._chunks[number]
            yield from self._fields.iter_unpack(chunk[self._place_for(chunk, key) if key else 0 :])

    def add(self, record: bytes) -> None:
        if not self._chunks:
            self._chunks, self._starts = [bytearray(record)], [b""]
            return
        number, size = bisect_right(self._starts, record) - 1, len(record)
        chunk = self._chunks[number]
        if chunk[-size:] < record:
            offset = len(chunk)
            chunk += record
        else:
            offset = self._place_for(chunk, record)
            chunk[offset:offset] = record
        if len(chunk) > _CHUNK_BYTES:
            # Records mostly come in order, and a cut at the very end then leaves full chunks.
            is_last = number == len(self._chunks) - 1 and offset + size == len(chunk)
            cut = offset if is_last else len(chunk) // size // 2 * size
            self._chunks[number : number + 1] = chunk[:cut], chunk[cut:]
            self._starts.insert(number + 1, bytes(chunk[cut : cut + self._key_size]))

    def find(self, key: bytes, replacement: bytes | None = None) -> tuple[int, ...] | None:
        """Return the record's old fields. An empty replacement removes it."""
        if not self._chunks:
            return None
        number, size = bisect_right(self._starts, key) - 1, self._fields.size
        chunk = self._chunks[number]
        offset = chunk.find(key)
        while offset > 0 and offset % size:  # the same bytes can occur inside a record
            offset = chunk.find(key, offset - offset % size + size)
        if offset < 0:
            return None
        found = self._fields.unpack_from(chunk, offset)
        if replacement is not None:
            chunk[offset : offset + size] = replacement
            if not chunk:
                # The first start is kept, because it is lower than any key.
                del self._chunks[number], self._starts[number or min(1, len(self._chunks))]
        return found

    def _place_for(self, chunk: bytearray, key: bytes | bytearray) -> int:
        size = self._fields.size
        offsets = range(0, len(chunk), size)
        return size * bisect_left(offsets, key, key=lambda at: chunk[at : at + size])
