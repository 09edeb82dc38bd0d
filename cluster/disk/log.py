"""The Raft log, with the term and vote, in append-only segment files.

- Every record has a checksum. An entry replaces any earlier entries at or after its index.
- Each segment opens with the vote, so whole segments can be deleted from the front.
- A torn write and a damaged record look alike, so after each fsync a small file notes how far
  the log is synced. Only bytes past that may be cut off; any other fault is damage. The
  file needs no fsync of its own, as a stale one only claims less.
- The first entry stands for everything before it: only its index, term and mark are used.
"""

import re
import struct
import zlib
from bisect import bisect_left, bisect_right
from collections import deque
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from quorumq.cluster.disk.interfaces import File, Folder
from quorumq.cluster.disk.notes import NOTES_NAME
from quorumq.cluster.entries import UNKNOWN_MARK, marks_agree
from quorumq.cluster.errors import Damaged

SYNCED_NAME = "synced"
CACHE_BYTES = 8 << 20  # of the newest entries; older ones are read back from their segment
# An fsync that grows the file takes twice as long, so a small write adds zeros ahead of the log.
PADDED_BYTES_MAX = 48 << 10
PAD_WRITES = 32  # the zeros make room for this many more writes of that size
# Each entry of the log takes 200 bytes of memory, so a segment of tiny ones ends early.
RECORDS_PER_SEGMENT_MAX = 16_384

SEGMENT_NAME = re.compile(r"[0-9]{12}\.log")
_CHECKSUM = struct.Struct("<I")
_HEAD = struct.Struct("<IBQQ")  # size of the data, kind, index (or the node voted for), term
_SYNCED = struct.Struct("<QQ")  # segment, offset
_DATA_AT = _CHECKSUM.size + _HEAD.size


class Kind(IntEnum):
    ENTRY = 1
    VOTE = 2
    RESTART = 3  # an entry that replaces the whole log
    END = 4  # closes a segment, so that one cut between two records does not pass for whole


class _Place(NamedTuple):
    term: int
    segment: int
    offset: int
    size: int
    mark: int  # the record's checksum; see raft/history.py


@dataclass(eq=False)
class Sync:
    """Calling `file.sync` saves the entries up to `last`, which end at this offset."""

    file: File
    last: int
    end: int


class Record(NamedTuple):
    kind: int
    number: int  # an entry's index, or the node voted for
    term: int
    mark: int
    data_at: int
    end: int


def record_at(segment: memoryview, offset: int) -> Record | None:
    """Return None unless an intact record starts at this offset."""
    if (data_at := offset + _DATA_AT) > len(segment):
        return None
    size, kind, number, term = _HEAD.unpack_from(segment, offset + _CHECKSUM.size)
    if (end := data_at + size) > len(segment) or not _intact(segment[offset:end]):
        return None
    mark = segment[data_at:end] if kind == Kind.RESTART else segment[offset:][: _CHECKSUM.size]
    return Record(kind, number, term, int.from_bytes(mark, "little"), data_at, end)


def _checksummed(content: bytes) -> bytes:
    return _CHECKSUM.pack(zlib.crc32(content)) + content


def _intact(record: bytes | memoryview) -> bool:
    return record[: _CHECKSUM.size] == _CHECKSUM.pack(zlib.crc32(record[_CHECKSUM.size :]))


def mark_of(index: int, term: int, data: bytes) -> int:
    """The checksum of the entry's record."""
    return zlib.crc32(data, zlib.crc32(_HEAD.pack(len(data), Kind.ENTRY, index, term)))


def _segment_name(number: int) -> str:
    return f"{number:012}.log"


_END = _checksummed(_HEAD.pack(0, Kind.END, 0, 0))


