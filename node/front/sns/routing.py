"""What a front remembers of a topic in order to publish to it. A publish names its revision."""

from typing import NamedTuple

from msgspec import structs

from quorumq.node import seam
from quorumq.node.front.access import policy
from quorumq.node.front.sns.names import topic_arn
from quorumq.node.front.sqs.caller import Context
from quorumq.node.queues.commands import Target
from quorumq.node.queues.rows import SubscriptionRow, TopicRow
from quorumq.node.sealing.publications import Signer

REMEMBERED_BYTES_MAX = 128 << 20
_ROW_BYTES = 1000  # an estimate, without its attributes and tags
SERVICE = "sns.amazonaws.com"


class Route(NamedTuple):
    subscription: SubscriptionRow
    target: Target
    is_raw: bool
    has_filter: bool

    def barred(self) -> "Route":
        return self._replace(target=structs.replace(self.target, is_barred=True))


class Routing(NamedTuple):
    row: TopicRow
    routes: list[Route]


class Routes:
    def __init__(self) -> None:
        self.by_topic: dict[str, Routing] = {}
        self.signer: Signer | None = None
        self._bytes = 0

    def remember(self, routing: Routing) -> None:
        """It goes by size, as a topic that is long deleted can hold a megabyte of filters."""
        rows = [routing.row.attributes | routing.row.tags]
        rows += [route.subscription.attributes for route in routing.routes]
        size = sum(_ROW_BYTES + sum(map(len, texts.values())) for texts in rows)
        if self._bytes + size > REMEMBERED_BYTES_MAX:  # most are outdated by now
            self.by_topic.clear()
            self._bytes = 0
        self._bytes += size
        self.by_topic[routing.row.name] = routing


def route_of(row: SubscriptionRow, found: seam.TopicDetails, context: Context) -> Route:
    def is_barred(queue: str) -> bool:
        if not (context.keys.table.are_required and (text := found.policies.get(queue))):
            return False
        account = context.account
        attempt = policy.Attempt(
            account.id,
            key_id="",
            by_administrator=False,
            action="sqs:SendMessage",
            resource_arn=account.arn(queue),
            source_ip="",
            secure=True,
            service=SERVICE,
            source_arn=topic_arn(account, row.topic),
        )
        return policy.denies(text, context.policy_actions, attempt)

    fallback = "" if is_barred(row.dead_letter_queue) else row.dead_letter_queue
    is_raw, has_filter = (name in row.attributes for name in ("RawMessageDelivery", "FilterPolicy"))
    return Route(row, Target(row.queue, fallback, is_barred(row.queue)), is_raw, has_filter)
