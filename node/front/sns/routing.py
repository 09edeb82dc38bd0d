"""What a front remembers of a topic in order to publish to it. A publish names its revision."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from msgspec import structs

from quorumq.node import seam
from quorumq.node.front.base.context import Context
from quorumq.node.front.cache import Cache
from quorumq.node.front.sns.filters import Filter, compiled_bytes
from quorumq.node.front.sns.subscription_attributes import filter_of
from quorumq.node.queues.commands import Target
from quorumq.node.queues.rows import SubscriptionRow, TopicRow
from quorumq.node.sealing.publications import Signer

_ROW_BYTES = 1000  # an estimate, without its attributes and tags


@dataclass
class SubscriptionRoute:
    subscription: SubscriptionRow
    target: Target
    is_raw: bool

    @cached_property
    def filter(self) -> Filter | None:
        return filter_of(self.subscription.attributes)

    @property
    def barred_target(self) -> Target:
        return structs.replace(self.target, is_barred=True)

    @property
    def held_bytes(self) -> int:
        attributes = self.subscription.attributes
        return _row_bytes(attributes) + compiled_bytes(attributes.get("FilterPolicy", ""))


class Routing(NamedTuple):
    row: TopicRow
    routes: list[SubscriptionRoute]
    machine_version: int


class Routes:
    def __init__(self, bytes_max: int) -> None:
        self.by_topic: Cache[str, Routing] = Cache(bytes_max)
        self.signer: Signer | None = None

    def remember(self, routing: Routing) -> None:
        size = _row_bytes(routing.row.attributes | routing.row.tags)
        size += sum(route.held_bytes for route in routing.routes)
        self.by_topic.add({routing.row.name: (routing, size)})


def _row_bytes(texts: dict[str, str]) -> int:
    return _ROW_BYTES + sum(map(len, texts.values()))


def route_of(row: SubscriptionRow, found: seam.TopicDetails, context: Context) -> SubscriptionRoute:
    def is_barred(queue: str) -> bool:
        return context.bars_copies(found.policies.get(queue, ""), queue, row.topic)

    fallback = "" if is_barred(row.dead_letter_queue) else row.dead_letter_queue
    target = Target(row.queue, fallback, is_barred(row.queue))
    return SubscriptionRoute(row, target, is_raw="RawMessageDelivery" in row.attributes)
