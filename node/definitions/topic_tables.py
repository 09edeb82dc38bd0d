"""The [topics] tables of a file, with those of their subscriptions."""

from collections.abc import Iterable

from quorumq.client.dead_letters import LINK, DeadLetterLink
from quorumq.node.definitions import queue_tables
from quorumq.node.definitions.checking import define_subscription, define_topic
from quorumq.node.definitions.model import SubscriptionDefinition, TopicDefinition
from quorumq.node.definitions.tables import (
    Table,
    WrongTable,
    named,
    pop_tags,
    reading,
    texts_of,
    written,
)
from quorumq.node.front.base.names import Account
from quorumq.node.front.sns.names import TOPIC_NAME
from quorumq.node.queues.attributes import is_fifo


def parse(
    tables: object, account: Account, must_enforce: bool
) -> tuple[list[TopicDefinition], list[SubscriptionDefinition]]:
    topics, subscriptions = [], []
    for name, table in named(tables, "topic", "topics.NAME"):
        inner, header = table.pop("subscriptions", {}), f"topics.{name}.subscriptions"
        with reading(f"topics.{name}"):
            topics.append(_topic(name, table, account, must_enforce))
        for queue, its_table in named(inner, "subscription", f"{header}.QUEUE"):
            with reading(f"{header}.{queue}"):
                subscriptions.append(_subscription(name, queue, its_table, account))
    return topics, subscriptions


def as_tables(
    topics: Iterable[TopicDefinition], subscriptions: Iterable[SubscriptionDefinition]
) -> Table:
    """What `parse` reads back as the same definitions."""
    tables = {each.name: written(each.attributes, each.tags) for each in topics}
    for each in subscriptions:
        table = written(each.attributes, {})
        table.pop("max_receive_count", None)  # SNS stores one if it is given, and ignores it
        tables[each.topic].setdefault("subscriptions", {})[each.queue] = table
    return tables


def _topic(name: str, table: Table, account: Account, must_enforce: bool) -> TopicDefinition:
    if not TOPIC_NAME.fullmatch(name):
        raise WrongTable("a name has up to 256 letters, digits, hyphens and underscores.")
    tags, given = pop_tags(table), texts_of(table)
    if is_fifo(name) and given.get("FifoTopic", "").lower() == "false":
        raise WrongTable("a topic whose name ends in .fifo is a FIFO topic.")
    return define_topic(name, given, tags, account, must_enforce)


def _subscription(topic: str, queue: str, table: Table, account: Account) -> SubscriptionDefinition:
    queue_tables.check_name(queue)
    if "dead_letter_queue" in table:
        arn = account.arn(table.pop("dead_letter_queue"))
        table[LINK] = DeadLetterLink(arn).as_text()
    return define_subscription(topic, queue, texts_of(table), account)
