"""What a front remembers of queues and topics, to spare itself reading or compiling it again."""

import time
from collections.abc import Mapping
from typing import Generic, TypeVar

KEEP_S = 150.0
BYTES_MAX = 128 << 20

Key = TypeVar("Key")
Value = TypeVar("Value")


def share_of_one_front(fronts: int, buffer_bytes: int) -> int:
    return min(buffer_bytes // fronts, BYTES_MAX)


class Cache(Generic[Key, Value]):
    """Nobody tells a front what has been deleted, so it forgets what has gone unused for a while.

    It forgets only when it is given something, and always keeps all that it was last given. A
    check of rights relies on that. The caches of cachetools do not promise it, and are slower.
    """

    def __init__(self, bytes_max: int) -> None:
        self._bytes_max = bytes_max
        self.clear()

    def clear(self) -> None:
        self._used: dict[Key, tuple[Value, int]] = {}  # since the period began
        self._unused: dict[Key, tuple[Value, int]] = {}
        self._bytes, self._period_began_at = 0, time.monotonic()

    def get(self, key: Key) -> Value | None:
        if key in self._unused:
            self._used.setdefault(key, self._unused.pop(key))
        entry = self._used.get(key)
        return entry[0] if entry else None

    def add(self, entries: Mapping[Key, tuple[Value, int]]) -> None:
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


def _bytes_of(entries: Mapping[Key, tuple[Value, int]]) -> int:
    return sum(size for _, size in entries.values())
