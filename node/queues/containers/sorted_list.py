"""A sorted list in short chunks, so that no change to it takes long however large it is.

That of sortedcontainers takes up to twice as long to add and remove, which every receive does.
"""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterator
from itertools import chain
from typing import Any, Generic, TypeVar

_CHUNK_MAX = 512

Item = TypeVar("Item", bound=int | str | tuple[Any, ...])


class SortedList(Generic[Item]):
    """The items must be distinct."""

    __slots__ = ("_bounds", "_chunks", "size")

    def __init__(self) -> None:
        self.size = 0
        self._chunks: list[list[Item]] = [[]]  # a chunk is empty only if it is the only one
        self._bounds: list[Item] = []  # the lowest that each chunk after the first may hold

    def __iter__(self) -> Iterator[Item]:
        return chain.from_iterable(self._chunks)

    def first(self) -> Item:
        return self._chunks[0][0]

    def add(self, item: Item) -> None:
        number = bisect_right(self._bounds, item)
        chunk = self._chunks[number]
        insort(chunk, item)
        self.size += 1
        if len(chunk) > _CHUNK_MAX:
            half = len(chunk) // 2
            self._chunks[number : number + 1] = chunk[:half], chunk[half:]
            self._bounds.insert(number, chunk[half])

    def remove(self, item: Item) -> None:
        """The item must be there."""
        number = bisect_right(self._bounds, item)
        chunk = self._chunks[number]
        del chunk[bisect_left(chunk, item)]
        self.size -= 1
        if not chunk and self._bounds:
            del self._chunks[number], self._bounds[max(number - 1, 0)]

    def between(self, lowest: Item, end: Item) -> Iterator[Item]:
        """The items from `lowest` up to, but without, `end`."""
        chunks = self._chunks[
            bisect_right(self._bounds, lowest) : bisect_right(self._bounds, end) + 1
        ]
        return chain.from_iterable(
            chunk[bisect_left(chunk, lowest) : bisect_left(chunk, end)] for chunk in chunks
        )
