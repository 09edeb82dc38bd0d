"""The steps that give a cluster certain queues."""

from collections.abc import Collection, Iterator, Sequence
from functools import partial

from quorumq.node.moving_in.changes import Changes
from quorumq.node.moving_in.destination import Destination, for_each, only
from quorumq.node.queues.attributes import dead_letter_target
from quorumq.node.queues.commands import CreateQueue
from quorumq.node.queues.differences import Declared, complete

# A link needs its target, and either policy could forbid a link or a tag.
_LINK, _POLICIES = "RedrivePolicy", ("RedriveAllowPolicy", "Policy")
_LATER = (_LINK, *_POLICIES)


class QueuePlan(Changes[CreateQueue]):
    def __init__(self, destination: Destination, wanted: Sequence[Declared]) -> None:
        self._destination = destination
        present = destination.read(each.queue for each, _ in wanted).values()
        only_named = {each.queue for each, has_table in wanted if not has_table}
        super().__init__("Queues", (each for each, _ in wanted), present, only_named)

    def dangers(self) -> Iterator[str]:
        yield from super().dangers()
        for name, changes in self._changes.items():
            now, then = map(int, changes.attributes.get("MessageRetentionPeriod", "00"))
            if then < now and (size := self._destination.sizes.get(name)):
                yield f"{name} has {size:,} messages. Those older than {then:,} s will be dropped."

    def set_up(self) -> None:
        for_each(self._set_up, self._changes)
        new_targets = {
            dead_letter_target(self._wanted[name].attributes)[0]
            for name, changes in self._changes.items()
            if _LINK in changes.attributes
        }
        for_each(self._lift_outgoing_allow_policy, new_targets & self._present.keys())
        for_each(partial(self._set, [_LINK]), self._changes)

    def set_policies(self) -> None:
        for_each(partial(self._set, _POLICIES), self._changes)

    def _set_up(self, name: str) -> None:
        call, wanted, changes = self._destination.call, self._wanted[name], self._changes[name]
        if name not in self._present:
            first = {key: to for key, to in complete(wanted).items() if key not in _LATER}
            call("CreateQueue", name, Attributes=first, tags=wanted.tags)
            return
        self._set(changes.attributes.keys() - _LATER, name)
        removed, added = self._tag_changes(name)
        if removed:
            call("UntagQueue", name, TagKeys=removed)
        if added:
            call("TagQueue", name, Tags=added)

    def _lift_outgoing_allow_policy(self, name: str) -> None:
        if name in self._changes and "RedriveAllowPolicy" in self._changes[name].attributes:
            self._destination.call(
                "SetQueueAttributes", name, Attributes={"RedriveAllowPolicy": ""}
            )

    def _set(self, which: Collection[str], name: str) -> None:
        if attributes := only(which, self._new_attributes(name)):
            self._destination.call("SetQueueAttributes", name, Attributes=attributes)
