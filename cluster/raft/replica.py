"""One node's part in the replicated log. It has no loop, socket or thread of its own.

It joins the parts of this package. Feed it events, then call `turn`, which keeps the order that
makes an answer safe: append, fsync, acknowledge, apply, reply.
"""

import dataclasses
import logging
from collections import Counter
from collections.abc import Callable
from typing import Any

from quorumq.cluster.disk.interfaces import Folder
from quorumq.cluster.disk.log import Log
from quorumq.cluster.disk.notes import NotesFile
from quorumq.cluster.entries import VACANT, Batch, Position, encode_entry
from quorumq.cluster.errors import Damaged
from quorumq.cluster.machine import Gate, Machine, T, World
from quorumq.cluster.peers import messages
from quorumq.cluster.peers.messages import Body, Change, Message
from quorumq.cluster.raft.applying import Results, apply_entry, require_known_version
from quorumq.cluster.raft.audit import Audit
from quorumq.cluster.raft.backfill import answer_fetch
from quorumq.cluster.raft.catching_up import CatchingUp
from quorumq.cluster.raft.checkpoints import Checkpoints
from quorumq.cluster.raft.clock import ClusterClock
from quorumq.cluster.raft.downloads import remove_leftovers
from quorumq.cluster.raft.engine import Engine
from quorumq.cluster.raft.forwarding import Forwarder, NoResult, Request, Route
from quorumq.cluster.raft.gathering import Gathering
from quorumq.cluster.raft.membership import Membership, Peer
from quorumq.cluster.raft.pace import Pace
from quorumq.cluster.raft.proposer import Proposer
from quorumq.cluster.raft.snapshot_sender import SnapshotSender
from quorumq.cluster.raft.syncing import Syncer
from quorumq.cluster.raft.witness import Witness

APPLY_BYTES_PER_TURN = 1 << 20
APPLY_ENTRIES_PER_TURN = 200
SPARE_SEGMENTS = 4  # kept behind the checkpoint, so that a slow follower needs no snapshot
STALLED_S = 5.0  # with an entry in the log and none applied for this long, the node is not ready
CHORES_S = 0.1
TICKS_APART_S_MAX = 0.2

logger = logging.getLogger(__name__)


