"""The queue state machine and its store, in the shape that the replicated log expects."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from quorumq.cluster.entries import Position, Stamp
from quorumq.cluster.errors import Damaged
from quorumq.cluster.files import DiskFolder
from quorumq.node.queues import machine
from quorumq.node.queues.replies import Received
from quorumq.node.queues.state import QueueState
from quorumq.node.sqs.backend import Delivered, Delivery
from quorumq.node.storage import database, store

UNSAVED_ROWS_MAX = 20_000  # they are encoded on the loop


@contextmanager
def _corruption_as_damage() -> Iterator[None]:
    try:
        yield
    except database.Corrupt as error:
        raise Damaged(str(error)) from error


class ReplicatedQueues:
    version = machine.VERSION

    def __init__(self, folder: Path) -> None:
        self.state = QueueState()
        self._folder = folder
        self._store = store.Store(folder)

    def create(self, position: Position) -> None:
        database.create(self._store.path, msgspec.msgpack.encode(position))
        DiskFolder(self._folder).sync()

    def open(self) -> Position:
        with _corruption_as_damage():
            position, self.state = store.load(self._store.path)
        return msgspec.msgpack.decode(position, type=Position)

    def close(self) -> None:
        self._store.close()

    def begin(self, stamp: Stamp) -> None:
        self.state.begin(stamp)

    def apply(self, command: bytes, awaited: bool) -> object:
        call = machine.decode_call(command)
        reply = machine.apply(self.state, call)
        if awaited and isinstance(reply, Received):
            return self._with_payloads(call.command.queue, reply)
        return reply

    def wants_checkpoint(self) -> bool:
        return len(self.state.ledger) >= UNSAVED_ROWS_MAX

    def freeze(self, position: Position) -> Callable[[], None]:
        changes = self.state.ledger.take_changes()
        save = self._store.freeze(msgspec.msgpack.encode(position), changes)
        return _corruption_as_damage()(save)

    def saved(self) -> None:
        self._store.saved()

    def export(self, name: str) -> None:
        with _corruption_as_damage():
            self._store.export(self._folder / name)

    def prepare(self, name: str) -> tuple[Position, Callable[[], None]]:
        with _corruption_as_damage():
            position, state = store.load_snapshot(self._folder / name)

        def install() -> None:
            self._store.replace_by(self._folder / name, DiskFolder(self._folder).sync)
            self.state = state

        return msgspec.msgpack.decode(position, type=Position), install

    def _with_payloads(self, queue_name: str, reply: Received) -> Delivered:
        """Done at once, since the very next command may change or delete these messages."""
        with _corruption_as_damage():
            keys = [message.payload for message in reply.messages]
            payloads = self._store.payloads(keys, self.state.ledger.payloads)
        group_of = self.state.queues[queue_name].backlog.group_of
        deliveries = [
            Delivery(msgspec.structs.replace(message), group_of(message), payload)
            for message, payload in zip(reply.messages, payloads, strict=True)
        ]
        return Delivered(reply.queue_id, deliveries, reply.wait_ms)
