"""What must change about the definitions of one kind: queues, topics or subscriptions."""

import json
from collections.abc import Container, Iterable, Iterator
from typing import Generic, TypeVar

from quorumq.node.queues.attributes import statements_in
from quorumq.node.queues.commands import CreateQueue, PutSubscription, PutTopic
from quorumq.node.queues.differences import Differences, name_of

D = TypeVar("D", CreateQueue, PutTopic, PutSubscription)


class Changes(Generic[D]):
    def __init__(
        self, kind: str, wanted: Iterable[D], present: Iterable[D], only_named: Container[str] = ()
    ) -> None:
        """One that is only named must exist, with any settings."""
        self.kind = kind
        self._wanted: dict[str, D] = {name_of(each): each for each in wanted}
        self._present: dict[str, D] = {name_of(each): each for each in present}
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

    def dangers(self) -> Iterator[str]:
        for name, changes in self._changes.items():
            now_denied, then_denied = map(_denials_in, changes.attributes.get("Policy", ("", "")))
            if any(statement not in then_denied for statement in now_denied):
                yield f"The policy of {name} loses or changes a Deny."

    def _new_attributes(self, name: str) -> dict[str, str]:
        return {key: to for key, (_, to) in self._changes[name].attributes.items()}

    def _tag_changes(self, name: str) -> tuple[list[str], dict[str, str]]:
        """The keys to remove, and the tags to set."""
        tags = self._changes[name].tags
        removed = [key for key, (_, to) in tags.items() if to is None]
        return removed, {key: to for key, (_, to) in tags.items() if to is not None}


def _denials_in(policy: str) -> list[dict[str, object]]:
    statements = statements_in(json.loads(policy or "{}"))
    return [statement for statement in statements if statement.get("Effect") != "Allow"]
