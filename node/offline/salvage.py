"""Gets the messages out of a stopped node's files, as far as damage allows.

The log is replayed onto the checkpoint's state, in memory, up to the first missing entry. Later
entries cannot be applied, so their sends are given out as they stand, without ids. If the state
is unreadable, that goes for the whole log, and the checkpoint's payloads have no queue either.
"""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec
from cryptography.exceptions import InvalidTag

from quorumq.cluster.disk.directory import GROUP_NAME, SET_ASIDE_PREFIX, DataDirectory
from quorumq.cluster.disk.log_remains import Entry, LogRemains, Span
from quorumq.cluster.entries import Batch, Position, Stamp, batch_in, marks_agree
from quorumq.cluster.errors import CannotRun, Damaged
from quorumq.cluster.peers.secret import Secrets
from quorumq.cluster.raft.applying import require_known_version
from quorumq.cluster.raft.forwarding import FENCE
from quorumq.node.core.replicated import ReplicatedQueues
from quorumq.node.queues import machine, shares
from quorumq.node.queues.commands import Call, InstallSealingKeys, NewPublication, Publish, Send
from quorumq.node.queues.rows import Message
from quorumq.node.queues.state.backlog import Backlog
from quorumq.node.queues.state.queue_state import QueueState
from quorumq.node.sealing.keyring import Content, Keyring
from quorumq.node.sealing.publications import as_delivered
from quorumq.node.sealing.wrapped_keys import WrappedSealingKeys
from quorumq.node.storage.remains import CheckpointRemains
from quorumq.node.storage.store import FILE_NAME

_decode_span = msgspec.msgpack.Decoder(Span).decode


class Salvaged(NamedTuple):
    queue: str | None
    id: str | None
    group: str
    sent_wall_ms: int | None
    content: Content


class _UnappliedSend(NamedTuple):
    group: str
    sent_wall_ms: int
    payload: Span
    reference: int | None = None  # for a topic's copy


