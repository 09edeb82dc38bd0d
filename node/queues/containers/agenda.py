"""A priority queue whose items can be moved or removed."""

from typing import Generic, TypeVar

from quorumq.node.queues.containers.sorted_list import SortedList

Item = TypeVar("Item", int, str)
Priority = TypeVar("Priority", bound=int)


class Agenda(Generic[Item, Priority]):
    __slots__ = ("_order", "_priorities")

    def __init__(self) -> None:
        self._priorities: dict[Item, Priority] = {}
        self._order: SortedList[tuple[Priority, Item]] = SortedList()

    def __len__(self) -> int:
        return len(self._priorities)

    def set(self, item: Item, priority: Priority) -> None:
        if (earlier := self._priorities.get(item)) != priority:
            if earlier is not None:
                self._order.remove((earlier, item))
            self._priorities[item] = priority
            self._order.add((priority, item))

    def discard(self, item: Item) -> None:
        if (priority := self._priorities.pop(item, None)) is not None:
            self._order.remove((priority, item))

    def first(self) -> tuple[Priority, Item] | None:
        """The lowest priority and its item; of equals, the lowest item."""
        return self._order.first() if self._priorities else None
