"""The cluster whose queues are read and changed."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from quorumq.client import BlockingClient, Refused
from quorumq.client.messages import COUNT_NAMES
from quorumq.node.front.sqs.names import Account
from quorumq.node.front.sqs.queue_attributes import WRITABLE
from quorumq.node.queues.commands import CreateQueue

CALLS_AT_ONCE = 16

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
        self.sizes: dict[str, int] = {}  # of the queues that have been read

    def call(self, action: str, queue: str, **parameters: object) -> dict[str, Any]:
        """A refusal names the queue."""
        address = {"QueueName" if action == "CreateQueue" else "QueueUrl": queue}
        try:
            return self.client.call(action, **address, **parameters)
        except Refused as error:
            raise Refused(error.code, f"{action} on {queue}: {error.message}") from error

    def read(self, names: Iterable[str]) -> dict[str, CreateQueue]:
        """The definitions of those that exist."""
        return {found.queue: found for found in for_each(self._read_one, names) if found}

    def _read_one(self, name: str) -> CreateQueue | None:
        try:
            found = self.call("GetQueueAttributes", name, AttributeNames=["All"])["Attributes"]
            tags = self.call("ListQueueTags", name).get("Tags", {})
        except Refused as error:
            if error.code.endswith("NonExistentQueue"):
                return None
            raise
        self.sizes[name] = sum(int(found[count]) for count in COUNT_NAMES)
        return CreateQueue(name, {key: found[key] for key in found if key in WRITABLE}, tags)
