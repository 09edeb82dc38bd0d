"""The [queues] tables of a config file."""

import graphlib
from collections.abc import Iterable

from quorumq.cluster.errors import CannotRun
from quorumq.node.definitions.differences import Declared, without_defaults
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
from quorumq.node.front.sqs import queue_attributes
from quorumq.node.queues.attributes import dead_letter_target, defaults, is_fifo, merge
from quorumq.node.queues.commands import CreateQueue
from quorumq.node.queues.replies import Refused

RECEIVE_COUNT_DEFAULT = 5


def parse(
    tables: object, account: Account, must_enforce: bool, named_elsewhere: Iterable[str]
) -> list[Declared]:
    """A dead-letter queue needs no table of its own, and nor does a subscribed one."""
    commands = {}
    for name, table in named(tables, "queue", "queues.NAME"):
        with reading(f"queues.{name}"):
            commands[name] = _command(name, table, account, must_enforce)
    only_named = set(named_elsewhere).union(*map(_targets_of, commands.values())) - commands.keys()
    implied = [Declared(CreateQueue(name, {}, {}), has_table=False) for name in sorted(only_named)]
    return [*map(Declared, commands.values()), *implied]


def in_order_of_creation(queues: Iterable[Declared]) -> list[Declared]:
    """A node creates each queue in one step, so dead-letter queues come before their sources."""
    by_name = {each.definition.queue: each for each in queues}
    graph = {name: _targets_of(each.definition) for name, each in by_name.items()}
    try:
        return [by_name[name] for name in graphlib.TopologicalSorter(graph).static_order()]
    except graphlib.CycleError as error:
        circle = " -> ".join(error.args[1])
        raise CannotRun(
            f"Dead-letter queues form a circle: {circle}. Use `quorumq apply`."
        ) from None


def as_table(definition: CreateQueue) -> Table:
    """What `parse` reads back as the same definition."""
    return written(without_defaults(definition), definition.tags)


def check_name(name: str) -> None:
    if not QUEUE_NAME.fullmatch(name):
        raise WrongTable("a name has up to 80 letters, digits, hyphens and underscores.")


def _targets_of(definition: CreateQueue) -> set[str]:
    return {dead_letter_target(definition.attributes)[0]} - {"", definition.queue}


def _command(name: str, given: Table, account: Account, must_enforce: bool) -> CreateQueue:
    check_name(name)
    tags = pop_tags(given)
    if "dead_letter_queue" in given:
        given["RedrivePolicy"] = {
            "deadLetterTargetArn": account.arn(given.pop("dead_letter_queue")),
            "maxReceiveCount": given.pop("max_receive_count", RECEIVE_COUNT_DEFAULT),
        }
    elif "max_receive_count" in given:
        raise WrongTable("max_receive_count needs a dead_letter_queue.")
    queue_attributes.check_tags(tags)
    attributes = queue_attributes.checked(name, texts_of(given), account)
    if must_enforce:
        queue_attributes.check_enforceable(attributes, account)
    if isinstance(conflict := merge(defaults(name), attributes), Refused):
        raise WrongTable(conflict.message)
    target, _ = dead_letter_target(attributes)
    if target and is_fifo(target) != is_fifo(name):
        raise WrongTable(f"it and its dead-letter queue, {target}, must both be FIFO or neither.")
    return CreateQueue(name, attributes, tags)
