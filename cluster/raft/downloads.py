"""A snapshot on its way to this node, which asks for one chunk at a time."""

import hashlib
from contextlib import closing

from quorumq.cluster.disk.interfaces import File, Folder
from quorumq.cluster.machine import Machine, Snapshot
from quorumq.cluster.peers.messages import Chunk, Fetch, FetchState, Message, StateChunk

INCOMING = "incoming.snapshot"
_STEP_BYTES = 8 << 20


def remove_leftovers(folder: Folder) -> None:
    for name in folder.names():
        if ".snapshot" in name:
            folder.remove(name)


class StateDownload:
    """The state without its payloads, which is small enough to gather in memory."""

    def __init__(self, machine: Machine) -> None:
        self.is_complete = False
        self._machine = machine
        self._transfer = 0
        self._chunks: list[bytes] = []

    def request(self) -> Message:
        return FetchState(self._transfer, len(self._chunks))

    def take(self, chunk: Message) -> bool:
        """Return False for the answer to a request that was repeated."""
        if not isinstance(chunk, StateChunk):
            return False
        if chunk.number == 0 and chunk.transfer != self._transfer:
            self._transfer, self._chunks = chunk.transfer, []
        if (chunk.transfer, chunk.number) != (self._transfer, len(self._chunks)):
            return False
        self._chunks.append(chunk.data)
        self.is_complete = len(self._chunks) == chunk.count
        return True

    def load(self) -> Snapshot | None:
        return self._machine.load_state(self._chunks)

    def discard(self) -> None:
        self._chunks = []


class FileDownload:
    """A whole checkpoint, payloads included, which is all that a leader of wire version 1 sends."""

    def __init__(self, machine: Machine, folder: Folder) -> None:
        self.is_complete = False
        self.needed_bytes = 0
        self._machine, self._folder = machine, folder
        self._file: File | None = folder.open(INCOMING)
        self._digest, self._received = b"", 0

    def request(self) -> Message:
        return Fetch(self._digest, self._received)

    def take(self, chunk: Message) -> bool:
        if not (self._file and isinstance(chunk, Chunk)):
            return False
        if chunk.offset == 0 and chunk.digest != self._digest:
            self._file.truncate(0)
            self._digest, self._received = chunk.digest, 0
        if (chunk.digest, chunk.offset) != (self._digest, self._received):
            return False
        self._file.write(chunk.offset, chunk.data)
        self._received += len(chunk.data)
        if self._received % _STEP_BYTES == 0:  # one large fsync at the end would stall the disk
            self._file.sync()
        self.needed_bytes = chunk.size - self._received
        self.is_complete = not self.needed_bytes
        return True

    def load(self) -> Snapshot | None:
        """Return None if the file arrived damaged."""
        file, self._file = self._file, None
        assert file
        digest = hashlib.sha256()
        with closing(file):  # closing it once SQLite has it open would drop SQLite's locks
            file.sync()
            for offset in range(0, self._received, _STEP_BYTES):
                digest.update(file.read(offset, _STEP_BYTES))
        return self._machine.load_file(INCOMING) if digest.digest() == self._digest else None

    def discard(self) -> None:
        if self._file:
            self._file.close()
        self._folder.remove(INCOMING)
