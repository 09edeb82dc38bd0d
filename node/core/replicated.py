"""The queue state machine and its store, in the shape that the replicated log expects."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

import msgspec

from quorumq.cluster.disk.files import DiskFolder
from quorumq.cluster.entries import Members, Position, Stamp
from quorumq.cluster.errors import CannotRun, Damaged
from quorumq.node.queues import machine
from quorumq.node.queues.change_tracker import Changes
from quorumq.node.queues.replies import Received
from quorumq.node.queues.state import QueueState
from quorumq.node.seam import Delivered, Delivery
from quorumq.node.storage.database import Corrupt, Unusable
from quorumq.node.storage.reading import SMALL_BYTES, Values
from quorumq.node.storage.store import Store

UNSAVED_ROWS_MAX = 10_000  # they are encoded on the loop
UNSAVED_BYTES_MAX = 8 << 20  # the log's fsync queues behind a larger write to the same disk
UNSAVED_PAGES_MAX = 100  # a redrive writes nothing else


class StoredSnapshot(Protocol):
    position: bytes
    state: QueueState

    def make_room(self, reuse_payloads: bool) -> int: ...
    def store(self) -> None: ...
    def adopt(self) -> None: ...


class Storage(Protocol):
    """What `Store` does, so that a simulator can do it on a disk of its own."""

    is_tight: bool
    defers_payloads: bool

    @property
    def lacking(self) -> int: ...
    @property
    def digest(self) -> int: ...
    @property
    def is_shrinking(self) -> bool: ...
    def create(self, position: bytes) -> None: ...
    def load(self) -> tuple[bytes, QueueState]: ...
    def payloads(self, keys: list[int], unsaved: Mapping[int, bytes]) -> list[bytes] | None: ...
    def read_payloads(
        self, keys: list[int], unsaved: Mapping[int, bytes], bytes_max: int
    ) -> Callable[[], tuple[int, Values]]: ...
    def freeze(self, position: bytes, changes: Changes) -> Callable[[], None]: ...
    def saved(self) -> None: ...
    def export_state(self, chunk_bytes: int) -> list[bytes]: ...
    def load_state(self, chunks: list[bytes]) -> StoredSnapshot: ...
    def load_file(self, name: str) -> StoredSnapshot: ...
    def lacking_keys(self, after: int, count: int) -> list[int]: ...
    def store_payloads(self, payloads: Values) -> None: ...
    def dump(self) -> Iterator[tuple[str, Values]]: ...
    def scrub(self, bytes_max: int) -> bool: ...
    def close(self) -> None: ...


def _as_reason_to_stop(error: Corrupt | Unusable) -> CannotRun:
    return Damaged(str(error)) if isinstance(error, Corrupt) else CannotRun(str(error))


@contextmanager
def storage_errors() -> Iterator[None]:
    try:
        yield
    except (Corrupt, Unusable) as error:
        raise _as_reason_to_stop(error) from error


class _Snapshot:
    def __init__(self, stored: StoredSnapshot, queues: "ReplicatedQueues") -> None:
        self.position = msgspec.msgpack.decode(stored.position, type=Position)
        self._stored, self._queues = stored, queues

    @storage_errors()
    def make_room(self, reuse_payloads: bool) -> int:
        return self._stored.make_room(reuse_payloads)

    @storage_errors()
    def store(self) -> None:
        self._stored.store()

    @storage_errors()
    def adopt(self) -> None:
        self._stored.adopt()
        self._queues.state = self._stored.state


class ReplicatedQueues:
    version = machine.VERSION

    def __init__(self, store: Storage) -> None:
        self.state = QueueState()
        self._store = store

    @classmethod
    def in_folder(cls, path: Path) -> "ReplicatedQueues":
        with storage_errors():
            return cls(Store(path, DiskFolder(path).sync))

    @property
    def lacking(self) -> int:
        return self._store.lacking

    @property
    def digest(self) -> int:
        return self._store.digest

    @storage_errors()
    def create(self, position: Position) -> None:
        self._store.create(msgspec.msgpack.encode(position))

    def refound(self, founders: Members) -> Position:
        position = self.open().refounded(founders)
        self.save_as_restored(position)
        return position

    def save_as_restored(self, position: Position) -> None:
        self.state.tracker.header.restored = True
        self.freeze(position)()
        self.close()

    @storage_errors()
    def open(self) -> Position:
        position, self.state = self._store.load()
        return msgspec.msgpack.decode(position, type=Position)

    def close(self) -> None:
        self._store.close()
        self.state = QueueState()

    def begin(self, stamp: Stamp, version: int) -> None:
        self.state.begin(stamp, version)

    def apply(self, command: bytes, awaited: bool) -> object:
        call = machine.decode_call(command)
        reply = machine.apply(self.state, call)
        if awaited and isinstance(reply, Received):
            return self._with_payloads(call.command.queue, reply)
        return reply

    def wants_checkpoint(self) -> bool:
        tracker = self.state.tracker
        return (
            len(tracker) >= UNSAVED_ROWS_MAX
            or tracker.payload_bytes >= UNSAVED_BYTES_MAX
            or tracker.pages_filled >= UNSAVED_PAGES_MAX
            or self._store.is_shrinking
        )

    def freeze(self, position: Position) -> Callable[[], None]:
        changes = self.state.tracker.take_changes()
        return storage_errors()(self._store.freeze(msgspec.msgpack.encode(position), changes))

    def saved(self) -> None:
        self._store.saved()

    def conserve_space(self, is_tight: bool) -> None:
        self._store.is_tight = is_tight

    def defer_payloads(self, defer: bool) -> None:
        self._store.defers_payloads = defer

    @storage_errors()
    def export_state(self, chunk_bytes: int) -> list[bytes]:
        return self._store.export_state(chunk_bytes)

    @storage_errors()
    def load_state(self, chunks: list[bytes]) -> _Snapshot:
        return _Snapshot(self._store.load_state(chunks), self)

    @storage_errors()
    def load_file(self, name: str) -> _Snapshot:
        return _Snapshot(self._store.load_file(name), self)

    @storage_errors()
    def lacking_keys(self, after: int, count: int) -> list[int]:
        return self._store.lacking_keys(after, count)

    def read_payloads(self, keys: list[int], bytes_max: int) -> Callable[[], tuple[int, Values]]:
        read = self._store.read_payloads(keys, self.state.tracker.payloads, bytes_max)
        return storage_errors()(read)

    @storage_errors()
    def store_payloads(self, payloads: Values) -> None:
        self._store.store_payloads(payloads)

    def dump(self) -> Iterator[tuple[str, Values]]:
        with storage_errors():
            yield from self._store.dump()

    @storage_errors()
    def scrub(self, bytes_max: int) -> bool:
        return self._store.scrub(bytes_max)

    def payloads(self, keys: list[int]) -> list[bytes] | None:
        """None if the loop cannot get them cheaply, or if a missing one would not mean damage."""
        if self._store.lacking:
            return None
        try:  # `storage_errors` is slow enough to show on every receive
            return self._store.payloads(keys, self.state.tracker.payloads)
        except (Corrupt, Unusable) as error:
            raise _as_reason_to_stop(error) from error

    def small_payloads(self, keys: list[int]) -> list[bytes] | None:
        """None unless they make a small answer."""
        payloads = self.payloads(keys)
        return None if payloads is None or sum(map(len, payloads)) > SMALL_BYTES else payloads

    def _with_payloads(self, queue_name: str, reply: Received) -> Delivered:
        """Done at once, since the very next command may change or delete these messages."""
        keys = [message.payload for message in reply.messages]
        payloads = self.small_payloads(keys) or [b""] * len(keys)
        group_of = self.state.queues[queue_name].backlog.group_of
        lease_ms = reply.messages[0].visible_ms - self.state.time.now_ms if keys else 0
        deliveries = [
            Delivery(msgspec.structs.replace(message), group_of(message), payload)
            for message, payload in zip(reply.messages, payloads, strict=True)
        ]
        return Delivered(queue_name, reply.queue_id, deliveries, lease_ms)
