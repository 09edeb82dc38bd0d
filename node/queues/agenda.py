"""A priority queue whose items can be moved or removed in constant time."""

from heapq import heapify, heappop, heappush
from typing import Generic, TypeVar

_OUTDATED_KEPT = 500

Item = TypeVar("Item", int, str)
Priority = TypeVar("Priority", int, tuple[int, int])


class Agenda(Generic[Item, Priority]):
    __slots__ = ("_heap", "_priorities")

    def __init__(self) -> None:
        self._priorities: dict[Item, Priority] = {}
        self._heap: list[tuple[Priority, Item]] = []  # outdated pairs go when they reach the top

    def __len__(self) -> int:
        return len(self._priorities)

    def set(self, item: Item, priority: Priority) -> None:
        heap, priorities = self._heap, self._priorities
        if priorities.get(item) != priority:
            priorities[item] = priority
            heappush(heap, (priority, item))
            if len(heap) > 2 * len(priorities) + _OUTDATED_KEPT:
                self._compact()

    def discard(self, item: Item) -> None:
        self._priorities.pop(item, None)

    def may_have_up_to(self, priority: Priority) -> bool:
        """This is quicker than `first`. A no is certain, but a yes may be due to a removed item."""
        return bool(self._heap) and self._heap[0][0] <= priority

    def first(self) -> tuple[Priority, Item] | None:
        """The lowest priority and its item; of equals, the lowest item."""
        heap, priorities = self._heap, self._priorities
        if len(heap) > 2 * len(priorities) + _OUTDATED_KEPT:
            self._compact()
        while heap:
            priority, item = first = heap[0]
            if priorities.get(item) == priority:
                return first
            heappop(heap)
        return None

    def _compact(self) -> None:
        self._heap[:] = zip(self._priorities.values(), self._priorities, strict=True)
        heapify(self._heap)
