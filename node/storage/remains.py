"""Reads what it can of a checkpoint that may be damaged, and changes none of its files."""

import ctypes
import sqlite3
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from quorumq.cluster.errors import CannotRun, Damaged
from quorumq.node.queues.rows import Header
from quorumq.node.queues.state.queue_state import QueueState
from quorumq.node.storage import reading, recount
from quorumq.node.storage.database import verified

# What SQLite raises for a damaged file depends on where the damage is.
_DAMAGE = (Damaged, sqlite3.Error, UnicodeDecodeError, MemoryError, KeyError)
_KEY_MAX = (1 << 63) - 1


def _connect(path: Path) -> sqlite3.Connection:
    """Even a read-only connection would write the -shm file, and create a write-ahead log."""
    uri = f"{path.absolute().as_uri()}?mode=ro"
    if not path.with_name(f"{path.name}-wal").exists():
        return sqlite3.connect(f"{uri}&immutable=1", uri=True)
    # In exclusive mode, SQLite keeps its index of that log in memory.
    connection = sqlite3.connect(f"{uri}&vfs=unix-none", uri=True)
    # It must never close, not even at exit: it would delete a log that it finds no use for.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(connection))
    connection.execute("PRAGMA locking_mode = EXCLUSIVE")
    return connection


class CheckpointRemains:
    def __init__(self, path: Path) -> None:
        """Nothing else may be using the file."""
        self.has_gaps = False  # has `every_payload` met a part that it could not read?
        try:
            # Beside an empty file, SQLite would delete the write-ahead log.
            is_there = path.exists() and path.stat().st_size > 0
            self._connection = _connect(path) if is_there else sqlite3.connect(":memory:")
        except sqlite3.Error as error:
            raise CannotRun(f"Cannot open {path}: {error}.") from error

    def position(self) -> bytes | None:
        with suppress(*_DAMAGE):
            return reading.summary(self._connection).position
        return None

    def state(self) -> QueueState | None:
        with suppress(*_DAMAGE):
            # All rows are verified first, as only their sum shows that one is missing.
            parts: list[reading.Values] = []
            try:
                for part in reading.whole_table(self._connection, "state"):
                    parts.append(part)
            except reading.SumDiffers:
                self._connection.execute("PRAGMA temp_store = MEMORY")
                recount.errors_in_sums(self._connection)
            return QueueState(reading.rows_in(parts))
        return None

    def wrapped_sealing_keys(self) -> bytes:
        """They are in a row of their own, which may have outlived the others."""
        header = reading.decode_row(row) if (row := self._value("state", 0)) else None
        return header.wrapped_sealing_keys if isinstance(header, Header) else b""

    def payload(self, key: int) -> bytes | None:
        return self._value("payloads", key)

    def lacks(self, key: int) -> bool:
        """Was the node catching up, and had yet to fetch this payload?"""
        with suppress(*_DAMAGE):
            query = "SELECT key FROM lacking WHERE key = ?"
            return bool(self._connection.execute(query, (key,)).fetchall())
        return False

    def every_payload(self) -> Iterator[bytes | None]:
        """In the order in which they were sent, with None for a damaged one."""
        after, stride = -1, 1
        while after < _KEY_MAX:
            with suppress(*_DAMAGE):
                query = "SELECT key FROM payloads WHERE key > ? ORDER BY key LIMIT 1"
                if not (rows := self._connection.execute(query, (after,)).fetchall()):
                    return
                if rows[0][0] > after:
                    after, stride = rows[0][0], 1
                    yield self.payload(after)
                    continue
            # Keys can be far apart, so the search for the end of the damage speeds up.
            self.has_gaps = True
            after, stride = after + stride, stride + stride // 64 + 1

    def _value(self, table: str, key: int) -> bytes | None:
        with suppress(*_DAMAGE):
            query = f"SELECT checksum, value FROM {table} WHERE key = ?"
            for checksum, value in self._connection.execute(query, (key,)).fetchall():
                return verified(key, checksum, value)
        return None
