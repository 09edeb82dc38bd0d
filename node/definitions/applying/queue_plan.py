"""The steps that give a cluster certain queues."""

from collections.abc import Sequence
from functools import partial

from quorumq.client.dead_letters import LINK, dead_letter_queue
from quorumq.cluster.errors import CannotRun
from quorumq.node.definitions.applying.changes import PlannedChanges
from quorumq.node.definitions.applying.destination import Destination, for_each, only
from quorumq.node.definitions.model import QueueDefinition
from quorumq.node.queues.attributes import accepts_dead_letters

_ALLOWED_SOURCES, _POLICY = "RedriveAllowPolicy", "Policy"
# These are set once all queues are there. A link needs its dead-letter queue to exist, a list of
# allowed sources could forbid a link, and a policy could deny any of the other steps.
_LATER = (LINK, _ALLOWED_SOURCES, _POLICY)


class QueuePlan(PlannedChanges[QueueDefinition]):
    def __init__(self, destination: Destination, wanted: Sequence[QueueDefinition]) -> None:
        self._destination = destination
        present = destination.read(each.name for each in wanted).values()
        only_named = {each.name for each in wanted if each.is_only_named}
        super().__init__("Queues", wanted, present, only_named)
        self._late_links = set(filter(self._must_wait_to_link, self._changes))

    def set_up(self) -> None:
        for_each(self._set_up, self._changes)
        for_each(partial(self._set, LINK), self._changes.keys() - self._late_links)
        for_each(partial(self._set, _ALLOWED_SOURCES), self._changes)
        for_each(partial(self._set, LINK), self._late_links)

    def set_policies(self) -> None:
        for_each(partial(self._set, _POLICY), self._changes)

    def changes_of(self, name: str) -> dict[str, str]:
        return self._new_attributes(name) if name in self._changes else {}

    def _must_wait_to_link(self, name: str) -> bool:
        """A link is made under its target's present list of sources, or else under the new one."""
        target = dead_letter_queue(self._new_attributes(name))
        present = self._present.get(target)
        if present is None or target == name or accepts_dead_letters(present.attributes, name):
            return False
        changed = self.changes_of(target)
        after = {each: value for each, value in (present.attributes | changed).items() if value}
        if not accepts_dead_letters(after, name):
            raise CannotRun(
                f"The {_ALLOWED_SOURCES} of {target} does not let {name} use it as a dead-letter "
                "queue. Nothing was changed."
            )
        return True

    def _preview(self, name: str) -> list[str]:
        if name not in self._present:
            return []
        attributes = self._new_attributes(name)
        answer = self._destination.call("QuorumQ.PreviewQueue", name, Attributes=attributes)
        return list(answer["Dangers"])

    def _set_up(self, name: str) -> None:
        call, wanted = self._destination.call, self._wanted[name]
        if name not in self._present:
            first = {
                each: to for each, to in wanted.attributes_in_force.items() if each not in _LATER
            }
            call("CreateQueue", name, Attributes=first, tags=wanted.tags)
            return
        first = {each: to for each, to in self._new_attributes(name).items() if each not in _LATER}
        if first or self._new_tags(name):
            call("QuorumQ.SaveQueue", name, Attributes=first, Tags=self._new_tags(name))

    def _set(self, attribute: str, name: str) -> None:
        """Unlike SaveQueue, SQS's action lets a queue link to itself, as one from AWS may."""
        if attributes := only([attribute], self._new_attributes(name)):
            self._destination.call("SetQueueAttributes", name, Attributes=attributes)
