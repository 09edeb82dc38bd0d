"""A queue, a topic or a subscription as data, whether it is in a file, a cluster or another SQS.

Attributes are in the normal form that the front gives them, and one that is left out has its
default. `checking.py` makes definitions from what someone has written.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from quorumq.client.dead_letters import dead_letter_queue
from quorumq.node.queues.attributes import Attributes, defaults, merge
from quorumq.node.queues.replies import Refused


@dataclass(frozen=True)
class QueueDefinition:
    name: str
    attributes: Attributes = field(default_factory=dict)
    tags: dict[str, str] = field(default_factory=dict)
    # A file may name a queue only in a link or a subscription. Then it may have any settings.
    is_only_named: bool = False

    @property
    def title(self) -> str:
        return self.name

    @property
    def dead_letter_queue(self) -> str:
        return dead_letter_queue(self.attributes)

    @property
    def attributes_in_force(self) -> Attributes:
        """With the defaults, as a queue stores them too."""
        merged = merge(defaults(self.name), self.attributes)
        assert not isinstance(merged, Refused), "a definition is checked when it is read"
        if "KmsMasterKeyId" not in merged:  # without a KMS key, SQS does not show it
            del merged["KmsDataKeyReusePeriodSeconds"]
        return merged


@dataclass(frozen=True)
class TopicDefinition:
    name: str
    attributes: Attributes
    tags: dict[str, str]

    @property
    def title(self) -> str:
        return f"topic {self.name}"

    @property
    def attributes_in_force(self) -> Attributes:
        return self.attributes


@dataclass(frozen=True)
class SubscriptionDefinition:
    topic: str
    queue: str
    attributes: Attributes

    @property
    def title(self) -> str:
        return f"subscription of {self.queue} to {self.topic}"

    @property
    def tags(self) -> dict[str, str]:
        return {}

    @property
    def dead_letter_queue(self) -> str:
        return dead_letter_queue(self.attributes)

    @property
    def attributes_in_force(self) -> Attributes:
        return self.attributes


Definition = QueueDefinition | TopicDefinition | SubscriptionDefinition


class Definitions(NamedTuple):
    queues: list[QueueDefinition]
    topics: list[TopicDefinition]
    subscriptions: list[SubscriptionDefinition]


def queues_of(subscriptions: Iterable[SubscriptionDefinition]) -> set[str]:
    """With their dead-letter queues."""
    return {name for each in subscriptions for name in (each.queue, each.dead_letter_queue) if name}
