"""One node's part in the replicated log. It has no loop, socket or thread of its own.

Feed it events, then call `turn`, which holds the order that the promise rests on.
"""

import logging
from collections import Counter
from collections.abc import Callable

from quorumq.cluster.applying import Deliver, apply_entry, require_known_version
from quorumq.cluster.checkpoints import Checkpoints
from quorumq.cluster.clock import ClusterClock
from quorumq.cluster.engine import Body, Engine
from quorumq.cluster.entries import VACANT, Batch, Position, Proposal, encode_entry
from quorumq.cluster.errors import Damaged
from quorumq.cluster.files import Folder
from quorumq.cluster.forwarding import Forwarder, Request
from quorumq.cluster.log import Log
from quorumq.cluster.machine import Gate, Machine, World
from quorumq.cluster.membership import Membership, Peer
from quorumq.cluster.messages import (
    Change,
    ChangeRefused,
    Chunk,
    Dropped,
    Fetch,
    Forward,
    Message,
    Ping,
    Raft,
    Withdraw,
)
from quorumq.cluster.proposer import Proposer
from quorumq.cluster.snapshots import SnapshotReceiver, SnapshotSender, remove_leftovers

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
        require_known_version(checkpoint.machine_version, machine)
        log.repair()
        remove_leftovers(snapshot_folder)
        self.id = node_id
        self.log = log
        self.applied = checkpoint
        self.peers: dict[int, Peer] = {}  # those with an open link
        self.engine = Engine(node_id, log, checkpoint, world)
        self.checkpoints = Checkpoints(machine, checkpoint, checkpoint_bytes, world)
        self.membership = Membership(self.engine, log, self.peers, world)
        self.snapshots_installed = 0
        self.backups_under_way = 0
        self.refusals: dict[Change, str] = {}  # of the changes that this node has asked for
        self._machine, self._world, self._network = machine, world, world.network
        self.clock = ClusterClock(world)
        self._forwarder = Forwarder(node_id, world.random)
        self._proposer = Proposer(gate)
        self._sender = SnapshotSender(machine, snapshot_folder, world)
        self._receiver = SnapshotReceiver(machine, snapshot_folder, world)
        self.connections: Counter[int] = Counter()

    @property
    def has_majority(self) -> bool:
        return self.engine.is_majority({self.id, *self.peers})

    @property
    def lag_entries(self) -> int:
        return max(self.engine.leader_committed, self.engine.committed) - self.applied.index

    @property
    def ready(self) -> bool:
        """Is this a caught-up member, in touch with a leader that has a majority?"""
        engine = self.engine
        following = engine.leader is not None and engine.in_step
        in_touch = self.has_majority if engine.leads else following
        caught_up = engine.committed - self.applied.index <= APPLY_ENTRIES_PER_TURN
        settled = self.applied.term == engine.term
        return in_touch and caught_up and settled and self.id in engine.voters

    def members_without(self, version: int) -> list[str]:
        """Those not known to have this machine version. An absent one counts only if it votes."""
        linked = {peer.name: peer.machine_version for peer in self.peers.values()}
        return [
            member.name
            for member in self.engine.members
            if member.id != self.id
            and linked.get(member.name, version if member.id == VACANT else 0) < version
        ]

    def submit(self, command: bytes, on_result: Callable[[object], None]) -> Request:
        """`on_result` may never be called, so every caller needs a deadline of its own."""
        return self._forwarder.submit(command, on_result)

    def abandon(self, request: Request) -> None:
        self._forwarder.abandon(request)

    def ask_for(self, change: Change) -> None:
        if (leader := self.engine.leader) is not None:
            self._send(leader, change)

    def close(self) -> None:
        """Call it once no background job is running."""
        self._forwarder.close()
        self._proposer.serve(0)
        self._sender.discard()
        self._receiver.stop()
        self.log.close()

    def link_opened(self, peer: Peer) -> None:
        self.peers[peer.id] = peer
        self.connections[peer.id] += 1
        self.engine.link_opened(peer.id)

    def link_closed(self, peer: int) -> None:
        del self.peers[peer]
        self.engine.link_closed(peer)
        self._proposer.forget(peer)

    def receive(self, peer: int, message: Message) -> None:
        match message:
            case Raft(body, clock):
                self.engine.receive(peer, body)
                if not (self.engine.leads and self.clock.read()):
                    self.clock.hear(clock, from_leader=peer == self.engine.leader)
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
            case Ping(ready):
                self.peers[peer].ready = ready
            case Change() if self.engine.leads:
                if reason := self.membership.carry_out(message):
                    self._send(peer, ChangeRefused(message, reason))
            case ChangeRefused(change, reason):
                self.refusals[change] = reason

    def turn(self) -> bool:
        """Do what is due. Return whether another turn should follow at once."""
        if self.log.has_unsynced:
            self._forward()  # or it would miss the entry that our ack lets the leader write
            self._persist_then_send()  # the tick counts our own copy toward the commit
        self.engine.tick()
        self._track_leadership()
        self._persist_then_send()
        self.engine.announce_commit()
        self._send_all(self.engine.appends)  # before applying, so that all nodes do that at once
        results = self._apply_committed()
        more_to_forward = self._forward()
        proposed = self.engine.leads and self._lead()
        if results and proposed:  # answer the callers while the followers' disks work
            self._send_all(self.engine.appends)
        else:
            self._persist_then_send()
        self._save_and_trim()
        self._catch_up_by_snapshot()
        for request, result in results:  # last, so that no caller can interrupt an entry [15]
            request.on_result(result)
        can_apply = self.applied.index < self.engine.committed and not self.checkpoints.overdue
        can_commit = proposed and len(self.engine.voters) == 1
        return can_apply or can_commit or more_to_forward or self.log.has_unsynced

    def _persist_then_send(self) -> None:
        """Acks and votes leave only once what they vouch for is on disk.

        The leader's appends go first, so that all disks work at once.
        """
        self._send_all(self.engine.appends)
        if self.log.has_unsynced:
            began = self._world.monotonic()
            self.log.sync()
            self._world.observe("fsync", self._world.monotonic() - began)
        self._send_all(self.engine.outbox)

    def _send_all(self, outbox: list[tuple[int, Body]]) -> None:
        if outbox:
            clock = self.clock.read()
            for peer, body in outbox:
                self._network.send(peer, Raft(body, clock))
            outbox.clear()

    def _send(self, node_id: int, message: Message) -> None:
        if node_id == self.id:
            self.receive(node_id, message)
        else:
            self._network.send(node_id, message)

    def _track_leadership(self) -> None:
        self._proposer.serve(self.engine.term if self.engine.leads else 0)

    def _apply_committed(self) -> list[tuple[Request, object]]:
        results: list[tuple[Request, object]] = []
        if self.applied.index >= self.engine.committed:
            return results

        def claim(proposal: Proposal) -> Deliver:
            request = self._forwarder.claim(proposal.ticket) if proposal.origin == self.id else None
            return None if request is None else lambda result: results.append((request, result))

        size = 0
        last = min(self.engine.committed, self.applied.index + APPLY_ENTRIES_PER_TURN)
        for index in range(self.applied.index + 1, last + 1):
            if size >= APPLY_BYTES_PER_TURN or self.checkpoints.overdue:
                break
            entry = self.log.read(index)
            size += len(entry)
            self.applied = apply_entry(
                self._machine, self.applied, self.log.term_at(index), entry, claim
            )
            self.checkpoints.applied(entry)
        return results

    def _forward(self) -> bool:
        """Hand waiting commands to the leader. Return whether more could follow at once."""
        leader, term = self.engine.leader, self.engine.term
        if leader is None:
            return False
        route = (leader, term, self.connections[leader])
        if self._forwarder.is_settled(route):
            return False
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
        if not self.membership.take_step() and self.applied.index == last:
            stamp = self.clock.stamp(self.applied.stamp, self.engine.term)
            proposals, version = self._proposer.compose(stamp), self._agreed_version()
            if proposals or version > self.applied.machine_version:
                entry = encode_entry(Batch(version, stamp, proposals))
                self.engine.append(entry, awaited_by={proposal.origin for proposal in proposals})
        self.engine.replicate()
        for origin, tickets in self._proposer.take_dropped().items():
            self._send(origin, Dropped(tickets))
        return self.log.last > last

    def _agreed_version(self) -> int:
        """The machine's version rises only once every member is known to support it."""
        version = self._machine.version
        while version > self.applied.machine_version and self.members_without(version):
            version -= 1
        return version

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
        if self.checkpoints.saving or self._sender.exporting or self.backups_under_way:
            return  # they use the file that a snapshot replaces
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
        require_known_version(snapshot.machine_version, self._machine)
        return not self.engine.leads and self.engine.lacks(snapshot)
