"""The checkpoint file: its tables, and reading and writing them.

SQLite has no page checksums, and silently drops damaged frames of its write-ahead log. So every
value has a checksum that also covers its key, and the checkpoint holds the sum of the state's
checksums, which shows a row that is missing or out of date.
"""

import json
import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from itertools import chain
from pathlib import Path

import msgspec

from quorumq.node.queues.rows import Row

# Beside a busy loop, a thread waits for the GIL after every statement, so statements are large.
_ROWS_PER_STATEMENT = 4096

_SCHEMA = """
PRAGMA page_size = 16384;
PRAGMA auto_vacuum = INCREMENTAL;
CREATE TABLE checkpoint (position BLOB NOT NULL, checksum INTEGER NOT NULL, total INTEGER NOT NULL);
CREATE TABLE state (key INTEGER PRIMARY KEY, checksum INTEGER NOT NULL, value BLOB NOT NULL);
CREATE TABLE payloads (key INTEGER PRIMARY KEY, checksum INTEGER NOT NULL, value BLOB NOT NULL);
INSERT INTO checkpoint VALUES (x'', 0, 0);
"""
_IN_LIST = "key IN (SELECT value FROM json_each(?))"

encode_row = msgspec.msgpack.Encoder().encode
_decode_row = msgspec.msgpack.Decoder(Row).decode


class Corrupt(Exception):
    pass


def _checksum(key: int, value: bytes) -> int:
    return zlib.crc32(value, key & 0xFFFFFFFF)


def _verified(key: int, checksum: object, value: object) -> bytes:
    if not isinstance(value, bytes) or checksum != _checksum(key, value):
        raise Corrupt(f"the checksum of row {key} does not match")
    return value


def connect(path: Path, mode: str) -> sqlite3.Connection:
    connection = sqlite3.connect(
        f"{path.absolute().as_uri()}?mode={mode}",
        uri=True,
        isolation_level=None,
        check_same_thread=False,  # one thread at a time, but not always the same one
    )
    if mode != "ro":
        connection.executescript(
            "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = OFF;"
            "PRAGMA journal_size_limit = 16777216; PRAGMA cache_size = -8192;"
        )
    return connection


def create(path: Path, position: bytes) -> None:
    path.touch(mode=0o600)
    with closing(connect(path, "rw")) as connection:
        connection.executescript(_SCHEMA + "PRAGMA journal_mode = WAL;")
        write(connection, position, {}, [], {}, [])


def write(
    connection: sqlite3.Connection,
    position: bytes,
    rows: dict[int, bytes],
    removed_rows: list[int],
    payloads: dict[int, bytes],
    removed_payloads: list[int],
) -> None:
    outdated = json.dumps([*rows, *removed_rows])
    connection.execute("BEGIN IMMEDIATE")
    [(outdated_total,)] = connection.execute(
        f"SELECT coalesce(sum(checksum), 0) FROM state WHERE {_IN_LIST}", (outdated,)
    )
    connection.execute(f"DELETE FROM state WHERE {_IN_LIST}", (outdated,))
    connection.execute(f"DELETE FROM payloads WHERE {_IN_LIST}", (json.dumps(removed_payloads),))
    added_total = _insert(connection, "state", rows)
    _insert(connection, "payloads", payloads)
    connection.execute(
        "UPDATE checkpoint SET position = ?, checksum = ?, total = total + ?",
        (position, _checksum(0, position), added_total - outdated_total),
    )
    connection.execute("COMMIT")
    _return_free_space(connection)


def _insert(connection: sqlite3.Connection, table: str, values: dict[int, bytes]) -> int:
    """Return the sum of the checksums."""
    rows = [(key, _checksum(key, value), value) for key, value in values.items()]
    start = 0
    while start < len(rows):
        # Powers of two, because the connection caches each statement that it has compiled.
        count = min(_ROWS_PER_STATEMENT, 1 << (len(rows) - start).bit_length() - 1)
        connection.execute(
            f"INSERT INTO {table} VALUES {','.join(['(?,?,?)'] * count)}",
            list(chain.from_iterable(rows[start : start + count])),
        )
        start += count
    return sum(row[1] for row in rows)


def _return_free_space(connection: sqlite3.Connection) -> None:
    """Moving pages is slow, so leave some to be used again, and move only so many at a time."""
    [(free, used)] = connection.execute(
        "SELECT freelist_count, page_count - freelist_count "
        "FROM pragma_freelist_count, pragma_page_count"
    )
    if free > max(used, 256):
        connection.executescript(f"PRAGMA incremental_vacuum({free if used < 4096 else 4096})")


def read_position(connection: sqlite3.Connection) -> bytes:
    for checksum, position in connection.execute("SELECT checksum, position FROM checkpoint"):
        return _verified(0, checksum, position)
    raise Corrupt("it does not say where it ends")


def read_state(connection: sqlite3.Connection) -> Iterator[Row]:
    [(total,)] = connection.execute("SELECT total FROM checkpoint")
    for key, checksum, value in connection.execute("SELECT * FROM state ORDER BY key"):
        yield _decode_row(_verified(key, checksum, value))
        total -= checksum
    if total:
        raise Corrupt("rows are missing or out of date")


def read_payloads(connection: sqlite3.Connection, keys: Sequence[int]) -> dict[int, bytes]:
    rows: Iterable[tuple[int, int, bytes]] = connection.execute(
        f"SELECT * FROM payloads WHERE key IN ({','.join('?' * len(keys))})", keys
    )
    found = {key: _verified(key, checksum, value) for key, checksum, value in rows}
    if missing := set(keys) - found.keys():
        raise Corrupt(f"the payload of message {min(missing)} is missing")
    return found


def copy(source: Path, target: Path) -> None:
    """A consistent copy, while the source is being written. It has no write-ahead log."""
    target.unlink(missing_ok=True)
    target.touch(mode=0o600)
    with closing(connect(source, "ro")) as connection:
        connection.execute("VACUUM INTO ?", (str(target),))
