"""Moves a copy of a checkpoint to a follower that has fallen behind the log.

The follower pulls one chunk at a time, so heartbeats never queue behind the snapshot, and a
broken link only delays the transfer.
"""

import hashlib
import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from quorumq.cluster.entries import Position
from quorumq.cluster.files import File, Folder
from quorumq.cluster.machine import Machine, World
from quorumq.cluster.messages import Chunk, Fetch

OUTGOING, INCOMING = "outgoing.snapshot", "incoming.snapshot"
CHUNK_BYTES = 1 << 20
_STEP_BYTES = 8 * CHUNK_BYTES
SPARE_BYTES = 64 << 20
ASK_AGAIN_S = 0.5
# An export, and the log after it, outlive the last request by the time it may take to install.
KEEP_S = 20
INSTALL_BYTES_PER_S = 20 << 20

logger = logging.getLogger(__name__)


def remove_leftovers(folder: Folder) -> None:
    for name in folder.names():
        if ".snapshot" in name:
            folder.remove(name)


class _Room:
    """A snapshot needs as much space again as the checkpoint, and must not fill the disk."""

    def __init__(self, world: World, purpose: str) -> None:
        self._world, self._purpose, self._short = world, purpose, False

    def is_enough(self, size: int) -> bool:
        was_short, self._short = self._short, self._world.free_bytes() < size + SPARE_BYTES
        if self._short and not was_short:
            needed_mib = (size + SPARE_BYTES) >> 20
            logger.error("%s needs %d MiB of free disk space.", self._purpose, needed_mib)
        return not self._short


def dispose(file: File) -> None:
    """Off the loop, for a file whose name is gone. Freeing gigabytes at once would hold up every
    fsync on the disk for long enough to cost an election."""
    for size in reversed(range(0, file.size(), _STEP_BYTES)):
        file.truncate(size)
        file.sync()
    file.close()


def _digest(file: File) -> bytes:
    digest = hashlib.sha256()
    for offset in range(0, file.size(), _STEP_BYTES):
        digest.update(file.read(offset, _STEP_BYTES))
    return digest.digest()


class SnapshotSender:
    def __init__(self, machine: Machine, folder: Folder, world: World) -> None:
        self.exporting = False
        self.pinned_index: int | None = None  # the follower will need the log from here on
        self._machine, self._folder, self._world = machine, folder, world
        self._file: File | None = None
        self._digest = b""
        self._asked_at = 0.0
        self._waiting: dict[int, Fetch] = {}
        self._room = _Room(world, "Sending a snapshot to a follower")

    def answer(self, peer: int, fetch: Fetch, saved_index: int) -> None:
        self._asked_at = self._world.monotonic()
        if self._file:
            self._send(self._file, peer, fetch)
            return
        self._waiting[peer] = fetch
        if not self.exporting and self._room.is_enough(self._machine.checkpoint_bytes()):
            self.exporting, self.pinned_index = True, saved_index
            self._world.background(self._export, self._exported)

    def expire(self) -> None:
        idle_s = self._world.monotonic() - self._asked_at
        if self._file and idle_s > KEEP_S + self._file.size() / INSTALL_BYTES_PER_S:
            self.discard()

    def discard(self) -> None:
        if self._file:
            self._folder.remove(OUTGOING)
            self._world.background(partial(dispose, self._file), lambda _: None)
            self._file = self.pinned_index = None

    def _export(self) -> tuple[File, bytes]:
        self._machine.export(OUTGOING)
        file = self._folder.open(OUTGOING)
        return file, _digest(file)

    def _exported(self, export: tuple[File, bytes]) -> None:
        self._file, self._digest = export
        self.exporting = False
        while self._waiting:
            self._send(self._file, *self._waiting.popitem())

    def _send(self, file: File, peer: int, fetch: Fetch) -> None:
        if self._world.network.has_room(peer):
            offset = fetch.offset if fetch.digest == self._digest else 0
            chunk = Chunk(self._digest, file.size(), offset, file.read(offset, CHUNK_BYTES))
            self._world.network.send(peer, chunk)


@dataclass
class _Download:
    file: File
    digest: bytes
    received: int = 0


class SnapshotReceiver:
    def __init__(self, machine: Machine, folder: Folder, world: World) -> None:
        self._machine, self._folder, self._world = machine, folder, world
        self._download: _Download | None = None
        self._source: int | None = None
        self._verifying = False
        self._prepared: tuple[Position, Callable[[], None]] | None = None
        self._asked_at = float("-inf")
        self._room = _Room(world, "Catching up from a snapshot")

    def want(self, source: int) -> None:
        self._source = source
        silent = self._world.monotonic() - self._asked_at >= ASK_AGAIN_S
        if silent and not self._verifying and not self._prepared:
            self._ask(source)

    def stop(self) -> None:
        self._source = None
        if self._download:
            self._download.file.close()
            self._download = None
            self._folder.remove(INCOMING)

    def take(self, peer: int, chunk: Chunk) -> None:
        if peer != self._source or self._verifying or self._prepared:
            return
        if chunk.offset == 0 and not (self._download and self._download.digest == chunk.digest):
            self.stop()
            if not self._room.is_enough(chunk.size):
                return
            self._source = peer
            self._download = _Download(self._folder.open(INCOMING), chunk.digest)
        download = self._download
        if not download or (chunk.digest, chunk.offset) != (download.digest, download.received):
            return  # the answer to a request that we repeated
        download.file.write(chunk.offset, chunk.data)
        download.received += len(chunk.data)
        if download.received % _STEP_BYTES == 0:  # rather than flush it all at the end
            download.file.sync()
        if download.received < chunk.size:
            self._ask(peer)
        else:
            self._download, self._verifying = None, True
            self._world.background(lambda: self._verify(download), self._verified)

    def install_if(self, wanted: Callable[[Position], bool]) -> Position | None:
        """Install the snapshot, if one has arrived and is still of use."""
        if not self._prepared:
            return None
        (position, install), self._prepared = self._prepared, None
        if not wanted(position):
            self._folder.remove(INCOMING)
            return None
        install()
        return position

    def _ask(self, source: int) -> None:
        self._asked_at = self._world.monotonic()
        download = self._download
        fetch = Fetch(download.digest, download.received) if download else Fetch(b"", 0)
        self._world.network.send(source, fetch)

    def _verify(self, download: _Download) -> tuple[Position, Callable[[], None]] | None:
        download.file.sync()
        intact = _digest(download.file) == download.digest
        download.file.close()
        return self._machine.prepare(INCOMING) if intact else None

    def _verified(self, prepared: tuple[Position, Callable[[], None]] | None) -> None:
        self._verifying, self._prepared = False, prepared
        if not prepared:
            logger.warning("A snapshot arrived damaged. Fetching it again.")
            self._folder.remove(INCOMING)
