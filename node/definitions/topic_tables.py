"""The [topics] tables of a config file, with those of their subscriptions."""

from collections.abc import Iterable

from quorumq.client.dead_letters import dead_letter_queue
from quorumq.node.definitions import queue_tables
from quorumq.node.definitions.tables import (
    Table,
    WrongTable,
    named,
    pop_tags,
    reading,
    texts_of,
    written,
)
from quorumq.node.front.base.documents import mean_the_same
from quorumq.node.front.base.names import Account
from quorumq.node.front.sns import subscription_attributes, topic_attributes
from quorumq.node.front.sns.names import TOPIC_NAME
from quorumq.node.queues.attributes import compact, is_fifo
from quorumq.node.queues.commands import PutSubscription, PutTopic


def parse(
    tables: object, account: Account, must_enforce: bool
) -> tuple[list[PutTopic], list[PutSubscription]]:
    topics, subscriptions = [], []
    for name, table in named(tables, "topic", "topics.NAME"):
        inner, header = table.pop("subscriptions", {}), f"topics.{name}.subscriptions"
        with reading(f"topics.{name}"):
            topics.append(_topic(name, table, account, must_enforce))
        for queue, its_table in named(inner, "subscription", f"{header}.QUEUE"):
            with reading(f"{header}.{queue}"):
                subscriptions.append(_subscription(name, queue, its_table, account))
    return topics, subscriptions


def as_tables(topics: Iterable[PutTopic], subscriptions: Iterable[PutSubscription]) -> Table:
    """What `parse` reads back as the same definitions."""
    tables = {each.topic: written(each.attributes, each.tags) for each in topics}
    for each in subscriptions:
        table = written(each.attributes, {})
        table.pop("max_receive_count", None)  # SNS stores one if it is given, and ignores it
        tables[each.topic].setdefault("subscriptions", {})[each.target] = table
    return tables


def define_topic(
    name: str,
    given: dict[str, str],
    tags: dict[str, str],
    account: Account,
    must_enforce: bool = False,
) -> PutTopic:
    """It is checked as CreateTopic would check it, and holds no attribute that has its default."""
    checked = topic_attributes.checked(name, given, account, must_enforce)
    default_policy = topic_attributes.default_policy(name, account)
    if mean_the_same("Policy", checked.get("Policy", ""), default_policy):
        del checked["Policy"]
    attributes = topic_attributes.merged({}, checked)
    return PutTopic(
        topic=name,
        revision=0,
        attributes=attributes,
        tags=topic_attributes.checked_tags(tags.items(), {}),
    )


def define_subscription(
    topic: str, queue: str, given: dict[str, str], account: Account
) -> PutSubscription:
    """Likewise for Subscribe. The node that creates it fills in the origin."""
    subscription_attributes.queue_at("sqs", endpoint := account.arn(queue), topic, account)
    attributes = subscription_attributes.changed({}, given, topic, queue, account)
    if "FilterPolicy" not in attributes:  # SNS would not show the scope, so it would always differ
        attributes.pop("FilterPolicyScope", None)
    principal = f"arn:aws:iam::{account.id}:root"
    return PutSubscription(
        topic=topic,
        revision=0,
        target=queue,
        replaces=0,
        dead_letter_queue=dead_letter_queue(attributes),
        endpoint=endpoint,
        attributes=attributes,
        principal=principal,
        origin="",
    )


def queues_of(subscriptions: Iterable[PutSubscription]) -> set[str]:
    return {name for each in subscriptions for name in (each.target, each.dead_letter_queue)} - {""}


def _topic(name: str, table: Table, account: Account, must_enforce: bool) -> PutTopic:
    if not TOPIC_NAME.fullmatch(name):
        raise WrongTable("a name has up to 256 letters, digits, hyphens and underscores.")
    tags, given = pop_tags(table), texts_of(table)
    if is_fifo(name) and given.get("FifoTopic", "").lower() == "false":
        raise WrongTable("a topic whose name ends in .fifo is a FIFO topic.")
    return define_topic(name, given, tags, account, must_enforce)


def _subscription(topic: str, queue: str, table: Table, account: Account) -> PutSubscription:
    queue_tables.check_name(queue)
    if "dead_letter_queue" in table:
        arn = account.arn(table.pop("dead_letter_queue"))
        table["RedrivePolicy"] = compact({"deadLetterTargetArn": arn})
    return define_subscription(topic, queue, texts_of(table), account)
