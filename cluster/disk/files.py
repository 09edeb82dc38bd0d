"""`File` and `Folder` (see `interfaces.py`) on a real disk."""

import fcntl
import os
import sys
import threading
from pathlib import Path

_CLOSED = -1


class DiskFile:
    _flags = os.O_RDWR | os.O_CREAT

    def __init__(self, path: Path) -> None:
        self._fd = os.open(path, self._flags, 0o600)
        self._lock = threading.Lock()
        self._failure: OSError | None = None

    def size(self) -> int:
        return os.fstat(self._fd).st_size

    def read(self, offset: int, size: int) -> bytes:
        return os.pread(self._fd, size, offset)

    def write(self, offset: int, data: bytes) -> None:
        written = 0
        while written < len(data):  # a filling disk takes a part before it reports an error
            written += os.pwrite(self._fd, data[written:], offset + written)

    def truncate(self, size: int) -> None:
        os.ftruncate(self._fd, size)

    def sync(self) -> None:
        with self._lock:
            # The kernel reports a lost write to only one fsync, and the next one succeeds.
            if self._failure:
                raise self._failure
            try:
                if self._fd != _CLOSED:
                    _sync(self._fd)
            except OSError as error:
                self._failure = error
                raise

    def close(self) -> None:
        with self._lock:
            fd, self._fd = self._fd, _CLOSED
            os.close(fd)


def _sync(fd: int) -> None:
    if sys.platform == "darwin":  # there, fsync stops short of the drive's cache
        fcntl.fcntl(fd, fcntl.F_FULLFSYNC)
    else:
        os.fdatasync(fd)


class DiskFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def __str__(self) -> str:
        return str(self.path)

    def names(self) -> list[str]:
        """`glob` is avoided, because it makes a folder that cannot be read look empty."""
        return sorted(path.name for path in self.path.iterdir()) if self.path.exists() else []

    def open(self, name: str) -> DiskFile:
        return DiskFile(self.path / name)

    def remove(self, name: str) -> None:
        (self.path / name).unlink(missing_ok=True)

    def sync(self) -> None:
        fd = os.open(self.path, os.O_RDONLY)
        try:
            os.fsync(fd)
        finally:
            os.close(fd)


def make_folder(path: Path) -> None:
    """Create a private folder and any missing parents, durably."""
    if not path.is_dir():
        make_folder(path.parent)
        path.mkdir(mode=0o700, exist_ok=True)
        DiskFolder(path.parent).sync()


def replace_file(path: Path, content: bytes) -> None:
    """Write a private file so that a power cut leaves either its old content or its new."""
    draft = path.with_suffix(".new")
    draft.unlink(missing_ok=True)
    file = DiskFile(draft)
    try:
        file.write(0, content)
        file.sync()
    finally:
        file.close()
    draft.replace(path)
    DiskFolder(path.parent).sync()
