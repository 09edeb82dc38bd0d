"""Changes a checkpoint, one transaction at a time, from any thread.

Each payload that the state names is either in `payloads` or, while the node catches up, in
`lacking`.
"""

import sqlite3
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path

from quorumq.node.storage import database, reading
from quorumq.node.storage.database import IN_LIST, LISTED_KEYS, SUM_MASK, checksum_of, listed
from quorumq.node.storage.reading import Summary, Sums, Values

# A thread must regain the GIL from the busy loop after every statement, so statements are large.
_ROWS_PER_STATEMENT = 4096
_FREE_PAGES_KEPT = 64
_PAGES_PER_SHRINK = 128


@dataclass
class _ScrubPass:
    after: int = -1
    sum: int = 0  # of the payloads up to there, as they are now


class Transaction:
    def __init__(self, connection: sqlite3.Connection, before: Summary, scrub: _ScrubPass) -> None:
        self.position, self.lacking = before.position, before.lacking
        self._connection, self.execute = connection, connection.execute
        self.select_keys = partial(reading.select_keys, connection)
        self._sums = {"state": before.state_sum, "payloads": before.payloads_sum}
        self._scrub = scrub
        variables_max = connection.getlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER)  # can be 999
        self._rows_max = min(_ROWS_PER_STATEMENT, variables_max // 3)

    @property
    def summary(self) -> Summary:
        state, payloads = self._sums["state"] & SUM_MASK, self._sums["payloads"] & SUM_MASK
        return Summary(self.position, state, payloads, self.lacking)

    def put_rows(self, rows: Values, removed: Iterable[int]) -> None:
        self._delete("state", f"key {IN_LIST}", listed([*rows, *removed]))
        self._insert("state", rows)

    def replace_state(self, parts: Iterable[Values]) -> None:
        """The parts come in the order of their keys. Only the rows that differ are written."""
        after = -1
        for part in parts:
            others = f"key > ? AND key <= ? AND key NOT {IN_LIST}"
            self._delete("state", others, (after, max(part), *listed(part)))
            self.put_rows(reading.changed_rows(self._connection, part), removed=())
            after = max(part)
        self._delete("state", "key > ?", (after,))

    def add_payloads(self, payloads: Values) -> None:
        self._insert("payloads", payloads)

    def remove_payloads(self, keys: list[int]) -> None:
        self._delete("payloads", f"key {IN_LIST}", listed(keys))
        self._unmark(keys)

    def note_row_count(self, count: int) -> None:
        """It is the machine's own count, which owes nothing to what the store has done."""
        self.execute("UPDATE checks SET row_count = ?", (count,))

    def correct_sums(self, errors: Sums) -> None:
        self._sums["state"] -= errors.state
        self._sums["payloads"] -= errors.payloads

    def mark_lacking(self, keys: Iterable[int]) -> None:
        marking = f"INSERT OR IGNORE INTO lacking {LISTED_KEYS}"
        self.lacking += self.execute(marking, listed(keys)).rowcount

    def fill_in(self, payloads: Values) -> None:
        """Store those that are still lacking. The others have been deleted meanwhile."""
        keys = self.select_keys(f"SELECT key FROM lacking WHERE key {IN_LIST}", listed(payloads))
        self._insert("payloads", {key: payloads[key] for key in keys})
        self._unmark(keys)

    def _unmark(self, keys: list[int]) -> None:
        if self.lacking:
            deleting = f"DELETE FROM lacking WHERE key {IN_LIST}"
            self.lacking -= self.execute(deleting, listed(keys)).rowcount

    def _delete(self, table: str, condition: str, given: tuple[object, ...]) -> None:
        # `sum` is exact, where `total` is a float. The mask keeps damage from overflowing it.
        sums = "sum(checksum & 0xFFFFFFFF), sum((checksum & 0xFFFFFFFF) * (key <= ?))"
        where = f"FROM {table} WHERE {condition}"
        [(total, passed)] = self.execute(f"SELECT {sums} {where}", (self._scrub.after, *given))
        self.execute(f"DELETE {where}", given)
        self._sums[table] -= total or 0
        if table == "payloads":
            self._scrub.sum -= passed or 0

    def _insert(self, table: str, values: Values) -> None:
        rows = [(key, checksum_of(key, value), value) for key, value in values.items()]
        start = 0
        while start < len(rows):
            # Powers of two, because the connection caches each statement that it has compiled.
            count = 1 << min(self._rows_max, len(rows) - start).bit_length() - 1
            self.execute(
                f"INSERT INTO {table} VALUES {','.join(['(?,?,?)'] * count)}",
                list(chain.from_iterable(rows[start : start + count])),
            )
            start += count
        self._sums[table] += sum(checksum for _, checksum, _ in rows)
        if table == "payloads":
            # New keys can lie behind the scrub, since those of topics sort after all others.
            after = self._scrub.after
            self._scrub.sum += sum(checksum for key, checksum, _ in rows if key <= after)


class Writer:
    def __init__(self, path: Path) -> None:
        self._path, self._lock, self._scrub = path, threading.Lock(), _ScrubPass()
        self._free_pages = self._used_pages = 0
        self._wal_has_data = True  # or may have, after an earlier process
        with database.explained(path):
            self._connection = database.connect(path, "rw")
            database.add_later_tables(self._connection)
            self.summary = reading.summary(self._connection)  # it follows commits only
            self.used_bytes = reading.used_bytes(self._connection)

    @contextmanager
    def connection(self) -> Iterator[sqlite3.Connection]:
        with self._lock, database.explained(self._path):
            yield self._connection

    @contextmanager
    def transaction(self) -> Iterator[Transaction]:
        with self.connection() as connection:
            connection.execute("BEGIN IMMEDIATE")
            with connection:  # commits, or rolls back
                transaction = Transaction(connection, self.summary, self._scrub)
                yield transaction
                position, state, payloads, lacking = transaction.summary
                seed = database.INCOMPLETE if lacking else database.WHOLE
                connection.execute(
                    "UPDATE checkpoint SET position = ?, checksum = ?, state = ?, payloads = ?",
                    (position, checksum_of(seed, position), state, payloads),
                )
                connection.execute(
                    "UPDATE checks SET position_checksum = (SELECT checksum FROM checkpoint)"
                )
            self.summary, self._wal_has_data = transaction.summary, True
            self._count_pages()

    def empty_write_ahead_log(self) -> None:
        with self.connection() as connection:
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()

    def can_shrink(self, is_tight: bool) -> bool:
        return self._excess_pages(is_tight) > 0 or (is_tight and self._wal_has_data)

    def shrink(self, is_tight: bool) -> None:
        """Return a few free pages to the disk and, after the last, the write-ahead log.

        Moving pages and cutting the file hold up the log's fsync, so it is done in small steps.
        """
        with self.connection() as connection:
            if (excess := self._excess_pages(is_tight)) > 0:
                connection.executescript(f"PRAGMA incremental_vacuum({_PAGES_PER_SHRINK})")
            # The file shrinks only as the write-ahead log is emptied. Never wait for a reader.
            mode = "PASSIVE" if excess > _PAGES_PER_SHRINK else "TRUNCATE"
            connection.execute("PRAGMA busy_timeout = 0")
            [(is_busy, _, _)] = connection.execute(f"PRAGMA wal_checkpoint({mode})")
            connection.execute("PRAGMA busy_timeout = 5000")
            self._wal_has_data = is_busy or mode == "PASSIVE"
            self._count_pages()

    def scrub_payloads(self, bytes_max: int) -> bool:
        """Verify the next few. Say whether the pass has ended, with none missing."""
        with self.connection() as connection:
            scrub = self._scrub
            connection.execute("PRAGMA shrink_memory")  # or it would verify its own cache
            part = reading.next_part(connection, "payloads", scrub.after, bytes_max, 4096)
            if part.values:
                scrub.after, scrub.sum = max(part.values), scrub.sum + part.sum
                [(last_key,)] = connection.execute("SELECT max(key) FROM payloads")
                if last_key != scrub.after:
                    return False
            self._scrub = _ScrubPass()
            reading.require_sum("payloads", scrub.sum, self.summary.payloads_sum)
            return True

    def close(self) -> None:
        self._connection.close()

    def _excess_pages(self, is_tight: bool) -> int:
        """Free pages are used again, so as a rule they stay until they are most of the file."""
        return self._free_pages - max(0 if is_tight else self._used_pages, _FREE_PAGES_KEPT)

    def _count_pages(self) -> None:
        [(self._free_pages, self._used_pages)] = self._connection.execute(
            "SELECT freelist_count, page_count - freelist_count "
            "FROM pragma_freelist_count, pragma_page_count"
        )
        self.used_bytes = reading.used_bytes(self._connection)
