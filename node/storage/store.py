"""One node's checkpoint, and the payloads that are on their way into it."""

import logging
import sqlite3
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

import msgspec

from quorumq.cluster.alarms import Alarms
from quorumq.cluster.errors import Damaged
from quorumq.node.queues.rows import encode_row
from quorumq.node.queues.state.change_tracker import Changes
from quorumq.node.queues.state.queue_state import QueueState
from quorumq.node.storage import database, reading, recount
from quorumq.node.storage.reading import SumDiffers, Summary, Values, read_transaction
from quorumq.node.storage.snapshots import StateSnapshot
from quorumq.node.storage.writer import Writer

FILE_NAME = "checkpoint.db"
_SHRINK_PAUSE_S = 0.03

logger = logging.getLogger(__name__)


def _state_from(parts: Iterable[Values]) -> QueueState:
    try:
        return QueueState(reading.rows_in(parts))
    except KeyError as error:
        raise Damaged(f"a row of its state refers to one that is missing ({error})") from error


class Store:
    def __init__(self, folder: Path, sync_folder: Callable[[], None]) -> None:
        database.require_suitable_sqlite()
        self.path = folder / FILE_NAME
        self.is_tight = False  # true while the disk is short of space
        self.defers_payloads = True  # while any payload is lacking, new ones are not stored either
        self.alarms = Alarms()
        self._folder, self._sync_folder = folder, sync_folder
        self._reader: sqlite3.Connection | None = None
        self._writer: Writer | None = None
        self._opening, self._recounting = threading.Lock(), threading.Lock()
        self._loaded, self._loaded_bytes = Summary(b"", 0, 0, 0), 0
        self._being_saved: Values = {}
        self._long_reads: set[sqlite3.Connection] = set()

    @property
    def lacking(self) -> int:
        return self._summary.lacking

    @property
    def digest(self) -> int:
        summary = self._summary
        return summary.state_sum ^ summary.payloads_sum << 16

    @property
    def is_shrinking(self) -> bool:
        """Each checkpoint shrinks the file a little, but during a long read that would grow it."""
        writer = None if self._long_reads else self._writer
        return writer is not None and writer.can_shrink(self.is_tight)

    def create(self, position: bytes) -> None:
        with database.explained(self.path):
            database.create(self.path, position)
        self._sync_folder()

    def load(self) -> tuple[bytes, QueueState]:
        """Verify the state, and return it with its position. It changes only a wrong sum."""
        with read_transaction(self.path) as connection:
            self._loaded = reading.summary(connection)
            self._loaded_bytes = reading.used_bytes(connection)
            return self._loaded.position, _state_from(self._whole_table(connection, "state"))

    def repair(self) -> None:
        """After a failed fsync, the write-ahead log may be only in the kernel's cache."""
        self.writer().empty_write_ahead_log()

    def payloads(self, keys: list[int], unsaved: Mapping[int, bytes]) -> list[bytes] | None:
        """None if too much of them is on disk, which makes it a job for `read_payloads`."""
        found = [unsaved.get(key) or self._being_saved.get(key, b"") for key in keys]
        if all(found):
            return found
        on_disk = [key for key, payload in zip(keys, found, strict=True) if not payload]
        with database.explained(self.path):
            self._reader = self._reader or database.connect(self.path, "ro")
            read = reading.few_payloads(self._reader, on_disk)
        if read is None:
            return None
        return [payload or read[key] for key, payload in zip(keys, found, strict=True)]

    def read_payloads(
        self, keys: list[int], unsaved: Mapping[int, bytes], bytes_max: int
    ) -> Callable[[], tuple[int, Values]]:
        """Return a job that gives how many of the keys fit, and of those the ones that exist."""
        in_memory = {
            key: payload
            for key in keys
            if (payload := unsaved.get(key) or self._being_saved.get(key))
        }

        def read() -> tuple[int, Values]:
            with read_transaction(self.path) as connection:
                return reading.some_payloads(connection, keys, in_memory, bytes_max)

        return read

    @property
    def stored_bytes(self) -> int:
        writer = self._writer
        return writer.used_bytes if writer else self._loaded_bytes

    def freeze(self, position: bytes, changes: Changes) -> Callable[[], None]:
        """Return the job that saves these changes. Call `saved` after it."""
        rows = {row.key: encode_row(row) for row in changes.rows}
        self._being_saved = changes.payloads

        def save() -> None:
            with self.writer().transaction() as transaction:
                transaction.position = position
                transaction.note_row_count(changes.row_count)
                transaction.put_rows(rows, changes.removed_rows)
                transaction.remove_payloads(changes.removed_payloads)
                if transaction.lacking and self.defers_payloads:
                    transaction.mark_lacking(changes.payloads)
                else:
                    transaction.add_payloads(changes.payloads)
            if self._shrink():
                time.sleep(_SHRINK_PAUSE_S)

        return save

    def saved(self) -> None:
        self._being_saved = {}

    def export_state(self, chunk_bytes: int) -> list[bytes]:
        with read_transaction(self.path) as connection:
            parts = self._whole_table(connection, "state", chunk_bytes)
            return [reading.summary(connection).position, *map(msgspec.msgpack.encode, parts)]

    def load_state(self, chunks: list[bytes]) -> StateSnapshot:
        return StateSnapshot(chunks, self.writer(), self._read_state, self._shrink_if_tight)

    def replace_by_file(self, name: str) -> None:
        """For a backup of format 1, which is a whole checkpoint. It must be in this folder."""
        path = self._folder / name
        with read_transaction(path) as connection:
            _state_from(reading.whole_table(connection, "state"))  # this raises if it is damaged
        with database.explained(path), closing(database.connect(path, "rw")) as connection:
            connection.executescript("PRAGMA journal_mode = OFF; PRAGMA journal_mode = WAL;")
        # The old write-ahead log must never meet the new file, whenever the power fails.
        self.writer().empty_write_ahead_log()
        self.close()
        for suffix in "-wal", "-shm":
            (self._folder / (FILE_NAME + suffix)).unlink(missing_ok=True)
        self._sync_folder()
        path.replace(self.path)
        self._sync_folder()
        self.writer()  # opening it reads the new summary

    def lacking_keys(self, after: int, count: int) -> list[int]:
        with read_transaction(self.path) as connection:
            query = "SELECT key FROM lacking WHERE key > ? ORDER BY key LIMIT ?"
            return reading.select_keys(connection, query, (after, count))

    def store_payloads(self, payloads: Values) -> None:
        with self.writer().transaction() as transaction:
            transaction.fill_in(payloads)
        self._shrink_if_tight()

    def dump(self) -> Iterator[tuple[str, Values]]:
        """All that one checkpoint holds, by table, verified. Later ones do not disturb it."""
        with self._long_read() as connection:
            yield "position", {0: reading.summary(connection).position}
            for table in "state", "payloads":
                yield from ((table, part) for part in self._whole_table(connection, table))

    def fill_from_dump(self, dump: Iterable[tuple[str, Values]]) -> None:
        for table, values in dump:
            with self.writer().transaction() as transaction:
                if table == "position":
                    transaction.position = values[0]
                elif table == "state":
                    transaction.put_rows(values, ())
                else:
                    transaction.add_payloads(values)

    def scrub(self, bytes_max: int) -> bool:
        try:
            if not self.writer().scrub_payloads(bytes_max):
                return False
        except SumDiffers:
            if not self.recount():
                self._note_false_alarm("the scrub's running sum was wrong")
        deque(self._read_state(), maxlen=0)
        return True

    def recount(self) -> bool:
        """Verify everything without the stored sums, and correct those. Say if one was wrong."""
        with self._recounting:
            with self._long_read() as connection:
                errors = recount.errors_in_sums(connection)
            if not any(errors):
                return False
            # Later checkpoints have changed the sums, but not by how much they are off.
            with self.writer().transaction() as transaction:
                transaction.correct_sums(errors)
            self.alarms.corrections += 1
        self._note_false_alarm("a stored sum was wrong and has been corrected")
        return True

    def writer(self) -> Writer:
        with self._opening:
            self._writer = self._writer or Writer(self.path)
            return self._writer

    def close(self) -> None:
        for connection in self._reader, self._writer:
            if connection:
                connection.close()
        self._reader = self._writer = None
        self._being_saved = {}

    @property
    def _summary(self) -> Summary:
        return self._writer.summary if self._writer else self._loaded

    @contextmanager
    def _long_read(self) -> Iterator[sqlite3.Connection]:
        with read_transaction(self.path) as connection:
            self._long_reads.add(connection)
            try:
                yield connection
            finally:
                self._long_reads.remove(connection)

    def _read_state(self) -> Iterator[Values]:
        with read_transaction(self.path) as connection:
            reading.summary(connection)
            yield from self._whole_table(connection, "state")

    def _whole_table(
        self, connection: sqlite3.Connection, table: str, part_bytes: int = reading.BYTES_PER_READ
    ) -> Iterator[Values]:
        try:
            yield from reading.whole_table(connection, table, part_bytes)
        except SumDiffers:
            # What was read is judged in its own transaction, as a later one may lack the damage.
            recount.errors_in_sums(connection)
            self.recount()

    def _note_false_alarm(self, finding: str) -> None:
        self.alarms.false_count += 1
        logger.warning(
            "False alarm: %s, but every row of %s is intact, and no message is missing. The node "
            "goes on.",
            finding,
            self.path,
        )

    def _shrink(self) -> bool:
        """Take a step, if one is due. Say whether another is."""
        if self.is_shrinking:
            self.writer().shrink(self.is_tight)
        return self.is_shrinking

    def _shrink_if_tight(self) -> None:
        """This needs no pauses, because nobody waits for the log of a node that is catching up."""
        while self.is_tight and self._shrink():
            pass
