"""All that a file declares. A node and `quorumq apply` read it, and `quorumq export` writes it."""

from quorumq.node.config import declared_queues, declared_topics
from quorumq.node.config.sources import Sources
from quorumq.node.config.tables import Table
from quorumq.node.front.base.names import Account
from quorumq.node.queues.differences import Definitions


def in_config(sources: Sources, account: Account) -> Definitions:
    found = parse(sources.file, account)
    return found._replace(queues=declared_queues.in_order_of_creation(found.queues))


def parse(document: Table, account: Account, must_enforce: bool = False) -> Definitions:
    topics, subscriptions = declared_topics.parse(document.get("topics", {}), account, must_enforce)
    subscribed = declared_topics.queues_of(subscriptions)
    queues = declared_queues.parse(document.get("queues", {}), account, must_enforce, subscribed)
    return Definitions(queues, topics, subscriptions)


def as_document(found: Definitions) -> Table:
    """An empty [topics] is left out, since a release without topics would refuse it."""
    queues = {each.queue: declared_queues.as_table(each) for each, _ in found.queues}
    topics = declared_topics.as_tables(found.topics, found.subscriptions)
    return {"queues": queues} | ({"topics": topics} if topics else {})
