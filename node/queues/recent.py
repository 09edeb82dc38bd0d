"""A replicated table that forgets: what recent calls answered, and which ids were sent."""

import struct
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from quorumq.node.queues.change_tracker import ChangeTracker
from quorumq.node.queues.rows import RecentPage

_BUCKETS = 8
_PAGE_BYTES = 1 << 15
_HEAD = struct.Struct("<16sH")  # the key, which is a hash, and the size of the value
_SHORT_KEY = struct.Struct("<q")


@dataclass(slots=True)
class _Bucket:
    pages: list[RecentPage] = field(default_factory=list)
    # This maps a key's first bytes to its place. Integers take half the memory of whole keys.
    places: dict[int, int] = field(default_factory=dict)


class Recent:
    """Keeps each value for `keep_ms`, and at most an eighth longer."""

    def __init__(self, table: int, keep_ms: int, tracker: ChangeTracker) -> None:
        self._table, self._tracker = table, tracker
        self._bucket_ms = keep_ms // _BUCKETS
        self._buckets: defaultdict[int, _Bucket] = defaultdict(_Bucket)
        self._current = 0

    def advance(self, now_ms: int) -> None:
        self._current = now_ms // self._bucket_ms
        while self._buckets and (oldest := next(iter(self._buckets))) < self._current - _BUCKETS:
            for page in self._buckets.pop(oldest).pages:
                self._tracker.remove(page)

    def get(self, key: bytes) -> bytearray | None:
        (short_key,) = _SHORT_KEY.unpack_from(key)
        for bucket in reversed(self._buckets.values()):
            if short_key in bucket.places:
                page, offset = divmod(bucket.places[short_key], _PAGE_BYTES)
                data = bucket.pages[page].data
                found, size = _HEAD.unpack_from(data, offset)
                if found == key:
                    return data[offset + _HEAD.size : offset + _HEAD.size + size]
        return None

    def put(self, key: bytes, value: bytes | bytearray) -> None:
        bucket = self._buckets[self._current]
        if not bucket.pages or len(bucket.pages[-1].data) >= _PAGE_BYTES:
            page = RecentPage(self._tracker.new_key(), self._table, self._current, bytearray())
            bucket.pages.append(page)
            self._tracker.add(page)
        page = bucket.pages[-1]
        self._index(bucket, key, len(page.data))
        page.data += _HEAD.pack(key, len(value)) + value
        self._tracker.change(page)

    def load(self, page: RecentPage) -> None:
        bucket = self._buckets[page.bucket]
        bucket.pages.append(page)
        offset = 0
        while offset < len(page.data):
            key, size = _HEAD.unpack_from(page.data, offset)
            self._index(bucket, key, offset)
            offset += _HEAD.size + size

    def rows(self) -> Iterator[RecentPage]:
        for bucket in self._buckets.values():
            yield from bucket.pages

    @staticmethod
    def _index(bucket: _Bucket, key: bytes, offset: int) -> None:
        place = (len(bucket.pages) - 1) * _PAGE_BYTES + offset
        bucket.places[_SHORT_KEY.unpack_from(key)[0]] = place
