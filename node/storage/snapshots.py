"""Replaces a checkpoint's state by another node's, in place, keeping the payloads both name.

The two states are compared a part at a time, so that a full node has the memory to do it.
"""

from collections.abc import Callable, Iterable, Iterator

import msgspec

from quorumq.node.queues.state.queue_state import QueueState
from quorumq.node.storage import named_payloads, reading
from quorumq.node.storage.reading import Values
from quorumq.node.storage.writer import Writer

_KEYS_PER_STEP = 1024  # each may rewrite a page, and the disk may be all but full
_LACKING_ROW_BYTES = 16

_decode_values = msgspec.msgpack.Decoder(Values).decode


class StateSnapshot:
    def __init__(
        self,
        chunks: list[bytes],
        writer: Writer,
        read_old_state: Callable[[], Iterable[Values]],
        shrink: Callable[[], None],
    ) -> None:
        self.position, self._chunks = chunks[0], chunks[1:]
        self.state = QueueState(reading.rows_in(self._parts()))
        self._writer, self._read_old_state, self._shrink = writer, read_old_state, shrink

    def make_room(self, reuse_payloads: bool) -> int:
        self._collect_keys("old_keys", self._read_old_state())
        self._collect_keys("new_keys", self._parts())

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
            changed = (reading.changed_rows(connection, part) for part in self._parts())
            changed_bytes = sum(len(row) for rows in changed for row in rows.values())
        # All of it is written twice: to the write-ahead log, and from there to the file.
        return 2 * (changed_bytes + int(added) * _LACKING_ROW_BYTES)

    def store(self) -> None:
        with self._writer.transaction() as transaction:
            transaction.position = self.position
            transaction.replace_state(self._parts())
            transaction.note_row_count(self.state.tracker.stored_row_count)
            transaction.execute("DELETE FROM lacking WHERE key NOT IN temp.new_keys")
            transaction.execute(
                "INSERT INTO lacking SELECT key FROM temp.new_keys WHERE key NOT IN temp.old_keys"
            )
            [(transaction.lacking,)] = transaction.execute("SELECT count(*) FROM lacking")
        with self._writer.connection() as connection:
            # Changing where temporary tables are kept drops them, and frees their memory.
            connection.executescript("PRAGMA temp_store = DEFAULT; PRAGMA temp_store = MEMORY;")

    def adopt(self) -> None:
        self._chunks = []

    def _parts(self) -> Iterator[Values]:
        return map(_decode_values, self._chunks)

    def _collect_keys(self, table: str, parts: Iterable[Values]) -> None:
        with self._writer.connection() as connection:
            named_payloads.create_table(connection, table)
        for part in parts:  # reading one may need the writer, to correct a sum
            with self._writer.connection() as connection:
                named_payloads.collect(connection, table, part)
