"""What must change for a cluster to have certain definitions, and an order in which that works.

Each step can be taken again, so a plan that was cut short is finished by making it anew.
"""

from quorumq.node.definitions.applying.destination import Destination
from quorumq.node.definitions.applying.queue_plan import QueuePlan
from quorumq.node.definitions.applying.topic_plan import SubscriptionPlan, TopicPlan
from quorumq.node.definitions.model import Definitions


class Plan:
    def __init__(self, destination: Destination, wanted: Definitions) -> None:
        topics, subscriptions = destination.read_topics(each.name for each in wanted.topics)
        queues = QueuePlan(destination, wanted.queues)
        self._parts = (
            queues,
            TopicPlan(destination, wanted.topics, topics),
            SubscriptionPlan(destination, wanted.subscriptions, subscriptions, queues),
        )

    def __bool__(self) -> bool:
        return any(self._parts)

    def in_words(self) -> list[str]:
        return [line for part in self._parts for line in part.in_words()]

    def dangers(self) -> list[str]:
        return [line for part in self._parts for line in part.dangers()]

    def carry_out(self) -> list[str]:
        """Return what was done. Policies come last, since one could forbid a subscription."""
        queues, topics, _ = self._parts
        for part in self._parts:
            part.set_up()
        queues.set_policies()
        topics.set_policies()
        return [f"{part.kind} created or changed: {len(part):,}" for part in self._parts if part]
