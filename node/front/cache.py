"""What a front remembers of queues and topics, to spare itself reading or compiling it again."""

import time
from collections.abc import Mapping
from typing import Generic, TypeVar

KEEP_S = 300.0

Key = TypeVar("Key")
Value = TypeVar("Value")


class Cache(Generic[Key, Value]):
    """Nobody tells a front what has been deleted, so the cache starts afresh when full or old.

    It forgets only when it is given something, and always keeps all that it was last given.
    """

    def __init__(self, bytes_max: int) -> None:
        self._bytes_max = bytes_max
        self.clear()

    def clear(self) -> None:
        self._values: dict[Key, Value] = {}
        self._bytes, self._cleared_at = 0, time.monotonic()

    def get(self, key: Key) -> Value | None:
        return self._values.get(key)

    def add(self, values: Mapping[Key, Value], size: int) -> None:
        """`size` is an estimate of the bytes that they take."""
        if self._bytes + size > self._bytes_max or time.monotonic() > self._cleared_at + KEEP_S:
            self.clear()
        self._bytes += size
        self._values.update(values)
