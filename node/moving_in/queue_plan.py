"""What must change for a cluster to have certain queues, and an order in which that works.

Each step can be taken again, so a plan that was cut short is finished by making it anew.
"""

import json
from collections.abc import Collection, Iterator, Sequence
from functools import partial

from quorumq.node.moving_in.destination import Destination, for_each
from quorumq.node.queues.attributes import dead_letter_target, statements_in
from quorumq.node.queues.commands import CreateQueue
from quorumq.node.queues.differences import Declared, Differences, complete

# A link needs its target, and either policy could forbid a link or a tag.
_LINK, _POLICIES = "RedrivePolicy", ("RedriveAllowPolicy", "Policy")
_LATER = (_LINK, *_POLICIES)


class Plan:
    def __init__(self, destination: Destination, wanted: Sequence[Declared]) -> None:
        self._destination = destination
        self._wanted = {definition.queue: definition for definition, _ in wanted}
        self._present = destination.read(self._wanted)
        self._changes: dict[str, Differences] = {}
        for definition, has_table in sorted(wanted, key=lambda each: each.definition.queue):
            present = self._present.get(name := definition.queue)
            found = Differences.between(present or CreateQueue(name, {}, {}), definition)
            if present is None or (has_table and any(found)):
                self._changes[name] = found

    def __len__(self) -> int:
        return len(self._changes)

    def in_words(self) -> Iterator[str]:
        for name, changes in self._changes.items():
            yield f"{'Change' if name in self._present else 'Create'} {name}"
            yield from (f"  {line}" for line in changes.in_words())
        if same := len(self._wanted) - len(self._changes):
            yield f"Queues that are as they should be: {same:,}"

    def dangers(self) -> Iterator[str]:
        for name, changes in self._changes.items():
            now, then = map(int, changes.attributes.get("MessageRetentionPeriod", "00"))
            if then < now and (size := self._destination.sizes.get(name)):
                yield f"{name} has {size:,} messages. Those older than {then:,} s will be dropped."
            now_denied, then_denied = map(denials_in, changes.attributes.get("Policy", ("", "")))
            if any(statement not in then_denied for statement in now_denied):
                yield f"The policy of {name} loses or changes a Deny."

    def carry_out(self) -> None:
        for_each(self._set_up, self._changes)
        new_targets = {
            dead_letter_target(self._wanted[name].attributes)[0]
            for name, changes in self._changes.items()
            if _LINK in changes.attributes
        }
        for_each(self._lift_outgoing_allow_policy, new_targets & self._present.keys())
        for_each(partial(self._set, [_LINK]), self._changes)
        for_each(partial(self._set, _POLICIES), self._changes)

    def _set_up(self, name: str) -> None:
        call, wanted, changes = self._destination.call, self._wanted[name], self._changes[name]
        if name not in self._present:
            first = {key: to for key, to in complete(wanted).items() if key not in _LATER}
            call("CreateQueue", name, Attributes=first, tags=wanted.tags)
            return
        self._set(changes.attributes.keys() - _LATER, name)
        if removed := [key for key, (_, to) in changes.tags.items() if to is None]:
            call("UntagQueue", name, TagKeys=removed)
        if added := {key: to for key, (_, to) in changes.tags.items() if to is not None}:
            call("TagQueue", name, Tags=added)

    def _lift_outgoing_allow_policy(self, name: str) -> None:
        if name in self._changes and "RedriveAllowPolicy" in self._changes[name].attributes:
            self._destination.call(
                "SetQueueAttributes", name, Attributes={"RedriveAllowPolicy": ""}
            )

    def _set(self, which: Collection[str], name: str) -> None:
        changes = self._changes[name].attributes
        if attributes := {key: to for key, (_, to) in changes.items() if key in which}:
            self._destination.call("SetQueueAttributes", name, Attributes=attributes)


def denials_in(policy: str) -> list[dict[str, object]]:
    statements = statements_in(json.loads(policy or "{}"))
    return [statement for statement in statements if statement.get("Effect") != "Allow"]
