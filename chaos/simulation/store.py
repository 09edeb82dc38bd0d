"""Stands in for SQLite: the same rows and payloads, in one file that is replaced whole."""

from collections.abc import Callable, Mapping

import msgspec

from quorumq.chaos.simulation.disk import SimulatedFolder
from quorumq.node.queues.ledger import Changes
from quorumq.node.queues.rows import Row
from quorumq.node.queues.state import QueueState

_NAME = "checkpoint"
_encode, _decode_row = msgspec.msgpack.encode, msgspec.msgpack.Decoder(Row).decode


class _Checkpoint(msgspec.Struct):
    position: bytes
    rows: dict[int, bytes] = {}
    payloads: dict[int, bytes] = {}


class SimulatedStore:
    is_shrinking = False

    def __init__(self, folder: SimulatedFolder) -> None:
        self._folder = folder
        self._being_saved: dict[int, bytes] = {}

    def create(self, position: bytes) -> None:
        self._write(_NAME, _Checkpoint(position))

    def load(self) -> tuple[bytes, QueueState]:
        return self.load_snapshot(_NAME)

    def load_snapshot(self, name: str) -> tuple[bytes, QueueState]:
        checkpoint = self._read(name)
        rows = (_decode_row(row) for _, row in sorted(checkpoint.rows.items()))
        return checkpoint.position, QueueState(rows)

    def payloads(self, keys: list[int], unsaved: Mapping[int, bytes]) -> list[bytes]:
        return [
            unsaved.get(key) or self._being_saved.get(key) or self._read(_NAME).payloads[key]
            for key in keys
        ]

    def freeze(self, position: bytes, changes: Changes) -> Callable[[], None]:
        rows = {row.key: _encode(row) for row in changes.rows}
        self._being_saved = changes.payloads

        def save() -> None:
            old = self._read(_NAME)
            for key in changes.removed_rows:
                del old.rows[key]
            for key in changes.removed_payloads:
                del old.payloads[key]
            self._write(
                _NAME, _Checkpoint(position, old.rows | rows, old.payloads | changes.payloads)
            )

        return save

    def saved(self) -> None:
        self._being_saved = {}

    def size(self) -> int:
        return self._folder.open(_NAME).size()

    def export(self, name: str) -> None:
        self._write(name, self._read(_NAME))

    def replace_by(self, name: str) -> None:
        self._folder.rename(name, _NAME)
        self._folder.sync()

    def close(self) -> None:
        pass

    def _read(self, name: str) -> _Checkpoint:
        return msgspec.msgpack.decode(self._folder.open(name).content, type=_Checkpoint)

    def _write(self, name: str, checkpoint: _Checkpoint) -> None:
        self._folder.remove("draft")
        draft = self._folder.open("draft")
        draft.write(0, _encode(checkpoint))
        draft.sync()
        self._folder.rename("draft", name)
        self._folder.sync()
