"""The file operations that replication needs. `files.py` supplies them, and so can a simulator.

Nothing is durable until `sync`: the file's for its content, the folder's for its names.
"""

from typing import Protocol


class File(Protocol):
    def size(self) -> int: ...
    def read(self, offset: int, size: int) -> bytes: ...
    def write(self, offset: int, data: bytes) -> None: ...
    def truncate(self, size: int) -> None: ...
    def close(self) -> None: ...
    def sync(self) -> None:
        """Any thread may call it. It waits for an earlier sync of this object, and fails if that
        one failed."""


class Folder(Protocol):
    def names(self) -> list[str]: ...
    def open(self, name: str) -> File:
        """Open the file, creating it if need be."""

    def remove(self, name: str) -> None:
        """Remove the file, if it exists."""

    def sync(self) -> None: ...
