"""Reads a checkpoint, and verifies all that it reads.

A thread must regain the GIL after each row that it fetches, which is slow while the event loop is
busy. The queries therefore join many rows into one.
"""

import sqlite3
from binascii import a2b_hex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import cache
from itertools import accumulate, pairwise
from pathlib import Path
from typing import NamedTuple

import msgspec

from quorumq.cluster.errors import Damaged
from quorumq.node.queues.rows import Row
from quorumq.node.storage import database
from quorumq.node.storage.database import IN_LIST, checksum_of, listed, verified

_ROWS_PER_READ_MAX = 8192
BYTES_PER_READ = 2 << 20
SMALL_BYTES = 64 << 10  # this much is read on the loop, and answered at once

Values = dict[int, bytes]  # by key
decode_row = msgspec.msgpack.Decoder(Row).decode
_decode_list = msgspec.json.Decoder(list[int]).decode


class Summary(NamedTuple):
    position: bytes
    state_sum: int
    payloads_sum: int
    lacking: int


class Sums(NamedTuple):
    state: int
    payloads: int


class SumDiffers(Damaged):
    """Rows are missing or out of date, or else it is the sum that is wrong."""


@contextmanager
def read_transaction(path: Path) -> Iterator[sqlite3.Connection]:
    """Open a consistent view. Later writes pile up in the write-ahead log until it closes."""
    with database.explained(path), closing(database.connect(path, "ro")) as connection:
        connection.execute("BEGIN")
        yield connection


def summary(connection: sqlite3.Connection) -> Summary:
    for position, checksum, state, payloads in connection.execute("SELECT * FROM checkpoint"):
        if not (isinstance(state, int) and isinstance(payloads, int)):
            break
        if isinstance(position, bytes) and checksum == checksum_of(database.INCOMPLETE, position):
            [(lacking,)] = connection.execute("SELECT count(*) FROM lacking")
            return Summary(position, state, payloads, lacking)
        return Summary(verified(database.WHOLE, checksum, position), state, payloads, 0)
    raise Damaged("it does not say where it ends")


def used_bytes(connection: sqlite3.Connection) -> int:
    [(used,)] = connection.execute(
        "SELECT (page_count - freelist_count) * page_size "
        "FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
    )
    return int(used)


def rows_in(parts: Iterable[Values]) -> Iterator[Row]:
    for part in parts:
        yield from map(decode_row, part.values())


def whole_table(
    connection: sqlite3.Connection, table: str, part_bytes: int = BYTES_PER_READ
) -> Iterator[Values]:
    """Yield the table in parts, in the order of its keys, and then verify that none is missing."""
    [(expected,)] = connection.execute(f"SELECT {table} FROM checkpoint")
    total = 0
    for part in parts_of(connection, table, part_bytes):
        yield part.values
        total += part.sum
    require_sum(table, total, expected)


def require_sum(table: str, total: int, expected: int) -> None:
    if total & database.SUM_MASK != expected:
        raise SumDiffers(f"rows of {table} are missing or out of date")


class Part(NamedTuple):
    values: Values
    sum: int  # of the checksums


def parts_of(
    connection: sqlite3.Connection, table: str, part_bytes: int = BYTES_PER_READ
) -> Iterator[Part]:
    after, count = -1, 64
    while (part := next_part(connection, table, after, part_bytes, 2 * count)).values:
        yield part
        after, count = max(part.values), len(part.values)


def next_part(
    connection: sqlite3.Connection, table: str, after: int, bytes_max: int, count_max: int
) -> Part:
    rows = f"SELECT * FROM {table} WHERE key > ? ORDER BY key LIMIT ?"
    sizes = _sizes(connection, rows, (after, min(count_max, _ROWS_PER_READ_MAX)))
    part = _gather(connection, rows, (after, _fitting(list(sizes.values()), bytes_max)))
    if part.values and (first := next(iter(part.values))) <= after:
        raise Damaged(f"row {first} is out of order")
    return part


