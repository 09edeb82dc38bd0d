"""The queue state machine and its store, in the shape that the replicated log expects."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

import msgspec

from quorumq.cluster.entries import Members, Position, Stamp
from quorumq.cluster.errors import Damaged
from quorumq.cluster.files import DiskFolder
from quorumq.node.queues import machine
from quorumq.node.queues.ledger import Changes
from quorumq.node.queues.replies import Received
from quorumq.node.queues.state import QueueState
from quorumq.node.sqs.backend import Delivered, Delivery
from quorumq.node.storage import database
from quorumq.node.storage.store import Store

UNSAVED_ROWS_MAX = 10_000  # they are encoded on the loop
UNSAVED_BYTES_MAX = 8 << 20  # the log's fsync queues behind a larger write to the same disk
UNSAVED_PAGES_MAX = 100  # a redrive writes nothing else


class Storage(Protocol):
    """What `Store` does, so that a simulator can do it on a disk of its own."""

    is_shrinking: bool

    def create(self, position: bytes) -> None: ...
    def load(self) -> tuple[bytes, QueueState]: ...
    def payloads(self, keys: list[int], unsaved: Mapping[int, bytes]) -> list[bytes]: ...
    def freeze(self, position: bytes, changes: Changes) -> Callable[[], None]: ...
    def saved(self) -> None: ...
    def size(self) -> int: ...
    def export(self, name: str) -> None: ...
    def load_snapshot(self, name: str) -> tuple[bytes, QueueState]: ...
    def replace_by(self, name: str) -> None: ...
    def close(self) -> None: ...


@contextmanager
def _corruption_as_damage() -> Iterator[None]:
    try:
        yield
    except database.Corrupt as error:
        raise Damaged(str(error)) from error


class ReplicatedQueues:
    version = machine.VERSION

    def __init__(self, store: Storage) -> None:
        self.state = QueueState()
        self._store = store

    @classmethod
    def in_folder(cls, path: Path) -> "ReplicatedQueues":
        return cls(Store(path, DiskFolder(path).sync))

    def create(self, position: Position) -> None:
        self._store.create(msgspec.msgpack.encode(position))

    def refound(self, founders: Members) -> Position:
        position = self.open().refounded(founders)
        self.save_as_restored(position)
        return position

    def save_as_restored(self, position: Position) -> None:
        self.state.ledger.header.restored = True
        self.freeze(position)()
        self.close()

    def open(self) -> Position:
        with _corruption_as_damage():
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
        ledger = self.state.ledger
        return (
            len(ledger) >= UNSAVED_ROWS_MAX
            or ledger.payload_bytes >= UNSAVED_BYTES_MAX
            or ledger.pages_filled >= UNSAVED_PAGES_MAX
            or self._store.is_shrinking
        )

    def freeze(self, position: Position) -> Callable[[], None]:
        changes = self.state.ledger.take_changes()
        save = self._store.freeze(msgspec.msgpack.encode(position), changes)
        return _corruption_as_damage()(save)

    def saved(self) -> None:
        self._store.saved()

    def checkpoint_bytes(self) -> int:
        return self._store.size()

    def export(self, name: str) -> None:
        with _corruption_as_damage():
            self._store.export(name)

    def prepare(self, name: str) -> tuple[Position, Callable[[], None]]:
        with _corruption_as_damage():
            position, state = self._store.load_snapshot(name)

        def install() -> None:
            with _corruption_as_damage():
                self._store.replace_by(name)
            self.state = state

        return msgspec.msgpack.decode(position, type=Position), install

    def payloads(self, keys: list[int]) -> list[bytes]:
        try:  # not the context manager, which is slow enough to show on every receive
            return self._store.payloads(keys, self.state.ledger.payloads)
        except database.Corrupt as error:
            raise Damaged(str(error)) from error

    def _with_payloads(self, queue_name: str, reply: Received) -> Delivered:
        """Done at once, since the very next command may change or delete these messages."""
        payloads = self.payloads([message.payload for message in reply.messages])
        group_of = self.state.queues[queue_name].backlog.group_of
        deliveries = [
            Delivery(msgspec.structs.replace(message), group_of(message), payload)
            for message, payload in zip(reply.messages, payloads, strict=True)
        ]
        return Delivered(reply.queue_id, deliveries, reply.wait_ms)
