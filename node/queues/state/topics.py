"""The topics and their subscriptions, and the indexes over their rows."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from quorumq.node.queues.containers.sorted_list import SortedList
from quorumq.node.queues.rows import Row, SubscriptionRow, TopicRow
from quorumq.node.queues.state.change_tracker import ChangeTracker


class Topic:
    def __init__(self, row: TopicRow) -> None:
        self.row, self.name = row, row.name
        self.subscriptions: dict[str, SubscriptionRow] = {}  # by queue, the oldest first
        self.filter_count = self.filter_size = 0

    @property
    def subscription_count(self) -> int:
        return len(self.subscriptions)


class Topics:
    def __init__(self, tracker: ChangeTracker) -> None:
        self.by_name: dict[str, Topic] = {}
        self.names: SortedList[str] = SortedList()
        self.subscription_count = self.filter_size = 0
        self._tracker = tracker
        self._feeding: defaultdict[str, Counter[str]] = defaultdict(Counter)  # topics, by queue

    def add(self, row: TopicRow) -> None:
        self.by_name[row.name] = Topic(row)
        self.names.add(row.name)
        self._tracker.census.define(row)

    def remove(self, topic: Topic) -> None:
        del self.by_name[topic.name]
        self.names.remove(topic.name)
        self._tracker.census.forget(topic.row)

    def put_subscription(self, row: SubscriptionRow) -> None:
        """One that replaces another keeps its place."""
        topic = self.by_name[row.topic]
        if old := topic.subscriptions.get(row.queue):
            self._count(topic, old, -1)
        topic.subscriptions[row.queue] = row
        self._count(topic, row, 1)
        self._tracker.census.define(row)

    def remove_subscription(self, row: SubscriptionRow) -> None:
        topic = self.by_name[row.topic]
        self._count(topic, topic.subscriptions.pop(row.queue), -1)
        self._tracker.census.forget(row)

    def revise(self, topic: Topic) -> None:
        topic.row.revision = self._tracker.new_key()
        self._tracker.change(topic.row)

    def count_feeding(self, queue_name: str) -> int:
        return len(self._feeding.get(queue_name, ()))

    def feeding(self, queue_name: str) -> list[Topic]:
        return [self.by_name[name] for name in sorted(self._feeding.get(queue_name, ()))]

    def note_new_policy(self, queue_name: str) -> None:
        """A front that routes by the old one must not get its next publish through."""
        for topic in self.feeding(queue_name):
            self.revise(topic)

    def rows(self) -> Iterator[Row]:
        for topic in self.by_name.values():
            yield topic.row
            yield from topic.subscriptions.values()

    def _count(self, topic: Topic, row: SubscriptionRow, sign: int) -> None:
        size = filter_size(row.attributes)
        self.subscription_count += sign
        self.filter_size += sign * size
        topic.filter_size += sign * size
        if size:
            topic.filter_count += sign
        for queue in filter(None, (row.queue, row.dead_letter_queue)):
            feeding = self._feeding[queue]
            feeding[topic.name] += sign
            if not feeding[topic.name]:
                del feeding[topic.name]
            if not feeding:
                del self._feeding[queue]


def filter_size(attributes: dict[str, str]) -> int:
    return len(attributes.get("FilterPolicy", ""))
