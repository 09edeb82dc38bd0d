"""The checkpoint file: its tables, and reading and writing them.

SQLite has no page checksums, and silently drops damaged frames of its write-ahead log. So every
value has a checksum that also covers its key, and the checkpoint holds the sum of each table's
checksums, which shows a row that is missing or out of date.
"""

import os
import sqlite3
import zlib
from binascii import a2b_hex
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from itertools import accumulate, chain
from operator import itemgetter
from pathlib import Path

import msgspec

from quorumq.node.queues.rows import Row

# Beside a busy loop, a thread waits for the GIL after every statement, so statements are large.
_ROWS_PER_STATEMENT = 4096
_FREE_PAGES_KEPT = 256
_PAGES_PER_SHRINK = 128
_BYTES_PER_READ = 2 << 20
_COPY_STEPS_PER_SYNC = 10_000  # SQLite takes about five for a row

_SCHEMA = """
PRAGMA page_size = 16384;
PRAGMA auto_vacuum = INCREMENTAL;
CREATE TABLE checkpoint (position BLOB, checksum INTEGER, state INTEGER, payloads INTEGER);
CREATE TABLE state (key INTEGER PRIMARY KEY, checksum INTEGER NOT NULL, value BLOB NOT NULL);
CREATE TABLE payloads (key INTEGER PRIMARY KEY, checksum INTEGER NOT NULL, value BLOB NOT NULL);
INSERT INTO checkpoint VALUES (x'', 0, 0, 0);
"""
_SUM_MASK = (1 << 48) - 1

encode_row = msgspec.msgpack.Encoder().encode
_decode_row = msgspec.msgpack.Decoder(Row).decode
_decode_list = msgspec.json.Decoder(list).decode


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
    connection.execute("BEGIN IMMEDIATE")
    state_change = -_delete(connection, "state", [*rows, *removed_rows])
    payloads_change = -_delete(connection, "payloads", removed_payloads)
    state_change += _insert(connection, "state", rows)
    payloads_change += _insert(connection, "payloads", payloads)
    connection.execute(
        "UPDATE checkpoint SET position = ?, checksum = ?, "
        f"state = (state + ?) & {_SUM_MASK}, payloads = (payloads + ?) & {_SUM_MASK}",
        (position, _checksum(0, position), state_change, payloads_change),
    )
    connection.execute("COMMIT")


def _delete(connection: sqlite3.Connection, table: str, keys: list[int]) -> int:
    """Return the sum of the checksums."""
    where = "WHERE key IN (SELECT value FROM json_each(?))"
    listed = [msgspec.json.encode(keys).decode()]
    [(total,)] = connection.execute(f"SELECT sum(checksum) FROM {table} {where}", listed)
    connection.execute(f"DELETE FROM {table} {where}", listed)
    return int(total or 0)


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


def shrink(connection: sqlite3.Connection) -> bool:
    """Return a few free pages to the disk, if most are free. Say whether to go on.

    Moving pages and cutting the file hold up the log's fsync, so it is done in small steps.
    """
    [(free, used)] = connection.execute(
        "SELECT freelist_count, page_count - freelist_count "
        "FROM pragma_freelist_count, pragma_page_count"
    )
    if (excess := free - max(used, _FREE_PAGES_KEPT)) <= 0:
        return False
    # The file shrinks only as the write-ahead log is emptied. Never wait for a backup to end.
    mode = "PASSIVE" if excess > _PAGES_PER_SHRINK else "TRUNCATE"
    connection.executescript(
        f"PRAGMA incremental_vacuum({_PAGES_PER_SHRINK}); PRAGMA busy_timeout = 0;"
        f"PRAGMA wal_checkpoint({mode}); PRAGMA busy_timeout = 5000;"
    )
    return True


def read_position(connection: sqlite3.Connection) -> bytes:
    for checksum, position in connection.execute("SELECT checksum, position FROM checkpoint"):
        return _verified(0, checksum, position)
    raise Corrupt("it does not say where it ends")


def read_state(connection: sqlite3.Connection) -> Iterator[Row]:
    return map(_decode_row, _read_table(connection, "state"))


def verify(connection: sqlite3.Connection) -> None:
    read_position(connection)
    for table in "state", "payloads":
        deque(_read_table(connection, table), maxlen=0)


def _read_table(connection: sqlite3.Connection, table: str) -> Iterator[bytes]:
    """Every value, verified, in the order of the keys."""

    def gather(columns: str, after: int, count: int) -> tuple[str, ...]:
        """Each step of a statement waits for the GIL, so many rows are fetched as one."""
        rows = f"SELECT * FROM {table} WHERE key > ? ORDER BY key LIMIT ?"
        [texts] = connection.execute(f"SELECT {columns} FROM ({rows})", (after, count))
        return tuple(texts)

    [(expected,)] = connection.execute(f"SELECT {table} FROM checkpoint")
    total, after, count = 0, -1, 64
    lengths = "json_group_array(ifnull(length(value), 0))"
    while sizes := _decode_list(*gather(lengths, after, 2 * count)):
        fitting = sum(size <= _BYTES_PER_READ for size in accumulate(sizes))
        count = min(max(fitting, 1), _ROWS_PER_STATEMENT)
        keys, checksums, values = gather(
            "json_group_array(key), json_group_array(checksum), group_concat(hex(value))",
            after,
            count,
        )
        rows = zip(_decode_list(keys), _decode_list(checksums), values.split(","), strict=True)
        for key, checksum, digits in sorted(rows, key=itemgetter(0)):
            if key <= after:
                raise Corrupt(f"row {key} is out of order")
            yield _verified(key, checksum, a2b_hex(digits))
            total, after = total + checksum, key
    if total & _SUM_MASK != expected:
        raise Corrupt(f"rows of {table} are missing or out of date")


def read_payloads(connection: sqlite3.Connection, keys: Sequence[int]) -> dict[int, bytes]:
    rows: Iterable[tuple[int, int, bytes]] = connection.execute(
        f"SELECT * FROM payloads WHERE key IN ({','.join('?' * len(keys))})", keys
    )
    found = {key: _verified(key, checksum, value) for key, checksum, value in rows}
    if missing := set(keys) - found.keys():
        raise Corrupt(f"the payload of message {min(missing)} is missing")
    return found


def copy(source: Path, target: Path) -> None:
    """A consistent and verified copy, with no write-ahead log. The source may be in use."""
    target.unlink(missing_ok=True)
    target.touch(mode=0o600)
    with target.open("rb") as written, closing(connect(source, "ro")) as connection:
        # The copy need not outlive this process. But if the kernel were left to flush gigabytes
        # at once, the log's fsync would wait behind them.
        connection.execute("PRAGMA synchronous = OFF")
        connection.set_progress_handler(lambda: os.fsync(written), _COPY_STEPS_PER_SYNC)
        connection.execute("VACUUM INTO ?", (str(target),))
    with closing(connect(target, "ro")) as connection:
        verify(connection)
