"""Finds the intact entries of a log that may be damaged, and changes none of its files.

`Log` refuses a damaged log as a whole, as a node must. The format is in docs/storage.md.
"""

import os
import re
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from quorumq.cluster.errors import Damaged
from quorumq.cluster.files import DiskFile, DiskFolder
from quorumq.cluster.log import Log

_HEAD = struct.Struct("<IIBQQ")  # checksum, size of the data, kind, index, term
_CHECKSUM_BYTES, _KIND_AT = 4, 8
_RESTART = 3
# The kind, index and term of what may be an entry. This also finds the next one after damage.
_LIKELY_ENTRY = re.compile(rb"[\x01\x03].{6}\0\0.{6}\0\0", re.DOTALL)


class Span(NamedTuple):
    segment: int
    offset: int
    size: int


class Entry(NamedTuple):
    number: int  # its index in the log
    term: int
    mark: int
    data: Span


class _ReadOnlyFile(DiskFile):
    def __init__(self, path: Path) -> None:
        self._fd = os.open(path, os.O_RDONLY)


class _ReadOnlyFolder(DiskFolder):
    def open(self, name: str) -> DiskFile:
        return _ReadOnlyFile(self.path / name)


class LogRemains:
    def __init__(self, folder: Path) -> None:
        self.entries: list[Entry] = []  # in order, but some may be missing
        self._segments = sorted(folder.glob("[0-9]" * 12 + ".log"))
        self._folder = folder
        for segment, path in enumerate(self._segments):
            for kind, entry in _entries_in(path.read_bytes(), segment):
                if kind == _RESTART:
                    self.entries.clear()
                while self.entries and self.entries[-1].number >= entry.number:
                    self.entries.pop()
                self.entries.append(entry)

    def damage(self) -> str | None:
        """A write that a power cut has torn is no damage, and only `Log` can tell."""
        try:
            Log(_ReadOnlyFolder(self._folder), segment_bytes=0).close()
        except Damaged as error:
            return str(error)
        return None

    def read(self, span: Span) -> bytes:
        with self._segments[span.segment].open("rb", buffering=0) as file:
            return os.pread(file.fileno(), span.size, span.offset)


def _entries_in(content: bytes, segment: int) -> Iterator[tuple[int, Entry]]:
    start = 0
    while match := _LIKELY_ENTRY.search(content, start + _KIND_AT):
        start = match.start() - _KIND_AT
        checksum, size, kind, index, term = _HEAD.unpack_from(content, start)
        data_at = start + _HEAD.size
        end = data_at + size
        if end > len(content) or zlib.crc32(content[start + _CHECKSUM_BYTES : end]) != checksum:
            start += 1
            continue
        mark = int.from_bytes(content[data_at:end], "little") if kind == _RESTART else checksum
        yield kind, Entry(index, term, mark, Span(segment, data_at, size))
        start = end