class Log:
    def __init__(self, folder: Folder, segment_bytes: int) -> None:
        """Read and verify the log. Nothing is written until `repair`."""
        self.term = 0
        self.voted_for: int | None = None
        self.first = self.last = 0
        self.durable = 0  # the entries up to this one are on disk
        self._syncs: list[Sync] = []  # those that run off the loop, oldest first
        self._twin: File | None = None  # the newest segment again; see `_open_twin`
        self._folder, self._segment_bytes = folder, segment_bytes
        self._files: dict[int, File] = {}  # the newest segment, and the last other that was used
        self._oldest = 0  # the number of the oldest segment
        self._places: list[_Place] = []  # of the entries from `first` to `last`
        self._cache: dict[int, bytes] = {}
        self._cached: deque[tuple[int, int]] = deque()  # index and size, oldest first
        self._cached_bytes = 0
        self._unwritten: list[bytes] = []
        self._unconfirmed_tail = b""  # what was read beyond the last sync, until `repair`
        # The newest segment, and the offsets in it up to which it is written, added to, and zeroed.
        self._segment = self._written = self._end = self._padded = 0
        self._records = 0  # added to it since the log was opened
        if SYNCED_NAME not in folder.names():
            raise self._damage(f"the file {SYNCED_NAME!r} is missing")
        self._synced = folder.open(SYNCED_NAME)
        try:
            self._load()
        except Damaged:
            self.close()
            raise

    @staticmethod
    def create(folder: Folder, index: int = 1) -> None:
        """Replace any log here by one of a single entry, of term 0."""
        for name in *filter(SEGMENT_NAME.fullmatch, folder.names()), NOTES_NAME:
            folder.remove(name)
        first_record = _checksummed(_HEAD.pack(0, Kind.RESTART, index, 0))
        synced = _checksummed(_SYNCED.pack(1, len(first_record)))
        for name, content in (_segment_name(1), first_record), (SYNCED_NAME, synced):
            file = folder.open(name)
            file.write(0, content)
            file.sync()
            file.close()
        folder.sync()

    def repair(self) -> None:
        """Cut off a torn tail, and sync what an earlier process left in the page cache.

        After a failed fsync, Linux keeps the pages but no longer means to write them. So whatever
        is not known to be synced is written again.
        """
        file = self._file(self._segment)
        file.truncate(self._end)
        self._open_twin()
        if self._unconfirmed_tail:
            file.write(self._end - len(self._unconfirmed_tail), self._unconfirmed_tail)
            self._unconfirmed_tail = b""
        self._folder.sync()
        self.vote(self.term, self.voted_for)

    @property
    def has_unsynced(self) -> bool:
        return bool(self._unwritten)

    def term_at(self, index: int) -> int:
        return self._places[index - self.first].term

    def mark_at(self, index: int) -> int:
        return self._places[index - self.first].mark

    def end_of_term(self, index: int) -> int:
        """The last entry that has the same term as this one."""
        term = self.term_at(index)
        return self.first + bisect_right(self._places, term, key=lambda place: place.term) - 1

    def holds(self, index: int, term: int, mark: int = UNKNOWN_MARK) -> bool:
        """Is this entry in the log? Trimmed entries were committed, so they always match."""
        if not self.first <= index <= self.last:
            return index < self.first
        place = self._places[index - self.first]
        return place.term == term and marks_agree(place.mark, mark)

    def read(self, index: int) -> bytes:
        if (data := self._cache.get(index)) is not None:
            return data
        _, segment, offset, size, _ = self._places[index - self.first]
        record = self._file(segment).read(offset, size)
        if not _intact(record):
            raise self._damage(f"{_segment_name(segment)} is unreadable at byte {offset}")
        return record[_DATA_AT:]

    def append(self, index: int, term: int, data: bytes) -> None:
        assert self.first < index <= self.last + 1
        self._place(Kind.ENTRY, index, self._add_record(Kind.ENTRY, index, term, data))
        self._cache[index] = data
        self._cached.append((index, len(data) + 200))  # the bookkeeping takes about 200 bytes
        self._cached_bytes += self._cached[-1][1]

    def restart(self, index: int, term: int, mark: int) -> None:
        """Replace the whole log by the last entry that a snapshot covers."""
        place = self._add_record(Kind.RESTART, index, term, _CHECKSUM.pack(mark))
        self._place(Kind.RESTART, index, place._replace(mark=mark))

    def vote(self, term: int, voted_for: int | None) -> None:
        self.term, self.voted_for = term, voted_for
        self._add_record(Kind.VOTE, voted_for or 0, term)
        self.sync()

    def sync(self) -> None:
        """Make every write durable. After a failure the file's state is unknown: do not go on."""
        if not self._unwritten and not self._syncs:
            return
        if full := self._is_segment_full():
            self._add_record(Kind.END, 0, 0)
        file = self._write()
        if full and self._padded > self._end:
            file.truncate(self._end)
        file.sync()
        if full:
            self._note_synced(self.last, self._written)
            self._segment += 1
            self._written = self._end = self._padded = self._records = 0
            self._file(self._segment)
            self._open_twin()
            self._folder.sync()
            self._add_record(Kind.VOTE, self.voted_for or 0, self.term)
            self._write().sync()
        self._syncs.clear()
        self._note_synced(self.last, self._written)

    def begin_sync(self) -> Sync | None:
        """Write the log out, for a sync off the loop. When that has run, give it to `end_sync`.

        There is none when a new segment is due, which only `sync` begins.
        """
        if self._is_segment_full():
            return None
        file = self._write()
        if self._syncs and self._syncs[-1].file is file:
            file = self._twin or file
        self._syncs.append(Sync(file, self.last, self._written))
        return self._syncs[-1]

    def end_sync(self, sync: Sync) -> None:
        if sync in self._syncs:  # otherwise a later one has overtaken it
            del self._syncs[: self._syncs.index(sync) + 1]
            self._note_synced(sync.last, sync.end)

    def trim(self, index: int, spare_segments: int) -> bool:
        """Delete the oldest segment, if it is far enough before `index`. Say if one went."""
        oldest = self._oldest
        needed = self._places[max(index - self.first, 0)].segment
        if oldest >= needed - spare_segments:
            return False
        self.sync()
        dropped = bisect_left(self._places, oldest + 1, key=lambda place: place.segment)
        del self._places[:dropped]
        self.first += dropped
        self._oldest += 1
        if file := self._files.pop(oldest, None):
            file.close()
        self._folder.remove(_segment_name(oldest))
        self._folder.sync()  # otherwise a power cut could bring it back, and leave a gap after it
        return True

    def close(self) -> None:
        for file in filter(None, (*self._files.values(), self._synced, self._twin)):
            file.close()

    def _is_segment_full(self) -> bool:
        return self._end >= self._segment_bytes or self._records >= RECORDS_PER_SEGMENT_MAX

    def _file(self, segment: int) -> File:
        """At most two segments stay open, so that a long log cannot use up the descriptors."""
        if segment not in self._files:
            for other in self._files.keys() - {self._segment}:
                self._files.pop(other).close()
            self._files[segment] = self._folder.open(_segment_name(segment))
        return self._files[segment]

    def _open_twin(self) -> None:
        """Two syncs can run at once only through two descriptors, since the kernel reports a lost
        write once to each. It is opened before any write, so that it misses no such report."""
        if self._twin:
            self._twin.close()
        self._twin = self._folder.open(_segment_name(self._segment))

    def _add_record(self, kind: Kind, index: int, term: int, data: bytes = b"") -> _Place:
        head = _HEAD.pack(len(data), kind, index, term)
        checksum = zlib.crc32(data, zlib.crc32(head))
        self._unwritten += (_CHECKSUM.pack(checksum), head, data)
        place = _Place(term, self._segment, self._end, _DATA_AT + len(data), checksum)
        self._end += place.size
        self._records += 1
        return place

    def _write(self) -> File:
        file = self._file(self._segment)
        if self._end > self._padded and (size := self._end - self._written) <= PADDED_BYTES_MAX:
            self._padded = min(self._end + PAD_WRITES * size, self._segment_bytes)
            self._unwritten.append(bytes(max(self._padded - self._end, 0)))
        file.write(self._written, b"".join(self._unwritten))
        self._unwritten.clear()
        self._written = self._end
        while self._cached_bytes > CACHE_BYTES:
            index, size = self._cached.popleft()
            self._cache.pop(index, None)
            self._cached_bytes -= size
        return file

    def _note_synced(self, index: int, end: int) -> None:
        self.durable = index
        self._synced.write(0, _checksummed(_SYNCED.pack(self._segment, end)))

    def _place(self, kind: int, index: int, place: _Place) -> None:
        # An entry can replace ones whose segment has since been trimmed.
        if kind == Kind.RESTART or not self._places or index <= self.first:
            self._places.clear()
            self._cache.clear()
            self.first = index
        elif index > self.last + 1:
            raise self._damage(f"entries {self.last + 1} to {index - 1} are missing")
        del self._places[index - self.first :]
        self._places.append(place)
        self.last = index
        # What a sync has saved, or is saving, at this index is another entry.
        self.durable = min(self.durable, index - 1)
        for sync in self._syncs:
            sync.last = min(sync.last, index - 1)

    def _load(self) -> None:
        names = self._folder.names()
        note = self._synced.read(0, _CHECKSUM.size + _SYNCED.size)
        if len(note) < _CHECKSUM.size + _SYNCED.size or not _intact(note):
            raise self._damage(f"the file {SYNCED_NAME!r} is unreadable")
        synced_segment, synced_end = _SYNCED.unpack_from(note, _CHECKSUM.size)

        numbers = [int(name[:12]) for name in names if SEGMENT_NAME.fullmatch(name)]
        newest = max([synced_segment, *numbers])
        self._oldest = min(numbers, default=newest)
        for number in range(self._oldest, newest + 1):
            name = _segment_name(number)
            if name not in names:
                raise self._damage(f"{name} is missing")
            self._segment = number
            file = self._file(number)
            content = file.read(0, file.size())
            self._written = self._end = self._load_segment(memoryview(content))
            # A segment is synced in full before the next one is created.
            cut_short = number < newest and (self._end < len(content) or not content.endswith(_END))
            if cut_short or (number == synced_segment and self._end < synced_end):
                raise self._damage(f"{name} is unreadable at byte {self._end}")
        self._unconfirmed_tail = content[synced_end if newest == synced_segment else 0 : self._end]
        if not self._places:
            raise self._damage("it has no entries")

    def _load_segment(self, content: memoryview) -> int:
        """Take in the segment's records, and return where the readable ones end."""
        offset = 0
        while record := record_at(content, offset):
            kind, index, term, mark, _, end = record
            if kind == Kind.VOTE:
                self.term, self.voted_for = term, index or None
            elif kind != Kind.END:
                self._place(kind, index, _Place(term, self._segment, offset, end - offset, mark))
            offset = end
        return offset

    def _damage(self, what: str) -> Damaged:
        return Damaged(f"The log in {self._folder} is damaged: {what}.")
