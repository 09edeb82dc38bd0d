"""Hands out keys, and notes what has changed since the last checkpoint."""

from collections.abc import Iterable
from dataclasses import dataclass

from quorumq.node.queues import shares
from quorumq.node.queues.rows import Header, Row, ShareRow
from quorumq.node.queues.state.census import Census


@dataclass(frozen=True)
class Changes:
    rows: list[Row]
    removed_rows: list[int]
    payloads: dict[int, bytes]
    removed_payloads: list[int]
    row_count: int  # of the whole state, once these are stored


class ChangeTracker:
    """A row or payload that is added and removed between two checkpoints is never stored."""

    def __init__(self, header: Header) -> None:
        self.header, self.census = header, Census()
        self.share_counts: dict[int, int] = {}  # the `ShareRow`s
        self.stored_row_count = 1  # as of the last checkpoint, with the header
        self._start_afresh()

    def __len__(self) -> int:
        return len(self._added) + len(self._changed) + len(self._removed_payloads)

    def new_key(self) -> int:
        self.header.counter += 1
        return self.header.counter

    def add(self, row: Row) -> None:
        self._added[row.key] = row

    def add_all(self, rows: Iterable[Row]) -> None:
        for row in rows:
            self._added[row.key] = row

    def change(self, row: Row) -> None:
        """The row may be another object than the one that was last given for its key."""
        (self._added if row.key in self._added else self._changed)[row.key] = row

    def remove(self, row: Row) -> None:
        if self._added.pop(row.key, None) is None:
            self._changed[row.key] = None

    def add_payload(self, key: int, payload: bytes) -> None:
        self.payloads[key] = payload
        self.payload_bytes += len(payload)

    def add_shared_payload(self, key: int, payload: bytes, count: int) -> None:
        if count:
            self.add_payload(key, payload)
        if count > 1:
            self.share_counts[key] = count
            self.add(ShareRow(key, count))

    def remove_payload(self, key: int) -> None:
        """`key` is a message's `payload`. One that is shared goes with the last of its messages."""
        if key >= shares.FIRST_KEY and (key := shares.stored_key(key)) in self.share_counts:
            row = ShareRow(key, self.share_counts[key] - 1)
            if row.count > 1:
                self.share_counts[key] = row.count
                self.change(row)
            else:
                del self.share_counts[key]
                self.remove(row)
            return
        if (payload := self.payloads.pop(key, None)) is None:
            self._removed_payloads.append(key)
        else:
            self.payload_bytes -= len(payload)

    def take_changes(self) -> Changes:
        """The rows are the live ones: encode them before the next command."""
        removed_rows = [key for key, row in self._changed.items() if row is None]
        self.stored_row_count += len(self._added) - len(removed_rows)
        changes = Changes(
            [self.header, *self._added.values(), *filter(None, self._changed.values())],
            removed_rows,
            self.payloads,
            self._removed_payloads,
            self.stored_row_count,
        )
        self._start_afresh()
        return changes

    def _start_afresh(self) -> None:
        self.payloads: dict[int, bytes] = {}
        self.payload_bytes = 0
        self.pages_filled = 0  # these rows are large, so a few are reason for a checkpoint
        self._removed_payloads: list[int] = []
        self._added: dict[int, Row] = {}
        self._changed: dict[int, Row | None] = {}