def changed_rows(connection: sqlite3.Connection, rows: Values) -> Values:
    """Those that the state does not hold in exactly these bytes."""
    held = _gather(connection, f"SELECT * FROM state WHERE key {IN_LIST}", listed(rows)).values
    return {key: row for key, row in rows.items() if held.get(key) != row}


def some_payloads(
    connection: sqlite3.Connection, keys: list[int], unsaved: Mapping[int, bytes], bytes_max: int
) -> tuple[int, Values]:
    """How many of the keys fit, and of those the ones that exist."""
    rows = f"SELECT * FROM payloads WHERE key {IN_LIST}"
    sizes = _sizes(connection, rows, listed(keys))
    sizes |= {key: len(payload) for key, payload in unsaved.items()}
    keys = keys[: _fitting([sizes.get(key, 0) for key in keys], bytes_max)]
    found = _gather(connection, rows, listed(keys)).values
    return len(keys), found | {key: unsaved[key] for key in unsaved.keys() & keys}


def few_payloads(connection: sqlite3.Connection, keys: Sequence[int]) -> Values | None:
    """Read on the event loop, row by row. Return None if that would take too long."""
    # SQLite knows a value's length without reading the value.
    rows = connection.execute(
        f"SELECT key, checksum, CASE WHEN length(value) > {SMALL_BYTES} THEN 0 ELSE value END "
        f"FROM payloads WHERE key IN ({','.join('?' * len(keys))})",
        keys,
    )
    found, size = {}, 0
    for key, checksum, value in rows:
        if value == 0 or (size := size + len(verified(key, checksum, value))) > SMALL_BYTES:
            rows.close()
            return None
        found[key] = value
    if missing := set(keys) - found.keys():
        raise Damaged(f"the payload of message {min(missing)} is missing")
    return found


def select_keys(connection: sqlite3.Connection, query: str, given: Sequence[object]) -> list[int]:
    """The `key` column of the query's rows, sorted."""
    [(text,)] = connection.execute(f"SELECT json_group_array(key) FROM ({query})", given)
    return sorted(_decode_list(text))


def _fitting(sizes: list[int], bytes_max: int) -> int:
    return max(sum(total <= bytes_max for total in accumulate(sizes)), 1)


def _sizes(connection: sqlite3.Connection, rows: str, given: Sequence[object]) -> dict[int, int]:
    columns = "json_group_array(key), json_group_array(ifnull(length(value), 0))"
    [(keys, sizes)] = connection.execute(f"SELECT {columns} FROM ({rows})", given)
    return dict(sorted(zip(_decode_list(keys), _decode_list(sizes), strict=True)))


@cache
def _can_join_blobs() -> bool:
    """An older SQLite cuts blobs at their first zero. Hex avoids that, at four times the cost."""
    with closing(sqlite3.connect(":memory:")) as connection:
        [(joined,)] = connection.execute("SELECT CAST(group_concat(x'0001', '') AS BLOB)")
    return bool(joined == b"\0\1")


def _gather(connection: sqlite3.Connection, rows: str, given: Sequence[object]) -> Part:
    # The cast keeps a damaged row from failing the statement, which would not show as damage.
    columns = (
        "json_group_array(key), json_group_array(ifnull(CAST(checksum AS INTEGER), -1)), "
        "json_group_array(ifnull(length(value), 0)), "
        f"CAST(group_concat({'value' if _can_join_blobs() else 'hex(value)'}, '') AS BLOB)"
    )
    [(*lists, joined)] = connection.execute(f"SELECT {columns} FROM ({rows})", given)
    keys, checksums, sizes = map(_decode_list, lists)
    joined = (joined or b"") if _can_join_blobs() else a2b_hex(joined or b"")
    found = sorted(zip(keys, checksums, pairwise(accumulate(sizes, initial=0)), strict=True))
    values = {key: verified(key, checksum, joined[at:end]) for key, checksum, (at, end) in found}
    return Part(values, sum(checksums))
