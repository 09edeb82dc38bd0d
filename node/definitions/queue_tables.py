"""The [queues] tables of a file."""

import graphlib
from collections.abc import Iterable

from quorumq.client.dead_letters import LINK, MAX_RECEIVES_DEFAULT, DeadLetterLink
from quorumq.cluster.errors import CannotRun
from quorumq.node.definitions.checking import define_queue
from quorumq.node.definitions.model import QueueDefinition
from quorumq.node.definitions.tables import (
    Table,
    WrongTable,
    named,
    pop_tags,
    reading,
    texts_of,
    written,
)
from quorumq.node.front.base.names import QUEUE_NAME, Account
from quorumq.node.queues.attributes import defaults


def parse(
    tables: object, account: Account, must_enforce: bool, named_elsewhere: Iterable[str]
) -> list[QueueDefinition]:
    """A dead-letter queue needs no table of its own, and nor does a subscribed one."""
    queues = {}
    for name, table in named(tables, "queue", "queues.NAME"):
        with reading(f"queues.{name}"):
            queues[name] = _queue(name, table, account, must_enforce)
    only_named = set(named_elsewhere).union(*map(_targets_of, queues.values())) - queues.keys()
    implied = [QueueDefinition(name, is_only_named=True) for name in sorted(only_named)]
    return [*queues.values(), *implied]


def in_order_of_creation(queues: Iterable[QueueDefinition]) -> list[QueueDefinition]:
    """A node creates each queue in one step, so dead-letter queues come before their sources."""
    by_name = {each.name: each for each in queues}
    graph = {name: _targets_of(each) for name, each in by_name.items()}
    try:
        return [by_name[name] for name in graphlib.TopologicalSorter(graph).static_order()]
    except graphlib.CycleError as error:
        circle = " -> ".join(error.args[1])
        raise CannotRun(
            f"Dead-letter queues form a circle: {circle}. Use `quorumq apply`."
        ) from None


def as_table(queue: QueueDefinition) -> Table:
    """What `parse` reads back as the same definition. Defaults are left out."""
    usual = defaults(queue.name)
    unusual = {name: to for name, to in queue.attributes_in_force.items() if to != usual.get(name)}
    return written(unusual, queue.tags)


def check_name(name: str) -> None:
    if not QUEUE_NAME.fullmatch(name):
        raise WrongTable("a name has up to 80 letters, digits, hyphens and underscores.")


def _targets_of(queue: QueueDefinition) -> set[str]:
    return {queue.dead_letter_queue} - {"", queue.name}


def _queue(name: str, table: Table, account: Account, must_enforce: bool) -> QueueDefinition:
    check_name(name)
    tags = pop_tags(table)
    if "dead_letter_queue" in table:
        arn = account.arn(table.pop("dead_letter_queue"))
        max_receives = table.pop("max_receive_count", MAX_RECEIVES_DEFAULT)
        table[LINK] = DeadLetterLink(arn, max_receives).as_document()
    elif "max_receive_count" in table:
        raise WrongTable("max_receive_count needs a dead_letter_queue.")
    return define_queue(name, texts_of(table), tags, account, must_enforce)
