"""Finds the intact entries of a log that may be damaged, and changes none of its files.

`Log` refuses a damaged log as a whole, as a node must. The format is in docs/storage.md.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from quorumq.cluster.disk.files import DiskFile, DiskFolder
from quorumq.cluster.disk.log import SEGMENT_NAME, Kind, Log, record_at
from quorumq.cluster.errors import Damaged

_KIND_AT = 8  # the offset of the kind in a record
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
    _flags = os.O_RDONLY


class _ReadOnlyFolder(DiskFolder):
    def open(self, name: str) -> DiskFile:
        return _ReadOnlyFile(self.path / name)


class LogRemains:
    def __init__(self, folder: Path) -> None:
        self.entries: list[Entry] = []  # in order, but some may be missing
        self._segments = [
            folder / name for name in DiskFolder(folder).names() if SEGMENT_NAME.fullmatch(name)
        ]
        self._folder = folder
        for segment, path in enumerate(self._segments):
            for kind, entry in _entries_in(path.read_bytes(), segment):
                if kind == Kind.RESTART:
                    self.entries.clear()
                while self.entries and self.entries[-1].number >= entry.number:
                    self.entries.pop()
                self.entries.append(entry)

    def damage(self) -> str | None:
        """Ask `Log`, since only it can tell damage from a write that a power cut has torn."""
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
        if record := record_at(memoryview(content), start):
            data = Span(segment, record.data_at, record.end - record.data_at)
            yield record.kind, Entry(record.number, record.term, record.mark, data)
        start = record.end if record else start + 1
