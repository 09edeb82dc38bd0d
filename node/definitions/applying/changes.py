"""What must change about the definitions of one kind: queues, topics or subscriptions."""

from abc import ABC, abstractmethod
from collections.abc import Container, Iterable, Iterator
from typing import Generic, TypeVar

from quorumq.node.definitions.applying.destination import for_each
from quorumq.node.definitions.differences import Differences
from quorumq.node.definitions.model import QueueDefinition, SubscriptionDefinition, TopicDefinition

D = TypeVar("D", QueueDefinition, TopicDefinition, SubscriptionDefinition)


class PlannedChanges(ABC, Generic[D]):
    def __init__(
        self, kind: str, wanted: Iterable[D], present: Iterable[D], only_named: Container[str] = ()
    ) -> None:
        """One that is only named must exist, with any settings."""
        self.kind = kind
        self._wanted: dict[str, D] = {each.title: each for each in wanted}
        self._present: dict[str, D] = {each.title: each for each in present}
        self._changes: dict[str, Differences] = {}
        for name in sorted(self._wanted):
            found = Differences.between(self._present.get(name), self._wanted[name])
            if name not in self._present or (name not in only_named and any(found)):
                self._changes[name] = found

    def __len__(self) -> int:
        return len(self._changes)

    def in_words(self) -> Iterator[str]:
        for name, changes in self._changes.items():
            yield f"{'Change' if name in self._present else 'Create'} {name}"
            yield from (f"  {line}" for line in changes.in_words())
        if same := len(self._wanted) - len(self._changes):
            yield f"{self.kind} that are as they should be: {same:,}"

    def dangers(self) -> list[str]:
        """The cluster says what they are."""
        return [danger for found in for_each(self._preview, self._changes) for danger in found]

    @abstractmethod
    def _preview(self, name: str) -> list[str]: ...

    def _new_attributes(self, name: str) -> dict[str, str]:
        return {each: to for each, (_, to) in self._changes[name].attributes.items()}

    def _new_tags(self, name: str) -> dict[str, str | None]:
        """None removes one."""
        return {each: to for each, (_, to) in self._changes[name].tags.items()}
