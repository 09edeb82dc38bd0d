"""The cluster whose queues and topics are read and changed."""

import contextlib
from collections.abc import Callable, Container, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import msgspec

from quorumq.client import BlockingClient, Refused
from quorumq.client.dead_letters import LINK, DeadLetterLink, dead_letter_queue
from quorumq.client.topics import TOPICS
from quorumq.node.definitions.checking import define_subscription, define_topic
from quorumq.node.definitions.model import QueueDefinition, SubscriptionDefinition, TopicDefinition
from quorumq.node.front.base.names import Account
from quorumq.node.front.sns import subscription_attributes, topic_attributes
from quorumq.node.front.sqs.queue_attributes import WRITABLE
from quorumq.node.keys.rights import AccessKey, Rights

CALLS_AT_ONCE = 16
_BY_NAME = ("CreateQueue", "QuorumQ.SaveQueue", "QuorumQ.PreviewQueue")

T = TypeVar("T")
R = TypeVar("R")


def for_each(work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Several at a time. After a failure, none is begun."""
    threads = ThreadPoolExecutor(CALLS_AT_ONCE)
    try:
        return list(threads.map(work, items))
    finally:
        threads.shutdown(cancel_futures=True)


class Destination:
    def __init__(self, client: BlockingClient) -> None:
        self.client = client
        described = client.call("QuorumQ.DescribeCluster")
        self.account = Account(described["AccountId"], described["Region"])
        self.cluster_id: str = described["ClusterId"]
        self.enforces_policies: bool = described["HasKeys"]
        # During an upgrade, the node that answers may not know these two yet.
        self.follows_region: bool = described.get("FollowsRegion", False)
        self.is_secure_transport: bool = described.get("IsSecureTransport", False)

    def call(self, action: str, queue: str, **parameters: object) -> dict[str, Any]:
        address = {"QueueName" if action in _BY_NAME else "QueueUrl": queue}
        with _refusals_saying(f"{action} on {queue}"):
            return self.client.call(action, **address, **parameters)

    def call_sns(self, action: str, name: str, **parameters: object) -> dict[str, Any]:
        with _refusals_saying(f"{action} on the {name}"):
            return self.client.call(TOPICS + action, **parameters)

    def working_keys(self) -> list[AccessKey] | None:
        """Without their secrets. None if this key may not list them, or there are none."""
        try:
            found = self.client.call("QuorumQ.ListKeys")["Keys"]
        except Refused:
            return None
        return [
            AccessKey(each["Id"], "", msgspec.convert(each["Rights"], Rights))
            for each in found
            if not (each["IsRevoked"] or each.get("IsSuspended"))
        ]

    def read_topics(
        self, names: Iterable[str]
    ) -> tuple[list[TopicDefinition], list[SubscriptionDefinition]]:
        """The definitions of those that exist, and of all their subscriptions."""
        found = list(filter(None, for_each(self._read_topic, names)))
        return [topic for topic, _ in found], [each for _, its in found for each in its]

    def read(self, names: Iterable[str]) -> dict[str, QueueDefinition]:
        """The definitions of those that exist."""
        return {found.name: found for found in for_each(self._read_one, names) if found}

    def _read_one(self, name: str) -> QueueDefinition | None:
        try:
            found = self.call("GetQueueAttributes", name, AttributeNames=["All"])["Attributes"]
            tags = self.call("ListQueueTags", name).get("Tags", {})
        except Refused as error:
            if error.code.endswith("NonExistentQueue"):
                return None
            raise
        return QueueDefinition(name, only(WRITABLE, found), tags)

    def _read_topic(self, name: str) -> tuple[TopicDefinition, list[SubscriptionDefinition]] | None:
        try:
            with _refusals_saying(f"Reading the topic {name}"):
                topic = self.client.topic(self.account.topic_arn(name))
                attributes, tags, found = topic.attributes(), topic.tags(), topic.subscriptions()
        except Refused as error:
            if error.code.endswith("NotFound"):
                return None
            raise
        subscriptions = []
        for _, queue, its_attributes in sorted(found, key=lambda each: each.queue):
            given = only(subscription_attributes.WRITABLE, its_attributes)
            if target := dead_letter_queue(given):
                # It may have been stored under an earlier account id.
                given[LINK] = DeadLetterLink(self.account.arn(target)).as_text()
            subscriptions.append(define_subscription(name, queue, given, self.account))
        given = only(topic_attributes.WRITABLE, attributes)
        return define_topic(name, given, tags, self.account), subscriptions


def only(names: Container[str], attributes: dict[str, str]) -> dict[str, str]:
    return {name: value for name, value in attributes.items() if name in names}


@contextlib.contextmanager
def _refusals_saying(what: str) -> Iterator[None]:
    try:
        yield
    except Refused as error:
        raise Refused(error.code, f"{what}: {error.message}") from error
