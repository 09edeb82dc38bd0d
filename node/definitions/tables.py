"""What the tables of queues, topics and subscriptions have in common."""

import contextlib
import json
import re
from collections.abc import Iterator
from typing import Any

from quorumq.client.dead_letters import LINK, DeadLetterLink
from quorumq.client.parameters import as_text
from quorumq.cluster.errors import CannotRun
from quorumq.node.front.errors import ApiError

Table = dict[str, Any]

_NUMBER_OR_BOOLEAN = re.compile("0|[1-9][0-9]{0,15}|true|false")
_ALWAYS_TEXT = ("KmsMasterKeyId", "DisplayName")


class WrongTable(Exception):
    """Says what is wrong. `reading` adds where."""


@contextlib.contextmanager
def reading(header: str) -> Iterator[None]:
    try:
        yield
    except (ApiError, WrongTable) as error:
        problem = error.message if isinstance(error, ApiError) else error
        raise CannotRun(f"[{header}] is wrong: {problem}") from None


def named(tables: object, what: str, header: str) -> Iterator[tuple[str, Table]]:
    """Each table is a copy, which the caller may take apart."""
    if not isinstance(tables, dict) or not all(isinstance(each, dict) for each in tables.values()):
        raise CannotRun(f"Write each {what} as a table: [{header}].")
    for name, table in tables.items():
        rest = dict(table)
        if isinstance(rest.get("fifo"), dict):  # [queues.jobs.fifo], with no quotes
            yield f"{name}.fifo", dict(rest.pop("fifo"))
            if not rest:
                continue
        yield name, rest


def texts_of(table: Table) -> dict[str, str]:
    try:
        return as_text(table)
    except TypeError:  # JSON has a form for each of TOML's other types
        raise WrongTable("a date or a time must be in quotes.") from None


def pop_tags(table: Table) -> dict[str, str]:
    if not isinstance(tags := table.pop("tags", {}), dict):
        raise WrongTable('tags must be a table, such as { team = "billing" }.')
    return texts_of(tags)


def written(attributes: dict[str, str], tags: dict[str, str]) -> Table:
    """A link to a dead-letter queue is written by that queue's name."""
    table: Table = {}
    for name, text in attributes.items():
        if name == LINK:
            link = DeadLetterLink.from_text(text)
            table["dead_letter_queue"] = link.queue
            if link.max_receives is not None:
                table["max_receive_count"] = link.max_receives
        elif name not in _ALWAYS_TEXT and _NUMBER_OR_BOOLEAN.fullmatch(text):
            table[name] = json.loads(text)
        else:
            table[name] = text
    if tags:
        table["tags"] = tags
    return table
