"""What a migration brings: what its patterns choose, and the queues that those need."""

import fnmatch
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TypeVar

from quorumq.client.dead_letters import LINK
from quorumq.cluster.errors import CannotRun
from quorumq.node.definitions.applying.destination import Destination, for_each
from quorumq.node.definitions.model import (
    Definitions,
    QueueDefinition,
    SubscriptionDefinition,
    TopicDefinition,
    queues_of,
)
from quorumq.node.front.base.names import QUEUE_NAME
from quorumq.node.front.sns.names import TOPIC_NAME
from quorumq.node.moving_in import translation
from quorumq.node.moving_in.patterns import chosen_by
from quorumq.node.moving_in.source import Source, SourceError, SourceQueue, SourceTopic, Trouble
from quorumq.node.queues.attributes import name_in

T = TypeVar("T")


class Survey:
    def __init__(
        self,
        source: Source,
        cluster: Destination,
        patterns: Sequence[str],
        only_messages: bool,
        no_topics: bool,
    ) -> None:
        """For `only_messages` it reads no more than the chosen queues' attributes."""
        self._source, self._cluster, self._only_messages = source, cluster, only_messages
        self.notes: list[str] = []  # on what cannot come as it is
        self._queues: dict[str, QueueDefinition] = {}
        self._topics: list[TopicDefinition] = []
        self._subscriptions: list[SubscriptionDefinition] = []

        self._urls = source.queue_urls()
        # The patterns that copied the definitions must do for the messages too.
        may_name_a_topic = not all(fnmatch.filter(self._urls, pattern) for pattern in patterns)
        lists_topics = not no_topics and (may_name_a_topic or not only_messages)
        self._arns = self._list_topics() if lists_topics else {}
        listed_count = len(self._urls)
        queue_names, topic_names = self._choose(patterns)
        self.chosen_queues = self._describe(queue_names)
        self.chooses_all = len(self.chosen_queues) == listed_count
        if only_messages and not self.chosen_queues:
            raise CannotRun(
                "No queue is chosen. To move the messages of a topic's queues, name those."
            )
        self._refuse_the_same_cluster(topic_names)
        if not only_messages:
            self._add_definitions(topic_names)
        elif topic_names:
            self.notes.append("A pattern for a topic moves no messages. Name its queues for that.")

    @property
    def definitions(self) -> Definitions:
        return Definitions(list(self._queues.values()), self._topics, self._subscriptions)

    def _list_topics(self) -> dict[str, str]:
        arns: dict[str, str] = {}
        try:
            for arn in self._source.topic_arns():
                arns[name_in(arn)] = arn
        except SourceError as error:
            if error.cause is Trouble.PASSING or arns:
                raise CannotRun(f"{error} Try again, or leave them out with --no-topics.") from None
            # It has no SNS, or the credentials are for SQS alone.
            self.notes.append(f"No topic is copied. {error}")
        return arns

    def _choose(self, patterns: Sequence[str]) -> tuple[list[str], list[str]]:
        try:
            if not (self._urls or self._arns):
                raise CannotRun(f"{self._source.url} lists no queue. Check its region and account.")
            queues, topics = chosen_by(patterns, self._urls, self._arns)
        except CannotRun as error:
            raise CannotRun(" ".join([str(error), *self.notes])) from None
        for names, rule, service in (queues, QUEUE_NAME, "SQS"), (topics, TOPIC_NAME, "SNS"):
            for name in [name for name in names if not rule.fullmatch(name)]:
                self.notes.append(f"{name}: It is left out, as {service} allows no such name.")
                names.remove(name)
        return queues, topics

    def _describe(self, names: Sequence[str]) -> list[SourceQueue]:
        describe = partial(self._source.describe, with_tags=not self._only_messages)
        found = self._unless_deleted(describe, [self._urls[name] for name in names])
        for name in names:
            if self._urls[name] not in found:
                del self._urls[name]
        return list(found.values())

    def _unless_deleted(self, read: Callable[[str], T], addresses: Iterable[str]) -> dict[str, T]:
        """AWS lists a deleted queue for up to a minute, and anything may go while we read."""

        def read_one(address: str) -> tuple[str, T] | None:
            try:
                return address, read(address)
            except SourceError as error:
                if error.cause is not Trouble.GONE:
                    raise
                self.notes.append(f"{address} is left out. It is listed, but: {error.reason}")
                return None

        return dict(filter(None, for_each(read_one, addresses)))

    def _refuse_the_same_cluster(self, topics: Sequence[str]) -> None:
        account = self._cluster.account
        same_arns = [
            q.attributes.get("QueueArn") == account.arn(q.name) for q in self.chosen_queues
        ]
        same_arns += [self._arns[name] == account.topic_arn(name) for name in topics]
        may_be_the_same = any(same_arns) or self._cluster.follows_region
        if may_be_the_same and self._source.cluster_id() == self._cluster.cluster_id:
            raise CannotRun("--from and --endpoint are the same cluster.")

    def _add_definitions(self, topic_names: Sequence[str]) -> None:
        arns = [self._arns[name] for name in topic_names]
        for topic in self._unless_deleted(self._source.describe_topic, arns).values():
            self._add_topic(topic)
        self._add_queues()
        definitions: list[QueueDefinition | TopicDefinition] = [
            *self._queues.values(),
            *self._topics,
        ]
        has_policies = any(each.attributes.get("Policy") for each in definitions)
        if has_policies and not self._cluster.enforces_policies:
            self.notes.append(
                "This cluster has no access keys, so it stores policies but enforces none."
            )

    def _add_topic(self, topic: SourceTopic) -> None:
        account, notes, carried = self._cluster.account, list[str](), {}
        self._topics.append(translation.translate_topic(topic, account, notes))
        for listed in topic.subscriptions:
            if reason := translation.obstacle(topic, listed, self._urls):
                what = f"{listed['Protocol']} subscription of {listed['Endpoint']}"
                notes.append(f"The {what} is left out, as {reason}.")
            else:
                carried[listed["SubscriptionArn"]] = name_in(listed["Endpoint"])
        found = self._unless_deleted(self._source.subscription_attributes, carried)
        for arn, attributes in found.items():
            if subscription := translation.translate_subscription(
                topic, carried[arn], attributes, self._urls, account, notes
            ):
                self._subscriptions.append(subscription)
        self.notes += [f"topic {topic.name}: {note}" for note in notes]

    def _add_queues(self) -> None:
        """A topic that came without one of its queues would drop that queue's copies."""
        subscribed = queues_of(self._subscriptions) - {each.name for each in self.chosen_queues}
        due = self.chosen_queues + self._bring(subscribed, "for a topic's subscription")
        while due:
            for queue in due:
                notes: list[str] = []
                definition = translation.translate_queue(queue, self._cluster.account, notes)
                self._queues[queue.name] = definition
                self.notes += [f"{queue.name}: {note}" for note in notes]
            targets = {each.dead_letter_queue for each in self._queues.values()}
            due = self._bring(targets - self._queues.keys(), "as a dead-letter queue")
        for name, definition in self._queues.items():
            target = definition.dead_letter_queue
            if target and target not in self._queues:
                del definition.attributes[LINK]
                note = f"Its link is left out, as the source has no queue {target}."
                self.notes.append(f"{name}: {note}")

    def _bring(self, names: set[str], why: str) -> list[SourceQueue]:
        found = self._describe(sorted(names & self._urls.keys()))
        self.notes += [f"{each.name}: It comes {why}, but its messages stay." for each in found]
        return found
