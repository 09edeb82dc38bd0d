"""All that a file declares. A node and `quorumq apply` read it, and `quorumq export` writes it."""

from quorumq.node.definitions import queue_tables, topic_tables
from quorumq.node.definitions.model import Definitions, queues_of
from quorumq.node.definitions.tables import Table
from quorumq.node.front.base.names import Account


def in_config(config: Table, account: Account) -> Definitions:
    found = parse(config, account)
    return found._replace(queues=queue_tables.in_order_of_creation(found.queues))


def parse(document: Table, account: Account, must_enforce: bool = False) -> Definitions:
    topics, subscriptions = topic_tables.parse(document.get("topics", {}), account, must_enforce)
    subscribed = queues_of(subscriptions)
    queues = queue_tables.parse(document.get("queues", {}), account, must_enforce, subscribed)
    return Definitions(queues, topics, subscriptions)


def as_document(found: Definitions) -> Table:
    queues = {each.name: queue_tables.as_table(each) for each in found.queues}
    if not found.topics:
        return {"queues": queues}
    return {"queues": queues, "topics": topic_tables.as_tables(found.topics, found.subscriptions)}
