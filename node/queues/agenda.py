"""A priority queue whose items can be moved or removed in constant time."""

from heapq import heapify, heappop, heappush
from typing import Generic, TypeVar

Item = TypeVar("Item", int, str)
Priority = TypeVar("Priority", int, tuple[int, int])


class Agenda(Generic[Item, Priority]):
    __slots__ = ("_heap", "_priorities")

    def __init__(self) -> None:
        self._priorities: dict[Item, Priority] = {}
        self._heap: list[tuple[Priority, Item]] = []  # outdated pairs stay until they surface

    def __len__(self) -> int:
        return len(self._priorities)

    def set(self, item: Item, priority: Priority) -> None:
        if self._priorities.get(item) != priority:
            self._priorities[item] = priority
            heappush(self._heap, (priority, item))
            self._compact()  # `first` may never be called

    def discard(self, item: Item) -> None:
        self._priorities.pop(item, None)

    def first(self) -> tuple[Priority, Item] | None:
        """The lowest priority and its item; of equals, the lowest item."""
        self._compact()
        heap, priorities = self._heap, self._priorities
        while heap:
            first = heap[0]
            if priorities.get(first[1]) == first[0]:
                return first
            heappop(heap)
        return None

    def _compact(self) -> None:
        heap, priorities = self._heap, self._priorities
        if len(heap) > 2 * len(priorities) + 500:
            heap[:] = zip(priorities.values(), priorities, strict=True)
            heapify(heap)
