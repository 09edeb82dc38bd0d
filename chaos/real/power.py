"""Power loss for real processes. A kill leaves the page cache, so it proves nothing about fsync.

Each file has an undo log: its size at the last sync, and what each block held then that has been
changed since. A rigged node adds to it before every write, and empties it after every sync, so the
cost follows what is written and not the size of the file. To cut the power, the node is killed,
and each changed sector goes back to what was synced, or by chance does not.
"""

import contextlib
import errno
import os
import shutil
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from random import Random

from quorumq.chaos.simulation.disk import SECTOR_BYTES

BLOCK_BYTES = 64 << 10
_SIZE = struct.Struct("<Q")
_RECORD = struct.Struct(f"<Q{BLOCK_BYTES}s")  # a block's offset, and its synced content


@dataclass
class _Known:
    """What a process remembers of an undo log, to spare itself system calls."""

    synced_size: int
    saved: set[int] = field(default_factory=set)


@contextlib.contextmanager
def _opened(path: Path, flags: int = os.O_RDWR) -> Iterator[int]:
    descriptor = os.open(path, flags, 0o600)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _synced_size(undo: int) -> int:
    """A file that was never synced has no size in its undo log, and counts as empty."""
    return int(_SIZE.unpack(os.pread(undo, _SIZE.size, 0).ljust(_SIZE.size, b"\0"))[0])


def _record_offsets(undo: int) -> range:
    """A kill may have cut the last record short. Its write never began, so it is left out."""
    return range(_SIZE.size, os.fstat(undo).st_size - _RECORD.size + 1, _RECORD.size)


def _blocks(start: int, end: int) -> range:
    return range(start - start % BLOCK_BYTES, end, BLOCK_BYTES) if start < end else range(0)


class UndoLogs:
    def __init__(self, data: Path) -> None:
        self._data, self._folder = data, data.with_name(f"{data.name}.undo")
        self._known: dict[Path, _Known] = {}

    def note_open(self, path: Path) -> None:
        self._known.pop(path, None)  # the name may belong to another file by now

    def before_change(self, path: Path, start: int, end: int) -> None:
        with contextlib.suppress(FileNotFoundError):  # it was deleted while open
            if not (known := self._known.get(path)):
                with self._undo_log(path) as undo:
                    known = self._known[path] = _Known(_synced_size(undo))
            if unsaved := set(_blocks(start, min(end, known.synced_size))) - known.saved:
                with self._undo_log(path) as undo, _opened(path) as file:
                    records = [_RECORD.pack(at, os.pread(file, BLOCK_BYTES, at)) for at in unsaved]
                    log_end = _SIZE.size + len(_record_offsets(undo)) * _RECORD.size
                    os.pwrite(undo, b"".join(records), log_end)
                known.saved |= unsaved

    def note_sync(self, path: Path) -> None:
        self._known.pop(path, None)
        with contextlib.suppress(FileNotFoundError), self._undo_log(path) as undo:
            os.pwrite(undo, _SIZE.pack(path.stat().st_size), 0)
            os.ftruncate(undo, _SIZE.size)

    def forget_deleted(self) -> None:
        for link in self._folder.glob("*.link"):
            if link.stat().st_nlink == 1:
                link.with_suffix("").unlink(missing_ok=True)
                link.unlink()
        for path in list(self._known):
            if not path.exists():
                self._known.pop(path, None)

    def accept_as_synced(self) -> None:
        """For a stopped node whose files were changed on purpose."""
        shutil.rmtree(self._folder, ignore_errors=True)
        for path in self._files():
            self.note_sync(path)

    def lose_power(self, random: Random, with_sqlite: bool) -> int:
        """Return how many unsynced bytes were lost."""
        survival, lost = random.choice([0, 0, 0.5, 0.9]), 0
        for path in self._files():
            if with_sqlite or ".db" not in path.name:
                with self._undo_log(path) as undo, _opened(path) as file:
                    lost += _lose_unsynced(file, undo, random, survival)
        self.accept_as_synced()
        return lost

    def _files(self) -> Iterator[Path]:
        for pattern in "*", "group-*/*":
            for path in sorted(self._data.glob(pattern)):
                if path.is_file() and not path.name.endswith("-shm"):  # only a cache
                    yield path

    def _undo_log(self, path: Path) -> contextlib.AbstractContextManager[int]:
        """Undo logs go by inode, which a rename keeps. A hard link stops it being used again."""
        undo = self._folder / str(path.stat().st_ino)
        if not undo.exists():
            self._folder.mkdir(exist_ok=True)
            try:
                undo.with_suffix(".link").hardlink_to(path)
            except OSError as error:  # a tmpfs cannot be linked to, but reuses no inode either
                if error.errno not in (errno.EEXIST, errno.EXDEV):
                    raise
        return _opened(undo, os.O_RDWR | os.O_CREAT)


def _lose_unsynced(file: int, undo: int, random: Random, survival: float) -> int:
    # A restarted process may have saved a block again, so the oldest record wins.
    records = (os.pread(undo, _RECORD.size, at) for at in reversed(_record_offsets(undo)))
    saved: dict[int, bytes] = dict(map(_RECORD.unpack, records))
    synced_size, current_size = _synced_size(undo), os.fstat(file).st_size
    size = current_size if random.random() < survival else synced_size
    lost = max(current_size - size, 0)
    for offset in sorted({*saved, *_blocks(synced_size, size)}):
        length = max(min(BLOCK_BYTES, size - offset), 0)
        current = os.pread(file, length, offset)
        synced = saved.get(offset, current)[: max(synced_size - offset, 0)]
        kept = bytearray(synced[:length].ljust(length, b"\0"))
        for start in range(0, len(current), SECTOR_BYTES):
            sector = slice(start, min(start + SECTOR_BYTES, len(current)))
            if kept[sector] != current[sector]:
                if random.random() < survival:
                    kept[sector] = current[sector]
                else:
                    lost += sector.stop - start
        os.pwrite(file, kept, offset)
    os.ftruncate(file, size)
    return lost
