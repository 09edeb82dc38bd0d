"""Power loss for real processes. A kill leaves the page cache, so it proves nothing about fsync.

A rigged node copies each file when it syncs it. To cut the power, the node is killed, and each
sector of each file that has changed since its copy goes back to the copy, or by chance does not.
"""

import contextlib
import shutil
import threading
from collections.abc import Iterator
from pathlib import Path
from random import Random

from quorumq.chaos.simulation.disk import SECTOR_BYTES


class SyncedCopies:
    def __init__(self, data: Path) -> None:
        self._data, self._copies = data, data.with_name(f"{data.name}.synced")

    def note_sync(self, path: Path) -> None:
        """Copies go by inode, which a rename keeps. A hard link stops it being used again."""
        self._copies.mkdir(exist_ok=True)
        with contextlib.suppress(FileNotFoundError):  # it was deleted while open
            copy = self._copy_of(path)
            if not copy.with_suffix(".link").exists():
                copy.with_suffix(".link").hardlink_to(path)
            draft = copy.with_suffix(f".{threading.get_ident()}")
            shutil.copyfile(path, draft)
            draft.replace(copy)

    def forget_deleted(self) -> None:
        for link in self._copies.glob("*.link"):
            if link.stat().st_nlink == 1:
                link.with_suffix("").unlink(missing_ok=True)
                link.unlink()

    def accept_as_synced(self) -> None:
        """For a stopped node whose files were changed on purpose."""
        shutil.rmtree(self._copies, ignore_errors=True)
        for path in self._files():
            self.note_sync(path)

    def lose_power(self, random: Random, with_sqlite: bool) -> int:
        """Return how many unsynced bytes were lost."""
        survival, lost = random.choice([0, 0, 0.5, 0.9]), 0
        for path in self._files():
            if ".db" in path.name and not with_sqlite:
                continue
            copy, current = self._copy_of(path), path.read_bytes()
            synced = copy.read_bytes() if copy.exists() else b""
            size = len(current if random.random() < survival else synced)
            kept = bytearray(synced[:size].ljust(size, b"\0"))
            for start in range(0, min(size, len(current)), SECTOR_BYTES):
                sector = slice(start, min(start + SECTOR_BYTES, size, len(current)))
                if kept[sector] != current[sector]:
                    if random.random() < survival:
                        kept[sector] = current[sector]
                    else:
                        lost += sector.stop - start
            lost += max(len(current) - size, 0)
            path.write_bytes(kept)
        self.accept_as_synced()
        return lost

    def _files(self) -> Iterator[Path]:
        for pattern in "*", "group-*/*":
            for path in sorted(self._data.glob(pattern)):
                if path.is_file() and not path.name.endswith("-shm"):  # only a cache
                    yield path

    def _copy_of(self, path: Path) -> Path:
        return self._copies / str(path.stat().st_ino)
