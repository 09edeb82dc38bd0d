"""One node's part in the replicated log. It has no loop, socket or thread of its own.

Feed it events, then call `turn`, which holds the order that the promise rests on.
"""

import logging
from collections import Counter
from collections.abc import Callable

from quorumq.cluster.checkpoints import Checkpoints
from quorumq.cluster.clock import ClusterClock
from quorumq.cluster.engine import Engine
from quorumq.cluster.entries import Batch, Member, Position, batch_in, encode_entry, members_in
from quorumq.cluster.errors import CannotRun, Damaged
from quorumq.cluster.files import Folder
from quorumq.cluster.forwarding import FENCE, Forwarder, Request, Route
from quorumq.cluster.log import Log
from quorumq.cluster.machine import Gate, Machine, World
from quorumq.cluster.messages import Chunk, Dropped, Fetch, Forward, Message, Raft, Withdraw
from quorumq.cluster.proposer import Proposer
from quorumq.cluster.snapshots import SnapshotReceiver, SnapshotSender

APPLY_BYTES_PER_TURN = 1 << 20
APPLY_ENTRIES_PER_TURN = 200
SPARE_SEGMENTS = 4  # kept behind the checkpoint, so that a slow follower needs no snapshot

logger = logging.getLogger(__name__)


class Replica:
    def __init__(
        self,
        node_id: int,
        log: Log,
        machine: Machine,
        checkpoint: Position,
        gate: Gate,
        snapshot_folder: Folder,
        checkpoint_bytes: int,
        world: World,
    ) -> None:
        if checkpoint.index < log.first:
            raise Damaged(
                f"The checkpoint in {snapshot_folder} is damaged: it ends at entry "
                f"{checkpoint.index}, but the log starts at entry {log.first}."
            )
        log.repair()
        self.id = node_id
        self.log = log
        self.applied = checkpoint
        self.peers: dict[int, Member] = {}  # those with an open link
        self.engine = Engine(node_id, log, checkpoint, world)
        self.checkpoints = Checkpoints(machine, checkpoint, checkpoint_bytes, world)
        self.snapshots_installed = 0
        self._machine, self._network = machine, world.network
        self._clock = ClusterClock(world)
        self._forwarder = Forwarder(node_id, world.random)
        self._proposer = Proposer(gate)
        self._sender = SnapshotSender(machine, snapshot_folder, world)
        self._receiver = SnapshotReceiver(machine, snapshot_folder, world)
        self._connections: Counter[int] = Counter()

    @property
    def ready(self) -> bool:
        """Is this a caught-up member, in touch with a leader that has a majority?"""
        engine = self.engine
        if engine.leads:
            in_touch = engine.is_majority({self.id, *self.peers})
        else:
            in_touch = engine.leader is not None and engine.in_step
        caught_up = engine.committed - self.applied.index <= APPLY_ENTRIES_PER_TURN
        settled = self.applied.term == engine.term
        return in_touch and caught_up and settled and engine.is_member(self.id)

    def submit(self, command: bytes, on_result: Callable[[object], None]) -> Request:
        """`on_result` may never be called, so every caller needs a deadline of its own."""
        return self._forwarder.submit(command, on_result)

    def abandon(self, request: Request) -> None:
        self._forwarder.abandon(request)

    def link_opened(self, peer: Member) -> None:
        self.peers[peer.id] = peer
        self._connections[peer.id] += 1
        self.engine.link_opened(peer.id)

    def link_closed(self, peer: int) -> None:
        del self.peers[peer]
        self.engine.link_closed(peer)
        self._proposer.forget(peer)

    def receive(self, peer: int, message: Message) -> None:
        match message:
            case Raft(body, clock):
                self.engine.receive(peer, body)
                self._clock.hear(clock, from_leader=peer == self.engine.leader)
                self._track_leadership()
            case Forward(term, proposals):
                self._proposer.accept(term, proposals)
            case Withdraw(tickets):
                self._proposer.withdraw(peer, tickets)
            case Dropped(tickets):
                self._forwarder.dropped(tickets)
            case Fetch() if self.engine.leads:
                self._sender.answer(peer, message, self.checkpoints.saved_index)
            case Chunk():
                self._receiver.take(peer, message)

    def turn(self) -> bool:
        """Do what is due. Return whether another turn should follow at once."""
        self.engine.tick()
        self._track_leadership()
        self._persist_then_send()
        results = self._apply_committed()
        more_to_forward = self._forward()
        proposed = self.engine.leads and self._lead()
        self._persist_then_send()
        self._save_and_trim()
        self._catch_up_by_snapshot()
        for request, result in results:  # last, so that no caller can interrupt an entry [15]
            request.on_result(result)
        can_apply = self.applied.index < self.engine.committed and not self.checkpoints.overdue
        return can_apply or more_to_forward or (proposed and len(self.engine.members) == 1)

    def _persist_then_send(self) -> None:
        """Acks and votes leave only once what they vouch for is on disk.

        The leader's appends go first, so that all disks work at once. Its own copy is synced
        before it next counts the commit.
        """
        outbox, self.engine.outbox = self.engine.outbox, []
        clock = self._clock.read() if outbox else None
        for peer, body in outbox:
            if body["type"] == "append_entries":
                self._network.send(peer, Raft(body, clock))
        self.log.sync()
        for peer, body in outbox:
            if body["type"] != "append_entries":
                self._network.send(peer, Raft(body, clock))

    def _track_leadership(self) -> None:
        self._proposer.serve(self.engine.term if self.engine.leads else 0)

    def _apply_committed(self) -> list[tuple[Request, object]]:
        results: list[tuple[Request, object]] = []
        size = 0
        last = min(self.engine.committed, self.applied.index + APPLY_ENTRIES_PER_TURN)
        for index in range(self.applied.index + 1, last + 1):
            if size >= APPLY_BYTES_PER_TURN or self.checkpoints.overdue:
                break
            entry = self.log.read(index)
            size += len(entry)
            if batch := batch_in(entry):
                self._apply_batch(batch, results)
            # A checkpoint must carry these members, not the engine's uncommitted ones [8b].
            members = members_in(entry) or self.applied.members
            stamp = batch.stamp if batch else self.applied.stamp
            self.applied = Position(index, self.log.term_at(index), members, stamp)
            self.checkpoints.applied(entry)
        return results

    def _apply_batch(self, batch: Batch, results: list[tuple[Request, object]]) -> None:
        if batch.machine_version > self._machine.version:
            raise CannotRun(
                f"The log holds commands of version {batch.machine_version}, and this release "
                f"knows only up to {self._machine.version}. Upgrade quorumq on this node."
            )
        self._machine.begin(batch.stamp)
        for proposal in batch.proposals:
            request = self._forwarder.claim(proposal.ticket) if proposal.origin == self.id else None
            if proposal.command != FENCE:
                result = self._machine.apply(proposal.command, request is not None)
                if request:
                    results.append((request, result))

    def _forward(self) -> bool:
        """Hand waiting commands to the leader. Return whether more could follow at once."""
        leader, term = self.engine.leader, self.engine.term
        if leader is None:
            return False
        route = Route(leader, term, self._connections[leader])
        if leader == self.id:
            self._proposer.accept(term, self._forwarder.take_proposals(route))
            self._proposer.withdraw(self.id, self._forwarder.take_withdrawn())
            return self._forwarder.has_work
        if withdrawn := self._forwarder.take_withdrawn():
            self._network.send(leader, Withdraw(withdrawn))
        # A node that is behind would learn its results late or, through a snapshot, never.
        if not (self.engine.in_step and self._network.has_room(leader)):
            return False
        if proposals := self._forwarder.take_proposals(route):
            self._network.send(leader, Forward(term, proposals))
        return self._forwarder.has_work

    def _lead(self) -> bool:
        """Write the next entry, if the last is applied. Return whether there was one to write."""
        last = self.log.last
        if self.applied.index == last and not self._replace_wiped_member():
            stamp = self._clock.stamp(self.applied.stamp)
            if proposals := self._proposer.compose(stamp):
                self.engine.append(encode_entry(Batch(self._machine.version, stamp, proposals)))
        self.engine.replicate()
        for origin, tickets in self._proposer.take_dropped().items():
            if origin == self.id:
                self._forwarder.dropped(tickets)
            else:
                self._network.send(origin, Dropped(tickets))
        return self.log.last > last

    def _replace_wiped_member(self) -> bool:
        """Swap a member for the caught-up node that now has its name, one change at a time."""
        engine = self.engine
        for peer in self.peers.values():
            if not engine.is_member(peer.id) and engine.matched(peer.id) >= self.log.last - 2:
                others = tuple(member for member in engine.members if member.name != peer.name)
                return engine.change_members(
                    others if others != engine.members else (*others, peer)
                )
        return False

    def _save_and_trim(self) -> None:
        if self.checkpoints.is_due():
            self.checkpoints.begin(self.applied)
        self._sender.expire()
        saved = self.checkpoints.saved_index
        self.log.trim(min(saved, self._sender.pinned_index or saved), SPARE_SEGMENTS)

    def _catch_up_by_snapshot(self) -> None:
        if not self.engine.needs_snapshot or self.engine.leads:
            self._receiver.stop()
        elif self.engine.leader is not None:
            self._receiver.want(self.engine.leader)
        if self.checkpoints.saving or self._sender.exporting:  # both use the file it replaces
            return
        if snapshot := self._receiver.install_if(self._can_use):
            logger.info("Caught up to entry %d from a snapshot.", snapshot.index)
            self.applied = snapshot
            self.snapshots_installed += 1
            self.engine.installed(snapshot)
            self.log.sync()
            self.checkpoints.installed(snapshot)
            self._sender.discard()
            self._forwarder.skipped_entries()

    def _can_use(self, snapshot: Position) -> bool:
        return not self.engine.leads and self.engine.lacks(snapshot)
