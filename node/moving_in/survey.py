"""What a migration brings: what its patterns choose, and the queues that those need."""

from collections.abc import Sequence

from quorumq.cluster.errors import CannotRun
from quorumq.node.config.declared_topics import queues_of
from quorumq.node.front.sns.names import TOPIC_NAME
from quorumq.node.front.sqs.names import QUEUE_NAME
from quorumq.node.moving_in import translation
from quorumq.node.moving_in.destination import Destination, for_each
from quorumq.node.moving_in.patterns import chosen_by
from quorumq.node.moving_in.source import Source, SourceQueue, SourceTopic
from quorumq.node.queues.attributes import dead_letter_target, name_in
from quorumq.node.queues.commands import CreateQueue, PutSubscription, PutTopic
from quorumq.node.queues.differences import Declared, Definitions


class Survey:
    def __init__(self, source: Source, cluster: Destination, patterns: Sequence[str]) -> None:
        self._source, self._cluster = source, cluster
        self.notes: list[str] = []  # on what cannot come as it is
        self.queues: dict[str, CreateQueue] = {}
        self._topics: list[PutTopic] = []
        self._subscriptions: list[PutSubscription] = []

        self._urls = source.queue_urls()
        self.chosen_queues, topics = self._choose(patterns)
        self._refuse_the_same_cluster(topics)
        for topic in topics:
            self._add_topic(topic)
        self._add_queues()
        definitions: list[CreateQueue | PutTopic] = [*self.queues.values(), *self._topics]
        if not cluster.enforces_policies and any(d.attributes.get("Policy") for d in definitions):
            self.notes.append(
                "This cluster has no access keys, so it stores policies but enforces none."
            )

    @property
    def definitions(self) -> Definitions:
        queues = list(map(Declared, self.queues.values()))
        return Definitions(queues, self._topics, self._subscriptions)

    def _choose(self, patterns: Sequence[str]) -> tuple[list[SourceQueue], list[SourceTopic]]:
        source = self._source
        try:
            arns = source.topic_arns()
        except CannotRun as error:  # it may have no SNS, or the credentials may be for SQS alone
            arns = {}
            self.notes.append(f"No topic is copied. {error}")
        try:
            if not (self._urls or arns):
                raise CannotRun(f"{source.url} lists no queue. Check its region and account.")
            queues, topics = chosen_by(patterns, self._urls, arns)
        except CannotRun as error:
            raise CannotRun(" ".join([str(error), *self.notes])) from None
        for names, rule, service in (queues, QUEUE_NAME, "SQS"), (topics, TOPIC_NAME, "SNS"):
            for name in [name for name in names if not rule.fullmatch(name)]:
                self.notes.append(f"{name}: It is left out, as {service} allows no such name.")
                names.remove(name)
        return self._describe(queues), for_each(
            source.describe_topic, map(arns.__getitem__, topics)
        )

    def _describe(self, queues: Sequence[str]) -> list[SourceQueue]:
        return for_each(self._source.describe, map(self._urls.__getitem__, queues))

    def _refuse_the_same_cluster(self, topics: Sequence[SourceTopic]) -> None:
        account = self._cluster.account
        same_arns = [
            q.attributes.get("QueueArn") == account.arn(q.name) for q in self.chosen_queues
        ]
        same_arns += [topic.arn == account.topic_arn(topic.name) for topic in topics]
        if any(same_arns) and self._source.cluster_id() == self._cluster.cluster_id:
            raise CannotRun("--from and --endpoint are the same cluster.")

    def _add_topic(self, topic: SourceTopic) -> None:
        account, notes, carried = self._cluster.account, list[str](), {}
        self._topics.append(translation.translate_topic(topic, account, notes))
        for listed in topic.subscriptions:
            if reason := translation.obstacle(topic, listed, self._urls):
                what = f"{listed['Protocol']} subscription of {listed['Endpoint']}"
                notes.append(f"The {what} is left out, as {reason}.")
            else:
                carried[name_in(listed["Endpoint"])] = listed["SubscriptionArn"]
        found = for_each(self._source.subscription_attributes, carried.values())
        for queue, attributes in zip(carried, found, strict=True):
            if subscription := translation.translate_subscription(
                topic, queue, attributes, self._urls, account, notes
            ):
                self._subscriptions.append(subscription)
        self.notes += [f"topic {topic.name}: {note}" for note in notes]

    def _add_queues(self) -> None:
        """A topic that came without one of its queues would drop that queue's copies."""
        subscribed = queues_of(self._subscriptions) - {each.name for each in self.chosen_queues}
        due = self.chosen_queues + self._bring(subscribed, "for a topic's subscription")
        while due:
            for queue in due:
                self._add_queue(queue)
            targets = {dead_letter_target(each.attributes)[0] for each in self.queues.values()}
            due = self._bring(targets - {"", *self.queues}, "as a dead-letter queue")

    def _bring(self, names: set[str], why: str) -> list[SourceQueue]:
        self.notes += [f"{name}: It comes {why}, but its messages stay." for name in sorted(names)]
        return self._describe(sorted(names))

    def _add_queue(self, queue: SourceQueue) -> None:
        notes: list[str] = []
        definition = translation.translate_queue(queue, self._cluster.account, notes)
        target, _ = dead_letter_target(definition.attributes)
        if target and target not in self._urls:
            del definition.attributes["RedrivePolicy"]
            notes.append(f"Its link is left out, as the source has no queue {target}.")
        self.queues[queue.name] = definition
        self.notes += [f"{queue.name}: {note}" for note in notes]
