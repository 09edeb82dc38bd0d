"""Queues that the config file declares. They are created if missing, and otherwise left alone."""

import graphlib
import json
from collections.abc import Iterator
from typing import Any

from quorumq.cluster.errors import CannotRun
from quorumq.node.front.errors import ApiError
from quorumq.node.front.sqs import queue_attributes
from quorumq.node.front.sqs.names import QUEUE_NAME, Account
from quorumq.node.queues.attributes import dead_letter_target, is_fifo
from quorumq.node.queues.commands import CreateQueue

RECEIVE_COUNT_DEFAULT = 5


def parse(tables: object, account: Account) -> list[CreateQueue]:
    """Dead-letter queues come before their sources, and need no table of their own."""
    commands = {name: _command(name, table, account) for name, table in _named(tables)}
    targets = {name: dead_letter_target(each.attributes)[0] for name, each in commands.items()}
    graph = {name: {target} - {"", name} for name, target in targets.items()}
    try:
        order = list(graphlib.TopologicalSorter(graph).static_order())
    except graphlib.CycleError as error:
        raise CannotRun(
            f"Dead-letter queues form a circle: {' -> '.join(error.args[1])}."
        ) from None
    return [commands.get(name) or CreateQueue(name, {}, {}) for name in order]


def _named(tables: object) -> Iterator[tuple[str, dict[str, Any]]]:
    if not isinstance(tables, dict) or not all(isinstance(each, dict) for each in tables.values()):
        raise CannotRun("In the config file, write each queue as a table: [queues.NAME].")
    for name, table in tables.items():
        rest = dict(table)
        if isinstance(rest.get("fifo"), dict):  # [queues.jobs.fifo], with no quotes
            yield f"{name}.fifo", rest.pop("fifo")
            if not rest:
                continue
        yield name, rest


def _command(name: str, table: dict[str, Any], account: Account) -> CreateQueue:
    def refusal(problem: str) -> CannotRun:
        return CannotRun(f"[queues.{name}] in the config file is wrong: {problem}")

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
    except ApiError as error:
        raise refusal(error.message) from None
    target, _ = dead_letter_target(attributes)
    if target and is_fifo(target) != is_fifo(name):
        raise refusal(f"it and its dead-letter queue, {target}, must both be FIFO or neither.")
    return CreateQueue(name, attributes, _as_text(tags))


def _as_text(table: dict[str, Any]) -> dict[str, str]:
    return {
        key: value if isinstance(value, str) else json.dumps(value, default=str)
        for key, value in table.items()
    }
