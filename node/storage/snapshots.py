"""Replaces a checkpoint's state by another node's, in place, keeping the payloads both name."""

import sqlite3
from collections.abc import Callable, Iterable, Iterator

import msgspec

from quorumq.node.queues import waiting
from quorumq.node.queues.rows import Message, Row, WaitingPage
from quorumq.node.queues.shares import stored_key
from quorumq.node.queues.state import QueueState
from quorumq.node.storage import reading
from quorumq.node.storage.database import LISTED_KEYS, listed
from quorumq.node.storage.reading import Values
from quorumq.node.storage.writer import Writer

_KEYS_PER_STEP = 1024  # each may rewrite a page, and the disk may be all but full
_LACKING_ROW_BYTES = 16

decode_row = msgspec.msgpack.Decoder(Row).decode
_decode_values = msgspec.msgpack.Decoder(Values).decode


def rows_in(parts: Iterable[Values]) -> Iterator[Row]:
    for part in parts:
        yield from map(decode_row, part.values())


def payload_keys(rows: Iterable[Row]) -> Iterator[int]:
    for row in rows:
        if isinstance(row, Message):
            yield row.payload_key
        elif isinstance(row, WaitingPage):
            for fields in waiting.FIELDS.iter_unpack(row.data):
                yield stored_key(fields[waiting.PAYLOAD])


class StateSnapshot:
    """Keys are compared in temporary tables, since sets of millions would hold the GIL too long."""

    def __init__(self, chunks: list[bytes], writer: Writer, shrink: Callable[[], None]) -> None:
        self.position, self._chunks = chunks[0], chunks[1:]
        self.state = QueueState(rows_in(self._parts()))
        self._writer, self._shrink = writer, shrink
        self._changed: Values = {}
        self._removed: list[int] = []

    def make_room(self, reuse_payloads: bool) -> int:
        with self._writer.connection() as connection:
            old_parts = list(reading.whole_table(connection, "state"))
            _collect_keys(connection, "old_keys", old_parts)
            _collect_keys(connection, "new_keys", self._parts())
        old: Values = {}
        while old_parts:
            old |= old_parts.pop(0)
        for part in self._parts():
            self._changed |= {key: row for key, row in part.items() if old.pop(key, b"") != row}
        self._removed = list(old)

        # A freed payload is marked as lacking, so the old state stays valid after a crash here.
        unwanted = "AND key NOT IN temp.new_keys" if reuse_payloads else ""
        step = f"SELECT key FROM temp.old_keys WHERE key > ? {unwanted} ORDER BY key LIMIT ?"
        keys = [-1]
        while keys:
            with self._writer.transaction() as transaction:
                keys = transaction.select_keys(step, (max(keys), _KEYS_PER_STEP))
                transaction.remove_payloads(keys)
                transaction.mark_lacking(keys)
            self._shrink()

        with self._writer.connection() as connection:
            [(added,)] = connection.execute(
                "SELECT count(*) FROM temp.new_keys WHERE key NOT IN temp.old_keys"
            )
        # All of it is written twice: to the write-ahead log, and from there to the file.
        return 2 * (sum(map(len, self._changed.values())) + int(added) * _LACKING_ROW_BYTES)

    def store(self) -> None:
        with self._writer.transaction() as transaction:
            transaction.position = self.position
            transaction.put_rows(self._changed, self._removed)
            transaction.execute("DELETE FROM lacking WHERE key NOT IN temp.new_keys")
            transaction.execute(
                "INSERT INTO lacking SELECT key FROM temp.new_keys WHERE key NOT IN temp.old_keys"
            )
            [(transaction.lacking,)] = transaction.execute("SELECT count(*) FROM lacking")
        with self._writer.connection() as connection:
            # Changing where temporary tables are kept drops them, and frees their memory.
            connection.executescript("PRAGMA temp_store = DEFAULT; PRAGMA temp_store = MEMORY;")

    def adopt(self) -> None:
        self._chunks, self._changed = [], {}

    def _parts(self) -> Iterator[Values]:
        return map(_decode_values, self._chunks)


def _collect_keys(connection: sqlite3.Connection, table: str, parts: Iterable[Values]) -> None:
    connection.execute(f"DROP TABLE IF EXISTS temp.{table}")
    connection.execute(f"CREATE TABLE temp.{table} (key INTEGER PRIMARY KEY)")
    for part in parts:
        keys = listed(payload_keys(rows_in([part])))
        connection.execute(f"INSERT OR IGNORE INTO temp.{table} {LISTED_KEYS}", keys)
