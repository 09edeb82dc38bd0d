"""A replicated table that forgets: what recent calls answered, and which ids were sent.

Entries are packed into pages, and each page belongs to one stretch of time, its bucket. The index
is not replicated. It is many short byte strings, the shards, because a dict takes ten times the
memory and stalls the loop when it grows. A digest's hash picks its shard, which is then searched.
"""

import struct
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator

from quorumq.node.queues.rows import RecentPage
from quorumq.node.queues.state.change_tracker import ChangeTracker

_BUCKETS = 8
_PAGE_BYTES = 1 << 15
_HEAD = struct.Struct("<16sH")  # the digest, and the size of the value
_PLACE = struct.Struct("<4sIH")  # the digest's first bytes, the page's number, and the offset there
_SHARD_MASK = (1 << 14) - 1
_SHARDS_SWEPT_PER_ENTRY = 32


class Recent:
    """Keeps each value for `keep_ms`, and at most an eighth longer."""

    def __init__(self, table: int, keep_ms: int, tracker: ChangeTracker) -> None:
        self._table, self._tracker = table, tracker
        self._bucket_ms = keep_ms // _BUCKETS
        self._current = -1
        self.page_bytes = 0
        self._pages: list[RecentPage] = []
        self._dropped = 0  # pages are numbered from the start, so this is the first one's number
        self._shards: defaultdict[int, bytearray] = defaultdict(bytearray)
        self._unswept: list[int] = []  # the shards that may have places in dropped pages
        # By bucket and then by owner. It leaves out what was loaded, so no answer may depend on it.
        self._owned_bytes: dict[int, defaultdict[str, int]] = {}

    def advance(self, now_ms: int) -> None:
        if (current := now_ms // self._bucket_ms) != self._current:
            self._current = current
            self._drop(bisect_left(self._pages, current - _BUCKETS, key=lambda page: page.bucket))
            kept = range(current - _BUCKETS, current + 1)
            self._owned_bytes = {at: self._owned_bytes.get(at, defaultdict(int)) for at in kept}
        if self._unswept:
            for shard in self._unswept[-_SHARDS_SWEPT_PER_ENTRY:]:
                self._sweep(shard)
            del self._unswept[-_SHARDS_SWEPT_PER_ENTRY:]

    def get(self, digest: bytes) -> bytearray | None:
        if (places := self._shards.get(hash(digest) & _SHARD_MASK)) is None:
            return None
        at = places.rfind(digest[:4])
        while at >= 0:
            if not at % _PLACE.size:  # the same bytes can also occur inside a place
                _, number, offset = _PLACE.unpack_from(places, at)
                if number < self._dropped:
                    break
                data: bytearray = self._pages[number - self._dropped].data
                found, size = _HEAD.unpack_from(data, offset)
                if found == digest:
                    return data[offset + _HEAD.size : offset + _HEAD.size + size]
            at = places.rfind(digest[:4], 0, at + 3)
        return None

    def put(self, digest: bytes, value: bytes | bytearray, owner: str) -> None:
        page = self._pages[-1] if self._pages else None
        if page is None or page.bucket != self._current or len(page.data) >= _PAGE_BYTES:
            page = RecentPage(self._tracker.new_key(), self._table, self._current, bytearray())
            self._pages.append(page)
            self._tracker.add(page)
        self._index(digest, len(page.data))
        record = _HEAD.pack(digest, len(value)) + value
        page.data += record
        self.page_bytes += (size := len(record))
        self._owned_bytes[self._current][owner] += size
        self._tracker.change(page)

    def bytes_of(self, owner: str) -> int:
        return sum(by_owner.get(owner, 0) for by_owner in self._owned_bytes.values())

    def load(self, page: RecentPage) -> None:
        self._pages.append(page)
        self.page_bytes += len(page.data)
        offset = 0
        while offset < len(page.data):
            digest, size = _HEAD.unpack_from(page.data, offset)
            self._index(digest, offset)
            offset += _HEAD.size + size

    def rows(self) -> Iterator[RecentPage]:
        return iter(self._pages)

    def _index(self, digest: bytes, offset: int) -> None:
        number = self._dropped + len(self._pages) - 1
        self._shards[hash(digest) & _SHARD_MASK] += _PLACE.pack(digest, number, offset)

    def _drop(self, count: int) -> None:
        for page in self._pages[:count]:
            self._tracker.remove(page)
            self.page_bytes -= len(page.data)
        del self._pages[:count]
        self._dropped += count
        if not self._pages:
            self._shards.clear()
            self._unswept.clear()
        elif count and not self._unswept:
            self._unswept = list(self._shards)

    def _sweep(self, shard: int) -> None:
        places = self._shards[shard]
        for outdated, (_, number, _) in enumerate(_PLACE.iter_unpack(bytes(places))):
            if number >= self._dropped:
                del places[: outdated * _PLACE.size]
                return
        del self._shards[shard]
