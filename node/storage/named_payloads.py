"""Finds the payloads that the rows of a state name.

Their keys go into temporary tables, since sets of millions would hold the GIL too long.
"""

import sqlite3
from collections.abc import Iterable, Iterator

from quorumq.node.queues.rows import Message, Row, WaitingPage
from quorumq.node.queues.shares import stored_key
from quorumq.node.queues.state import waiting
from quorumq.node.storage.database import LISTED_KEYS, listed
from quorumq.node.storage.reading import Values, rows_in


def payload_keys(rows: Iterable[Row]) -> Iterator[int]:
    for row in rows:
        if isinstance(row, Message):
            yield row.payload_key
        elif isinstance(row, WaitingPage):
            for fields in waiting.layout_of(row).iter_unpack(row.data):
                yield stored_key(fields[waiting.PAYLOAD])


def create_table(connection: sqlite3.Connection, table: str) -> None:
    connection.execute(f"DROP TABLE IF EXISTS temp.{table}")
    connection.execute(f"CREATE TABLE temp.{table} (key INTEGER PRIMARY KEY)")


def collect(connection: sqlite3.Connection, table: str, part: Values) -> None:
    keys = listed(payload_keys(rows_in([part])))
    connection.execute(f"INSERT OR IGNORE INTO temp.{table} {LISTED_KEYS}", keys)