class Replica:
    def __init__(
        self,
        node_id: int,
        log: Log,
        machine: Machine,
        checkpoint: Position,
        gate: Gate,
        folder: Folder,
        checkpoint_bytes: int,
        world: World,
    ) -> None:
        if checkpoint.index < log.first:
            raise Damaged(
                f"The checkpoint in {folder} is damaged: it ends at entry "
                f"{checkpoint.index}, but the log starts at entry {log.first}."
            )
        require_known_version(checkpoint.machine_version, machine)
        self._notes_file = notes_file = NotesFile(folder)
        committed = max(checkpoint.index, notes_file.notes.committed)
        if committed > max(log.last, checkpoint.index):
            notes_file.close()
            raise Damaged(
                f"The log in {folder} is damaged: it ends at entry {log.last}, but it "
                f"has held entry {committed}."
            )
        log.repair()
        machine.store.repair()
        remove_leftovers(folder)
        self._run_job, self._jobs = world.background, 0
        world = dataclasses.replace(world, background=self.in_background)
        self.id, self.log = node_id, log
        self.applied = checkpoint
        self.peers: dict[int, Peer] = {}  # those with an open link
        self.engine = engine = Engine(node_id, log, checkpoint, committed, world)
        self.checkpoints = Checkpoints(machine, engine.history, checkpoint, checkpoint_bytes, world)
        self.membership = Membership(engine, log, self.peers, world)
        self.catching_up = CatchingUp(
            engine, machine, self.checkpoints, self.peers, notes_file, world
        )
        self.audit = Audit(engine, machine, self.peers, world)
        self.pace = Pace(self.membership, world.monotonic)
        self._syncer = Syncer(log, engine.outbox, self._send_all, self.pace, world)
        self._proposed = checkpoint  # the last batch that this node has written as a leader
        self.snapshots_installed = 0
        self.backups_under_way = 0
        self.refusals: dict[Change, str] = {}  # of the changes that this node has asked for
        self._machine, self._world, self._network = machine, world, world.network
        self.clock = ClusterClock(world)
        self._forwarder = Forwarder(node_id, world.random)
        self._proposer = Proposer(gate)
        self._gathering = Gathering()
        self._sender = SnapshotSender(engine, machine, world)
        self._witness = Witness(engine, log, notes_file)
        self.connections: Counter[int] = Counter()  # by peer, how many links it has had to us
        self._moved_at = self._chores_at = world.monotonic()
        self._moved_to = checkpoint.index  # the last applied entry, as of `_moved_at`

    @property
    def is_whole(self) -> bool:
        """Does this node hold every payload that its state names?"""
        return self.engine.vouched_for is None

    @property
    def is_stalled(self) -> bool:
        is_waiting = self._moved_to == self.applied.index < self.log.last
        return is_waiting and self._world.monotonic() - self._moved_at > STALLED_S

    @property
    def lag_entries(self) -> int:
        return max(self.engine.leader_committed, self.engine.committed) - self.applied.index

    @property
    def ready(self) -> bool:
        """Can a call that is sent here commit, and be answered?"""
        engine = self.engine
        in_touch = engine.can_commit and (engine.leads or engine.in_step)
        caught_up = engine.committed - self.applied.index <= APPLY_ENTRIES_PER_TURN
        settled = self.applied.term == engine.term and not self.is_stalled
        is_trusted = self.id in engine.voters and not self.audit.is_outvoted
        return in_touch and caught_up and settled and is_trusted

    def follower_lags(self) -> dict[str, int]:
        """On the leader: the committed entries that each follower has not vouched for, if known."""
        engine, lags = self.engine, {}
        if not engine.leads:
            return {}
        ids = {peer.name: peer.id for peer in self.peers.values()}
        for member in engine.members:
            node_id = ids.get(member.name, member.id)
            held = max(engine.matched(node_id), self._witness.last_held_by(node_id))
            if (held or engine.reached(node_id)) and node_id != self.id:
                lags[member.name] = max(engine.committed - held, 0)
        return lags

    def in_background(self, job: Callable[[], T], done: Callable[[T], Any]) -> None:
        """Run a job that uses the checkpoint. A snapshot is installed only when none is running."""

        def finish(result: T) -> None:
            self._jobs -= 1
            done(result)

        self._jobs += 1
        self._run_job(job, finish)

    def members_without(self, version: int) -> list[str]:
        """The members not known to have this machine version, except absent ones with no vote."""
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
        self.catching_up.receiver.reset()
        self._notes_file.close()
        self.log.close()

    def link_opened(self, peer: Peer) -> None:
        self.peers[peer.id] = peer
        self.connections[peer.id] += 1
        self.engine.link_opened(peer.id)
        self._network.send(peer.id, self._witness.introduction())
        self._network.send(peer.id, self.audit.own())

    def link_closed(self, peer: int) -> None:
        del self.peers[peer]
        self.engine.link_closed(peer)
        self._proposer.forget(peer)
        self.audit.forget(peer)

    def receive(self, peer: int, message: Message) -> None:
        match message:
            case messages.Raft(body, clock):
                self.engine.receive(peer, body)
                if not (self.engine.leads and self.clock.is_set):
                    self.clock.hear(clock, from_leader=peer == self.engine.leader)
                self._track_leadership()
            case messages.Forward(term, proposals):
                self._proposer.accept(term, proposals)
            case messages.Withdraw(tickets):
                self._proposer.withdraw(peer, tickets)
            case messages.Dropped(tickets):
                self._forwarder.dropped(tickets)
            case messages.FetchState() if self.engine.leads and not self.audit.is_outvoted:
                self._sender.answer(peer, message, self.checkpoints.saved_index)
            case messages.StateChunk():
                self.catching_up.receiver.take(peer, message)
            case messages.FetchPayloads() if self._may_give_payloads():
                answer_fetch(self._machine, self._world, peer, message)
            case messages.Payloads():
                self.catching_up.backfill.take(message)
            case messages.Introduction():
                if verdict := self._witness.judge(peer, message):
                    logger.error("The data of %s has gone back in time.", self.peers[peer].name)
                    self._network.send(peer, verdict)
            case messages.WentBack():
                self._witness.accept(self.peers[peer].name, message)
            case messages.Digests():
                self.audit.take(peer, message)
            case messages.Ping():
                self.peers[peer].ready, self.peers[peer].sync_s = message.ready, message.sync_s
            case messages.Change() if self.engine.leads:
                if reason := self.membership.carry_out(message):
                    self._send(peer, messages.ChangeRefused(message, reason))
            case messages.ChangeRefused(change, reason):
                self.refusals[change] = reason

    def turn(self) -> bool:
        """Do what is due. Return whether another turn should follow at once."""
        engine = self.engine
        if self.log.has_unsynced:
            # Our ack lets the leader write its next entry, so our commands must get there first.
            self._forward()
            self._persist_then_send()
        engine.tick()
        self._track_leadership()
        self._persist_then_send()
        self._witness.note_commit()
        engine.announce_commit()
        self._send_all(engine.appends)  # sent first, so that all nodes apply at the same time
        self.audit.step(self.checkpoints)
        results = self._apply_committed()
        more_to_forward = self._forward()
        proposed = engine.leads and self._lead()
        if results and proposed and not self._syncer.works_off_loop:
            self._send_all(engine.appends)  # answer the callers while the followers' disks work
        else:
            self._persist_then_send()
        self._catch_up_by_snapshot()
        self._save_and_trim()
        if (now := self._world.monotonic()) >= self._chores_at:
            self._do_chores(now)
        for request, result in results:  # last, so that no caller can interrupt an entry [15]
            request.on_result(NoResult.UNKNOWN if self.audit.is_outvoted else result)
        can_apply = self.applied.index < engine.committed_here and self._may_apply()
        can_commit = proposed and len(engine.voters) == 1
        can_sync = self.log.has_unsynced and not self._syncer.is_busy
        return can_apply or can_commit or more_to_forward or can_sync

    def _persist_then_send(self) -> None:
        """The leader's appends go first, so that all disks work at once."""
        self._send_all(self.engine.appends)
        self._syncer.sync_then_send()

    def _send_all(self, outbox: list[tuple[int, Body]]) -> None:
        if outbox:
            clock = self.clock.read()
            for peer, body in outbox:
                self._network.send(peer, messages.Raft(body, clock))
            outbox.clear()

    def _send(self, node_id: int, message: Message) -> None:
        if node_id == self.id:
            self.receive(node_id, message)
        else:
            self._network.send(node_id, message)

    def _track_leadership(self) -> None:
        self._proposer.serve(self.engine.term if self.engine.leads else 0)

    def _may_give_payloads(self) -> bool:
        return self.is_whole and not (self.catching_up.holds_machine or self.audit.is_outvoted)

    def _may_apply(self) -> bool:
        return not (self.checkpoints.overdue or self.catching_up.holds_machine)

    def _apply_committed(self) -> Results:
        results: Results = []
        if self.applied.index >= (committed := self.engine.committed_here):
            return results

        size = 0
        last = min(committed, self.applied.index + APPLY_ENTRIES_PER_TURN)
        for index in range(self.applied.index + 1, last + 1):
            if size >= APPLY_BYTES_PER_TURN or not self._may_apply():
                break
            entry, before = self.log.read(index), self.applied
            size += len(entry)
            term = self.log.term_at(index)
            self.applied, own = apply_entry(self._machine, before, term, entry, self._forwarder)
            results += own
            self.checkpoints.applied(entry, before, self.applied)
        if self.engine.leads:
            in_flight = self.log.last - self.applied.index
            self._gathering.applied(in_flight, len(self._proposer), self._world.monotonic())
        return results

    def _forward(self) -> bool:
        """Hand waiting commands to the leader. Return whether more could follow at once."""
        leader, term = self.engine.leader, self.engine.term
        if leader is None or self.audit.is_outvoted:
            return False
        route = Route(leader, term, self.connections[leader])
        if self._forwarder.is_settled(route):
            return False
        if leader == self.id:
            self._proposer.accept(term, self._forwarder.take_proposals(route))
            self._proposer.withdraw(self.id, self._forwarder.take_withdrawn())
            return self._forwarder.has_work
        if withdrawn := self._forwarder.take_withdrawn():
            self._network.send(leader, messages.Withdraw(withdrawn))
        # A node that is behind would learn its results late, or never if it took a snapshot.
        if not (self.engine.in_step and self._network.has_room(leader)):
            return False
        if proposals := self._forwarder.take_proposals(route):
            self._network.send(leader, messages.Forward(term, proposals))
        return self._forwarder.has_work

    def _lead(self) -> bool:
        """Write the next entry if it is time. Return whether there was one to write."""
        last, term = self.log.last, self.engine.term
        before = None if self.membership.take_step() else self._ready_to_follow()
        if before and self._has_gathered():
            stamp, version = self.clock.stamp(before.stamp, term), self._agreed_version(before)
            proposals = self._proposer.compose(stamp, is_ahead=before is not self.applied)
            if proposals or version > before.machine_version:
                entry = encode_entry(Batch(version, stamp, proposals))
                self.engine.append(entry, awaited_by={proposal.origin for proposal in proposals})
                self._proposed = Position(last + 1, term, before.members, stamp, version)
                self._gathering.proposed(len(proposals))
            elif (due_ms := self._proposer.next_release_ms()) is not None:
                self._turn_if_soon((due_ms - stamp.now_ms) / 1000)
        self.engine.replicate()
        for origin, tickets in self._proposer.take_dropped().items():
            self._send(origin, messages.Dropped(tickets))
        return self.log.last > last

    def _turn_if_soon(self, seconds: float) -> None:
        """Ticks bring turns too, but only so often."""
        if seconds < TICKS_APART_S_MAX:
            self._world.turn_after(seconds)

    def _has_gathered(self) -> bool:
        until = self._gathering.wait_until(len(self._proposer), self._syncer.works_off_loop)
        if (left_s := until - self._world.monotonic()) > 0:
            self._world.turn_after(left_s)
        return left_s <= 0

    def _ready_to_follow(self) -> Position | None:
        """The log's last entry, if the next may be written now.

        As a rule that is once the last is applied, so that whatever arrives meanwhile shares one
        entry. With the fsync off the loop it is one entry earlier, so that two overlap.
        """
        last, proposed = self.log.last, self._proposed
        if self.applied.index == last:
            return self.applied
        is_next = self.applied.index + 1 == last == proposed.index
        is_ours = proposed.term == self.engine.term
        return proposed if is_next and is_ours and self._syncer.works_off_loop else None

    def _agreed_version(self, before: Position) -> int:
        """The version rises once every member supports it."""
        version = self._machine.version
        while version > before.machine_version and self.members_without(version):
            version -= 1
        return version

    def _save_and_trim(self) -> None:
        if self.checkpoints.is_due() and not self.catching_up.holds_machine:
            self.checkpoints.begin(self.applied)
        saved = self.checkpoints.saved_index
        needed_by_followers = self._sender.oldest_needed(saved)
        if self._world.space.is_scarce:
            self.log.trim(saved, spare_segments=0)
        else:
            self.log.trim(needed_by_followers, SPARE_SEGMENTS)

    def _catch_up_by_snapshot(self) -> None:
        self.catching_up.step()
        if self.catching_up.receiver.loaded and not (self._jobs or self.backups_under_way):
            self.log.sync()  # the node is about to vouch for its log as it is
            self.catching_up.install(self._installed)
            self._forwarder.skipped_entries()

    def _installed(self, snapshot: Position) -> None:
        logger.info(
            "Caught up to entry %d from a snapshot. %d payloads are still to come.",
            snapshot.index,
            self._machine.store.lacking,
        )
        self.applied = snapshot
        self.snapshots_installed += 1
        self.engine.installed(snapshot)
        self.log.sync()
        self.checkpoints.installed(snapshot)

    def _do_chores(self, now: float) -> None:
        self._chores_at = now + CHORES_S
        if self._moved_to != self.applied.index or self.applied.index == self.log.last:
            self._moved_to, self._moved_at = self.applied.index, now
        if self.engine.leads:
            self.membership.update_addresses()
        self.pace.hand_over_if_slow(self.peers.values() if self.engine.leads else ())
