"""What a node knows beyond its log, in one sector that is rewritten as the commit moves.

It needs no fsync, as an older or unreadable copy only claims less.
"""

import struct
import zlib

import msgspec
from msgspec import Struct

from quorumq.cluster.disk.interfaces import Folder
from quorumq.cluster.entries import LogEnd

NOTES_NAME = "notes"
_HEAD = struct.Struct("<IH")  # the checksum and the size of the rest


class Notes(Struct, array_like=True):
    committed: int = 0
    # By id, the last committed entry that each member is known to have had on its disk.
    held: dict[int, int] = {}
    # Where the log ended when this node last began to lack payloads.
    vouched_for: LogEnd | None = None


class NotesFile:
    def __init__(self, folder: Folder) -> None:
        self._file = folder.open(NOTES_NAME)
        record = self._file.read(0, self._file.size()).ljust(_HEAD.size, b"\0")
        checksum, size = _HEAD.unpack_from(record)
        content = record[_HEAD.size : _HEAD.size + size]
        is_intact = content and zlib.crc32(content) == checksum
        self.notes = msgspec.msgpack.decode(content, type=Notes) if is_intact else Notes()

    def write(self) -> None:
        content = msgspec.msgpack.encode(self.notes)
        self._file.write(0, _HEAD.pack(zlib.crc32(content), len(content)) + content)

    def sync(self) -> None:
        self._file.sync()

    def close(self) -> None:
        self._file.close()