class Salvage:
    def __init__(self, folder: Path, secrets: Secrets) -> None:
        """Locks the folder. What is wrong with it, short of ruling out salvage, is in `faults`."""
        self.faults: list[str] = []
        # Messages that were skipped, by queue.
        self.damaged: Counter[str | None] = Counter()
        self.lacking: Counter[str | None] = Counter()
        self._group = group = _group_in(folder)
        directory = DataDirectory(folder, "", secrets)
        try:
            directory.read_identity()
        except Damaged as error:
            self.faults.append(f"{error} No message depends on that file.")
        self._log = LogRemains(group)
        # A restored directory gets its log only when its cluster is founded.
        if not directory.identity.restored and (damage := self._log.damage()):
            self.faults.append(damage)
        self._checkpoint = CheckpointRemains(group / FILE_NAME)
        self._unapplied: defaultdict[str, list[_UnappliedSend]] = defaultdict(list)
        stored = self._checkpoint.position()
        position = msgspec.msgpack.decode(stored, type=Position) if stored else None
        self._require_known(position.machine_version if position else 1)
        state = self._checkpoint.state() if position else None
        self._state, self._knows_queues = state or QueueState(), state is not None
        if state is None:
            self.faults.append(
                f"The state in {group / FILE_NAME} is missing or unreadable. That file's messages "
                "come without queue, id, group and time, and only if no --queue is given."
            )
            self._state.tracker.header.wrapped_sealing_keys = (
                self._checkpoint.wrapped_sealing_keys()
            )
            for entry in self._log.entries:
                self._note_keys(self._read(entry)[2])
        self._replay(position)
        if not (wrapped := self._state.tracker.header.wrapped_sealing_keys):
            raise CannotRun(
                f"The keys that seal messages are not in {folder}, so nothing can be salvaged. "
                "Either they are damaged too, or this node never got any message."
            )
        self._keyring = Keyring(
            WrappedSealingKeys(secrets, lambda: wrapped).unwrap(), cluster_id=""
        )

    @property
    def queue_names(self) -> list[str]:
        return sorted(self._state.queues.keys() | self._unapplied.keys())

    def messages_of(self, name: str) -> Iterator[Salvaged]:
        if queue := self._state.queues.get(name):
            for message in _in_order(queue.backlog):
                if span := self._state.tracker.payloads.get(message.payload_key):
                    payload: bytes | None = self._log.read(_decode_span(span))
                else:
                    payload = self._checkpoint.payload(message.payload_key)
                if payload is None and self._checkpoint.lacks(message.payload_key):
                    self.lacking[name] += 1
                elif content := self._unseal(name, payload, message.payload):
                    group, uuid = queue.backlog.group_of(message), self._keyring.uuid
                    yield Salvaged(
                        name, uuid(message.identity), group, message.sent_wall_ms, content
                    )
        for send in self._unapplied.get(name, ()):
            if content := self._unseal(name, self._log.read(send.payload), send.reference):
                yield Salvaged(name, None, send.group, send.sent_wall_ms, content)

    def messages_without_queue(self) -> Iterator[Salvaged]:
        if self._knows_queues:
            return
        for payload in self._checkpoint.every_payload():
            if content := self._unseal(None, payload):
                yield Salvaged(None, None, "", None, content)
        if self._checkpoint.has_gaps:
            self.faults.append("Some or all of its messages are unreadable, and cannot be counted.")

    def _unseal(
        self, queue_name: str | None, payload: bytes | None, reference: int | None = None
    ) -> Content | None:
        """With no `reference`, a published message comes as it was published."""
        try:
            if payload:
                plain = self._keyring.unseal(payload)
                return plain if reference is None else as_delivered(plain, reference, self._keyring)
        except (InvalidTag, IndexError):  # the second if its data key was in a lost entry
            pass
        self.damaged[queue_name] += 1
        return None

    def _replay(self, position: Position | None) -> None:
        """Also what this node never knew to be committed: it may have been acknowledged."""
        applied = position.index if position else 0
        entries = _entries_after(position, self._log.entries) if position else self._log.entries
        for entry in entries:
            stamp, version, calls = self._read(entry)
            if self._knows_queues and entry.number == applied + 1:
                applied = entry.number
                if stamp:
                    self._state.begin(stamp, version)
                for call in calls:
                    machine.apply(self._state, call)
            elif stamp:
                self._note_sends(calls, stamp.wall_ms)
                self._note_keys(calls)
        if entries and entries[-1].number > applied:
            self.faults.append(
                f"The log cannot be replayed past entry {applied:,}. Later sends that are intact "
                f"({sum(map(len, self._unapplied.values())):,}) come last in their queues, without "
                "ids. Messages that were deleted, refused or sent twice may be among the output."
            )

    def _read(self, entry: Entry) -> tuple[Stamp | None, int, list[Call]]:
        """Its time, machine version and calls. Raft's own entries have none of those."""
        if (batch := batch_in(data := self._log.read(entry.data))) is None:
            return None, 0, []
        self._require_known(batch.machine_version)
        return batch.stamp, batch.machine_version, list(_calls_in(batch, data, entry.data))

    def _note_sends(self, calls: list[Call], wall_ms: int) -> None:
        for call in calls:
            if isinstance(send := call.command, Send):
                self._unapplied[send.queue] += [
                    _UnappliedSend(new.group, wall_ms, _decode_span(new.payload))
                    for new in send.messages
                ]
            elif isinstance(call.command, Publish):
                for publication in call.command.messages:
                    self._note_copies(publication, wall_ms)

    def _note_copies(self, publication: NewPublication, wall_ms: int) -> None:
        for number, target in enumerate(publication.targets):
            span, reference = _decode_span(publication.payload), shares.key_for(0) + number
            name = target.dead_letter_queue if target.is_barred else target.queue
            if name:
                copy = _UnappliedSend(publication.group, wall_ms, span, reference)
                self._unapplied[name].append(copy)

    def _note_keys(self, calls: list[Call]) -> None:
        header = self._state.tracker.header
        for call in calls:
            command = call.command
            if not isinstance(command, InstallSealingKeys):
                continue
            if header.wrapped_sealing_keys in (b"", command.replaces):
                header.wrapped_sealing_keys = command.wrapped

    def _require_known(self, version: int) -> None:
        require_known_version(version, ReplicatedQueues.in_folder(self._group))


def _group_in(folder: Path) -> Path:
    if (folder / GROUP_NAME).is_dir():
        return folder / GROUP_NAME
    raise CannotRun(
        f"{folder} has no {GROUP_NAME} in it. Name a {SET_ASIDE_PREFIX}* folder, or the data "
        "directory of a stopped node."
    )


def _entries_after(position: Position, entries: list[Entry]) -> list[Entry]:
    """There are none if the checkpoint is a snapshot that has superseded this log."""
    for entry in entries:
        agrees = entry.term == position.term and marks_agree(entry.mark, position.mark)
        if entry.number == position.index and not agrees:
            return []
    return [entry for entry in entries if entry.number > position.index]


def _calls_in(batch: Batch, data: bytes, span: Span) -> Iterator[Call]:
    """In place of each payload is where it lies in the log, so that none stays in memory."""
    offset = 0
    for proposal in batch.proposals:
        if proposal.command != FENCE:
            call = machine.decode_call(proposal.command)
            if isinstance(call.command, Send | Publish):
                for new in call.command.messages:
                    offset = data.index(new.payload, offset)
                    its_span = Span(span.segment, span.offset + offset, len(new.payload))
                    new.payload = msgspec.msgpack.encode(its_span)
            yield call


def _in_order(backlog: Backlog) -> Iterator[Message]:
    delivered_or_delayed = backlog.messages.first_after(0, backlog.size)
    waiting = [backlog.waiting_after(group, 0) for group in backlog.groups()]
    return heapq.merge(delivered_or_delayed, *waiting, key=lambda message: message.key)
