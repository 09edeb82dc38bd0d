"""The steps that give a cluster certain topics and subscriptions."""

from collections.abc import Iterable

from quorumq.client.topics import tag_list
from quorumq.node.moving_in.changes import Changes
from quorumq.node.moving_in.destination import Destination, for_each
from quorumq.node.queues.attributes import is_fifo
from quorumq.node.queues.commands import PutSubscription, PutTopic

_FILTER, _SCOPE = "FilterPolicy", "FilterPolicyScope"
# These cannot be emptied, as the others can.
_DEFAULTS = {"RawMessageDelivery": "false", _SCOPE: "MessageAttributes"}


class TopicPlan(Changes[PutTopic]):
    def __init__(
        self, destination: Destination, wanted: Iterable[PutTopic], present: Iterable[PutTopic]
    ) -> None:
        super().__init__("Topics", wanted, present)
        self._destination = destination

    def set_up(self) -> None:
        for_each(self._set_up, self._changes)

    def set_policies(self) -> None:
        def set_policy(name: str) -> None:
            if (policy := self._new_attributes(name).get("Policy")) is not None:
                self._set(name, "Policy", policy)

        for_each(set_policy, self._changes)

    def _set_up(self, name: str) -> None:
        call, topic = self._destination.call_sns, self._wanted[name].topic
        attributes = {key: to for key, to in self._new_attributes(name).items() if key != "Policy"}
        removed, added = self._tag_changes(name)
        if name not in self._present:
            attributes |= {"FifoTopic": "true"} if is_fifo(topic) else {}
            call("CreateTopic", name, Name=topic, Attributes=attributes, Tags=tag_list(added))
            return
        for key, value in attributes.items():
            self._set(name, key, value)
        if removed:
            call("UntagResource", name, ResourceArn=self._arn(name), TagKeys=removed)
        if added:
            call("TagResource", name, ResourceArn=self._arn(name), Tags=tag_list(added))

    def _set(self, name: str, key: str, value: str) -> None:
        request = {"TopicArn": self._arn(name), "AttributeName": key, "AttributeValue": value}
        self._destination.call_sns("SetTopicAttributes", name, **request)

    def _arn(self, name: str) -> str:
        return self._destination.account.topic_arn(self._wanted[name].topic)


class SubscriptionPlan(Changes[PutSubscription]):
    def __init__(
        self,
        destination: Destination,
        wanted: Iterable[PutSubscription],
        present: Iterable[PutSubscription],
    ) -> None:
        super().__init__("Subscriptions", wanted, present)
        self._destination = destination

    def set_up(self) -> None:
        for_each(self._set_up, self._changes)

    def _set_up(self, name: str) -> None:
        call, wanted = self._destination.call_sns, self._wanted[name]
        if name not in self._present:
            arn = self._destination.account.topic_arn(wanted.topic)
            request = {"TopicArn": arn, "Protocol": "sqs", "Endpoint": wanted.endpoint}
            call("Subscribe", name, **request, Attributes=wanted.attributes)
            return
        arn = self._destination.subscription_arns[name]
        for key, value in self._steps(name):
            request = {"AttributeName": key, "AttributeValue": value or _DEFAULTS.get(key, "")}
            call("SetSubscriptionAttributes", name, SubscriptionArn=arn, **request)

    def _steps(self, name: str) -> list[tuple[str, str]]:
        """SNS sets one attribute at a time, and a filter in the wrong scope would drop messages.

        So a filter is lifted while its scope changes. A subscription without a filter may
        remember a scope that it does not show.
        """
        changes, wanted = self._new_attributes(name), self._wanted[name].attributes
        gains_a_filter = _FILTER in changes and _FILTER not in self._present[name].attributes
        if not (_SCOPE in changes or gains_a_filter):
            return list(changes.items())
        others = [(key, to) for key, to in changes.items() if key not in (_FILTER, _SCOPE)]
        return [*others, (_FILTER, ""), *((key, wanted.get(key, "")) for key in (_SCOPE, _FILTER))]
