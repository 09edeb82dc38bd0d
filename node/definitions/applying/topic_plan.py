"""The steps that give a cluster certain topics and subscriptions."""

from collections.abc import Iterable
from typing import Any

from quorumq.node.definitions.applying.changes import PlannedChanges
from quorumq.node.definitions.applying.destination import Destination, for_each, only
from quorumq.node.definitions.applying.queue_plan import QueuePlan
from quorumq.node.definitions.model import SubscriptionDefinition, TopicDefinition

_FILTER, _SCOPE = "FilterPolicy", "FilterPolicyScope"
# These cannot be emptied, as the others can.
_DEFAULTS = {"RawMessageDelivery": "false", _SCOPE: "MessageAttributes"}


class TopicPlan(PlannedChanges[TopicDefinition]):
    def __init__(
        self,
        destination: Destination,
        wanted: Iterable[TopicDefinition],
        present: Iterable[TopicDefinition],
    ) -> None:
        super().__init__("Topics", wanted, present)
        self._destination = destination

    def set_up(self) -> None:
        for_each(self._set_up, self._changes)

    def set_policies(self) -> None:
        def set_policy(name: str) -> None:
            if policy := only(["Policy"], self._new_attributes(name)):
                self._call("SaveTopic", name, Attributes=policy)

        for_each(set_policy, self._changes)

    def _preview(self, name: str) -> list[str]:
        if name not in self._present:
            return []
        answer = self._call("PreviewTopic", name, Attributes=self._new_attributes(name))
        return list(answer["Dangers"])

    def _set_up(self, name: str) -> None:
        attributes = {
            each: to for each, to in self._new_attributes(name).items() if each != "Policy"
        }
        tags, is_new = self._new_tags(name), name not in self._present
        if attributes or tags or is_new:
            self._call("SaveTopic", name, IsNew=is_new, Attributes=attributes, Tags=tags)

    def _call(self, action: str, name: str, **parameters: object) -> dict[str, Any]:
        return self._destination.call_sns(action, name, Name=self._wanted[name].name, **parameters)


class SubscriptionPlan(PlannedChanges[SubscriptionDefinition]):
    def __init__(
        self,
        destination: Destination,
        wanted: Iterable[SubscriptionDefinition],
        present: Iterable[SubscriptionDefinition],
        queues: QueuePlan,
    ) -> None:
        super().__init__("Subscriptions", wanted, present)
        self._destination, self._queues = destination, queues

    def set_up(self) -> None:
        for_each(self._set_up, self._changes)

    def _preview(self, name: str) -> list[str]:
        of_queue = self._queues.changes_of(self._wanted[name].queue)
        return list(self._call("PreviewSubscription", name, QueueAttributes=of_queue)["Dangers"])

    def _set_up(self, name: str) -> None:
        self._call("SaveSubscription", name, IsNew=name not in self._present)

    def _call(self, action: str, name: str, **parameters: object) -> dict[str, Any]:
        wanted, changes = self._wanted[name], self._new_attributes(name)
        if _FILTER in changes:  # without a filter, it may remember a scope that it does not show
            changes[_SCOPE] = wanted.attributes.get(_SCOPE, "")
        return self._destination.call_sns(
            action,
            name,
            TopicArn=self._destination.account.topic_arn(wanted.topic),
            Endpoint=self._destination.account.arn(wanted.queue),
            Attributes={each: value or _DEFAULTS.get(each, "") for each, value in changes.items()},
            **parameters,
        )
