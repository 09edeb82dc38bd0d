"""Stands in for SQLite: the same rows and payloads, in one file that is replaced whole."""

import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

import msgspec

from quorumq.chaos.simulation.disk import SimulatedFolder
from quorumq.cluster.alarms import Alarms
from quorumq.node.queues.rows import encode_row
from quorumq.node.queues.state.change_tracker import Changes
from quorumq.node.queues.state.queue_state import QueueState
from quorumq.node.storage.named_payloads import payload_keys
from quorumq.node.storage.reading import Values, rows_in

_NAME = "checkpoint"
# Small, so that a transfer takes several round trips for faults to land in.
_CHUNK_BYTES = 4000
_PAYLOADS_PER_READ = 8

_encode = msgspec.msgpack.Encoder().encode


class _Checkpoint(msgspec.Struct):
    position: bytes
    rows: Values = {}
    payloads: Values = {}
    lacking: set[int] = set()

    def load(self) -> QueueState:
        return QueueState(rows_in([dict(sorted(self.rows.items()))]))

    def named_keys(self) -> set[int]:
        return set(payload_keys(rows_in([self.rows])))


class SimulatedStore:
    is_shrinking = is_tight = False
    stored_bytes = 0

    def __init__(self, folder: SimulatedFolder) -> None:
        self.defers_payloads, self.alarms = True, Alarms()
        self.lacking = self.digest = 0
        self._folder = folder
        self._being_saved: Values = {}

    def create(self, position: bytes) -> None:
        self._write(_Checkpoint(position))

    def load(self) -> tuple[bytes, QueueState]:
        self._sum_up(checkpoint := self._read())
        assert checkpoint.named_keys() == checkpoint.payloads.keys() ^ checkpoint.lacking
        return checkpoint.position, checkpoint.load()

    def payloads(self, keys: list[int], unsaved: Mapping[int, bytes]) -> list[bytes]:
        assert not self.lacking, "a node that lacks payloads must not serve"
        return [
            unsaved.get(key) or self._being_saved.get(key) or self._read().payloads[key]
            for key in keys
        ]

    def read_payloads(
        self, keys: list[int], unsaved: Mapping[int, bytes], bytes_max: int
    ) -> Callable[[], tuple[int, Values]]:
        keys, in_memory = keys[:_PAYLOADS_PER_READ], {**unsaved, **self._being_saved}

        def read() -> tuple[int, Values]:
            held = self._read().payloads | in_memory
            return len(keys), {key: held[key] for key in keys if key in held}

        return read

    def freeze(self, position: bytes, changes: Changes) -> Callable[[], None]:
        rows = {row.key: encode_row(row) for row in changes.rows}
        self._being_saved = changes.payloads

        def save() -> None:
            with self.transaction() as checkpoint:
                checkpoint.position = position
                checkpoint.rows |= rows
                for key in changes.removed_rows:
                    del checkpoint.rows[key]
                for key in changes.removed_payloads:
                    if checkpoint.payloads.pop(key, None) is None:
                        checkpoint.lacking.remove(key)
                if checkpoint.lacking and self.defers_payloads:
                    checkpoint.lacking.update(changes.payloads)
                else:
                    checkpoint.payloads |= changes.payloads

        return save

    def saved(self) -> None:
        self._being_saved = {}

    def export_state(self, chunk_bytes: int) -> list[bytes]:
        checkpoint = self._read()
        whole = _encode(_Checkpoint(checkpoint.position, checkpoint.rows))
        return [whole[at : at + _CHUNK_BYTES] for at in range(0, len(whole), _CHUNK_BYTES)]

    def load_state(self, chunks: list[bytes]) -> "_Snapshot":
        return _Snapshot(msgspec.msgpack.decode(b"".join(chunks), type=_Checkpoint), self)

    def lacking_keys(self, after: int, count: int) -> list[int]:
        return sorted(key for key in self._read().lacking if key > after)[:count]

    def store_payloads(self, payloads: Values) -> None:
        with self.transaction() as checkpoint:
            checkpoint.payloads |= {key: payloads[key] for key in checkpoint.lacking & {*payloads}}
            checkpoint.lacking -= payloads.keys()

    def dump(self) -> Iterator[tuple[str, Values]]:
        raise NotImplementedError("Backups are left to the real runs.")

    def scrub(self, bytes_max: int) -> bool:
        raise NotImplementedError("Damage is left to the real runs.")

    def recount(self) -> bool:
        return False  # the digest is made afresh from the rows at every write

    def repair(self) -> None:
        pass

    def close(self) -> None:
        pass

    @contextmanager
    def transaction(self) -> Iterator[_Checkpoint]:
        yield (checkpoint := self._read())
        self._write(checkpoint)

    def _read(self) -> _Checkpoint:
        return msgspec.msgpack.decode(self._folder.open(_NAME).content, type=_Checkpoint)

    def _write(self, checkpoint: _Checkpoint) -> None:
        self._folder.remove("draft")
        draft = self._folder.open("draft")
        draft.write(0, _encode(checkpoint))
        draft.sync()
        self._folder.rename("draft", _NAME)
        self._folder.sync()
        self._sum_up(checkpoint)

    def _sum_up(self, checkpoint: _Checkpoint) -> None:
        self.lacking = len(checkpoint.lacking)
        self.digest = sum(
            map(zlib.crc32, [*checkpoint.rows.values(), *checkpoint.payloads.values()])
        )


class _Snapshot:
    def __init__(self, new: _Checkpoint, store: SimulatedStore) -> None:
        self.position, self.state = new.position, new.load()
        self._new, self._store = new, store

    def make_room(self, reuse_payloads: bool) -> int:
        with self._store.transaction() as checkpoint:
            kept = self._new.named_keys() if reuse_payloads else set()
            for key in checkpoint.payloads.keys() - kept:
                del checkpoint.payloads[key]
                checkpoint.lacking.add(key)
        return sum(map(len, self._new.rows.values()))

    def store(self) -> None:
        with self._store.transaction() as checkpoint:
            checkpoint.position, checkpoint.rows = self._new.position, self._new.rows
            checkpoint.lacking = self._new.named_keys() - checkpoint.payloads.keys()

    def adopt(self) -> None:
        pass
