"""The [queues] tables of a config file, which `quorumq export` writes and `apply` reads too."""

import graphlib
import json
from collections.abc import Iterator
from typing import Any

from quorumq.cluster.errors import CannotRun
from quorumq.node.config.sources import Sources
from quorumq.node.front.errors import ApiError
from quorumq.node.front.sqs import queue_attributes
from quorumq.node.front.sqs.names import QUEUE_NAME, Account
from quorumq.node.front.sqs.service import POLICY_ACTIONS
from quorumq.node.queues.attributes import dead_letter_target, defaults, is_fifo, merge
from quorumq.node.queues.commands import CreateQueue
from quorumq.node.queues.differences import Declared, without_defaults
from quorumq.node.queues.replies import Refused

RECEIVE_COUNT_DEFAULT = 5


def in_config(sources: Sources, account: Account) -> list[Declared]:
    """A node creates each queue in one step, so dead-letter queues come before their sources."""
    found = parse(sources.file.get("queues", {}), account)
    by_name = {each.definition.queue: each for each in found}
    graph = {name: _targets_of(each.definition) for name, each in by_name.items()}
    try:
        return [by_name[name] for name in graphlib.TopologicalSorter(graph).static_order()]
    except graphlib.CycleError as error:
        circle = " -> ".join(error.args[1])
        raise CannotRun(
            f"Dead-letter queues form a circle: {circle}. Use `quorumq apply`."
        ) from None


def parse(tables: object, account: Account, must_enforce: bool = False) -> list[Declared]:
    """A dead-letter queue needs no table of its own."""
    commands = {
        name: _command(name, table, account, must_enforce) for name, table in _named(tables)
    }
    only_named = set().union(*map(_targets_of, commands.values())) - commands.keys()
    implied = [Declared(CreateQueue(name, {}, {}), has_table=False) for name in sorted(only_named)]
    return [*map(Declared, commands.values()), *implied]


def as_table(definition: CreateQueue) -> dict[str, Any]:
    """What `parse` reads back as the same definition."""
    table: dict[str, Any] = {}
    for name, text in without_defaults(definition).items():
        if name == "RedrivePolicy":
            table["dead_letter_queue"], table["max_receive_count"] = dead_letter_target(
                {name: text}
            )
        elif name != "KmsMasterKeyId" and (text.isdigit() or text in ("true", "false")):
            table[name] = json.loads(text)
        else:
            table[name] = text
    return table | ({"tags": definition.tags} if definition.tags else {})


def _targets_of(definition: CreateQueue) -> set[str]:
    return {dead_letter_target(definition.attributes)[0]} - {"", definition.queue}


def _named(tables: object) -> Iterator[tuple[str, dict[str, Any]]]:
    if not isinstance(tables, dict) or not all(isinstance(each, dict) for each in tables.values()):
        raise CannotRun("Write each queue as a table: [queues.NAME].")
    for name, table in tables.items():
        rest = dict(table)
        if isinstance(rest.get("fifo"), dict):  # [queues.jobs.fifo], with no quotes
            yield f"{name}.fifo", rest.pop("fifo")
            if not rest:
                continue
        yield name, rest


def _command(name: str, table: dict[str, Any], account: Account, must_enforce: bool) -> CreateQueue:
    def refusal(problem: str) -> CannotRun:
        return CannotRun(f"[queues.{name}] is wrong: {problem}")

    if not QUEUE_NAME.fullmatch(name):
        raise refusal("a name has up to 80 letters, digits, hyphens and underscores.")
    given = dict(table)
    tags = given.pop("tags", {})
    if not isinstance(tags, dict):
        raise refusal('tags must be a table, such as { team = "billing" }.')
    if "dead_letter_queue" in given:
        given["RedrivePolicy"] = {
            "deadLetterTargetArn": account.arn(given.pop("dead_letter_queue")),
            "maxReceiveCount": given.pop("max_receive_count", RECEIVE_COUNT_DEFAULT),
        }
    elif "max_receive_count" in given:
        raise refusal("max_receive_count needs a dead_letter_queue.")
    try:
        queue_attributes.check_tags(_as_text(tags))
        attributes = queue_attributes.checked(name, _as_text(given), account)
        if must_enforce:
            queue_attributes.check_enforceable(attributes, POLICY_ACTIONS, account)
    except ApiError as error:
        raise refusal(error.message) from None
    if isinstance(conflict := merge(defaults(name), attributes), Refused):
        raise refusal(conflict.message)
    target, _ = dead_letter_target(attributes)
    if target and is_fifo(target) != is_fifo(name):
        raise refusal(f"it and its dead-letter queue, {target}, must both be FIFO or neither.")
    return CreateQueue(name, attributes, _as_text(tags))


def _as_text(table: dict[str, Any]) -> dict[str, str]:
    return {
        key: value if isinstance(value, str) else json.dumps(value, default=str)
        for key, value in table.items()
    }
