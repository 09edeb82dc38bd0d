"""The queue state machine and its store, in the shape that the replicated log expects."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Protocol

import msgspec

from quorumq.cluster import machine as contract
from quorumq.cluster.disk.files import DiskFolder
from quorumq.cluster.entries import Members, Position, Stamp
from quorumq.node.queues import machine
from quorumq.node.queues.replies import Received
from quorumq.node.queues.state.change_tracker import Changes
from quorumq.node.queues.state.queue_state import QueueState
from quorumq.node.seam import Delivered, Delivery
from quorumq.node.storage.reading import SMALL_BYTES, Values
from quorumq.node.storage.store import Store

# A checkpoint is taken before any of these grows larger.
UNSAVED_ROWS_MAX = 10_000  # rows are encoded on the loop
UNSAVED_BYTES_MAX = 8 << 20  # the log's fsync would queue behind a larger write to the same disk
UNSAVED_PAGES_MAX = 100  # a redrive fills pages, and changes few rows and no payload


class StoredSnapshot(Protocol):
    position: bytes
    state: QueueState

    def make_room(self, reuse_payloads: bool) -> int: ...
    def store(self) -> None: ...
    def adopt(self) -> None: ...


class Storage(contract.Store, Protocol):
    """What `Store` does, so that a simulator can do it on a disk of its own."""

    @property
    def is_shrinking(self) -> bool: ...
    def create(self, position: bytes) -> None: ...
    def load(self) -> tuple[bytes, QueueState]: ...
    def payloads(self, keys: list[int], unsaved: Mapping[int, bytes]) -> list[bytes] | None: ...
    def read_payloads(
        self, keys: list[int], unsaved: Mapping[int, bytes], bytes_max: int
    ) -> Callable[[], tuple[int, Values]]: ...
    def freeze(self, position: bytes, changes: Changes) -> Callable[[], None]: ...
    def load_state(self, chunks: list[bytes]) -> StoredSnapshot: ...
    def dump(self) -> Iterator[tuple[str, Values]]: ...
    def close(self) -> None: ...


class _Snapshot:
    def __init__(self, stored: StoredSnapshot, queues: "ReplicatedQueues") -> None:
        self.position = msgspec.msgpack.decode(stored.position, type=Position)
        self.make_room, self.store = stored.make_room, stored.store
        self._stored, self._queues = stored, queues

    def adopt(self) -> None:
        self._stored.adopt()
        self._queues.state = self._stored.state


class ReplicatedQueues:
    version = machine.VERSION

    def __init__(self, store: Storage) -> None:
        self.state, self.store = QueueState(), store

    @classmethod
    def in_folder(cls, path: Path) -> "ReplicatedQueues":
        return cls(Store(path, DiskFolder(path).sync))

    def create(self, position: Position) -> None:
        self.store.create(msgspec.msgpack.encode(position))

    def refound(self, founders: Members) -> Position:
        position = self.open().refounded(founders)
        self.save_as_restored(position)
        return position

    def save_as_restored(self, position: Position) -> None:
        self.state.tracker.header.restored = True
        self.freeze(position)()
        self.close()

    def open(self) -> Position:
        position, self.state = self.store.load()
        return msgspec.msgpack.decode(position, type=Position)

    def close(self) -> None:
        self.store.close()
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
            or self.store.is_shrinking
        )

    def freeze(self, position: Position) -> Callable[[], None]:
        changes = self.state.tracker.take_changes()
        return self.store.freeze(msgspec.msgpack.encode(position), changes)

    def load_state(self, chunks: list[bytes]) -> _Snapshot:
        return _Snapshot(self.store.load_state(chunks), self)

    def read_payloads(self, keys: list[int], bytes_max: int) -> Callable[[], tuple[int, Values]]:
        return self.store.read_payloads(keys, self.state.tracker.payloads, bytes_max)

    def payloads(self, keys: list[int]) -> list[bytes] | None:
        """None if the loop cannot get them cheaply, or if a missing one would not mean damage."""
        store = self.store
        return None if store.lacking else store.payloads(keys, self.state.tracker.payloads)

    def small_payloads(self, keys: list[int]) -> list[bytes] | None:
        """None unless they make a small answer."""
        payloads = self.payloads(keys)
        return None if payloads is None or sum(map(len, payloads)) > SMALL_BYTES else payloads

    def _with_payloads(self, queue_name: str, reply: Received) -> Delivered:
        """This is done at once, since the very next command may change or delete these messages."""
        keys = [message.payload_key for message in reply.messages]
        payloads = self.small_payloads(keys) or [b""] * len(keys)
        group_of = self.state.queues[queue_name].backlog.group_of
        lease_ms = reply.messages[0].visible_ms - self.state.time.now_ms if keys else 0
        deliveries = [
            Delivery(msgspec.structs.replace(message), group_of(message), payload)
            for message, payload in zip(reply.messages, payloads, strict=True)
        ]
        return Delivered(
            queue_name, reply.queue_id, deliveries, lease_ms, held_back_by=reply.held_back_by
        )
