"""What a front remembers of queues and topics, to spare itself reading or compiling it again."""

import time
from collections.abc import Mapping
from typing import Generic, TypeVar

KEEP_S = 150.0
BYTES_MAX = 128 << 20

Name = TypeVar("Name")
Value = TypeVar("Value")


def share_of_one_front(fronts: int, buffer_bytes: int) -> int:
    return min(buffer_bytes // fronts, BYTES_MAX)


class Cache(Generic[Name, Value]):
    """Nobody tells a front what has been deleted, so it forgets what has gone unused for a while.

    It forgets only when it is given something, and always keeps all that it was last given. A
    check of rights relies on that. The caches of cachetools do not promise it, and are slower.
    """

    def __init__(self, bytes_max: int) -> None:
        self._bytes_max = bytes_max
        self.clear()

    def clear(self) -> None:
        self._used: dict[Name, tuple[Value, int]] = {}  # since the period began
        self._unused: dict[Name, tuple[Value, int]] = {}
        self._bytes, self._period_began_at = 0, time.monotonic()

    def get(self, name: Name) -> Value | None:
        if name in self._unused:
            self._used.setdefault(name, self._unused.pop(name))
        entry = self._used.get(name)
        return entry[0] if entry else None

    def add(self, entries: Mapping[Name, tuple[Value, int]]) -> None:
        """Each value comes with an estimate of its bytes."""
        size = _bytes_of(entries)
        if (
            self._bytes + size > self._bytes_max
            or time.monotonic() > self._period_began_at + KEEP_S
        ):
            self._used, self._unused = {}, self._used
            self._bytes, self._period_began_at = _bytes_of(self._unused), time.monotonic()
        if self._bytes + size > self._bytes_max:
            self.clear()
        self._bytes += size
        self._used.update(entries)


def _bytes_of(entries: Mapping[Name, tuple[Value, int]]) -> int:
    return sum(size for _, size in entries.values())
