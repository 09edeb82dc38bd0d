"""Catches up a node that is behind the leader's log: first a snapshot, and then the payloads.

A node is "whole" when it lacks no payload, which it is not from the start of an install. Until it
is whole again it follows the log but acknowledges none of it, so every committed entry is on a
majority of whole nodes. It never leads or serves. It compares a candidate's log with the part that
it had acknowledged (`Engine.vouched_for`), since no leader has counted on the rest.
"""

import logging
from collections.abc import Callable

from quorumq.cluster.disk.notes import NotesFile
from quorumq.cluster.entries import Position
from quorumq.cluster.machine import Machine, World
from quorumq.cluster.raft.applying import require_known_version
from quorumq.cluster.raft.backfill import Backfill
from quorumq.cluster.raft.checkpoints import Checkpoints
from quorumq.cluster.raft.engine import Engine
from quorumq.cluster.raft.history import Lineage, lineage
from quorumq.cluster.raft.membership import Peer
from quorumq.cluster.raft.snapshot_receiver import SnapshotReceiver

logger = logging.getLogger(__name__)


class CatchingUp:
    def __init__(
        self,
        engine: Engine,
        machine: Machine,
        checkpoints: Checkpoints,
        peers: dict[int, Peer],
        notes_file: NotesFile,
        world: World,
    ) -> None:
        self.receiver = SnapshotReceiver(machine, world)
        self.backfill = Backfill(machine, checkpoints, world)
        self._engine, self._machine, self._peers, self._world = engine, machine, peers, world
        self._notes_file = notes_file
        if machine.store.lacking:  # if the note is lost, assume that the whole log was acknowledged
            engine.vouched_for = notes_file.notes.vouched_for or engine.last_term_and_index()

    @property
    def holds_machine(self) -> bool:
        """While this is true, no entry may be applied and no job on the checkpoint begun."""
        return self.receiver.is_installing or self.receiver.loaded is not None

    @property
    def lacks_room(self) -> bool:
        cannot_fetch = self._machine.store.lacking and self._world.space.is_scarce
        return bool(cannot_fetch or self.receiver.short_bytes or self._engine.lacks_room)

    def step(self) -> None:
        engine, receiver = self._engine, self.receiver
        if not engine.needs_snapshot or engine.leads:
            receiver.stop()
        elif leader := self._peers.get(engine.leader or 0):
            receiver.want(leader)
        engine.is_installing = receiver.is_installing
        if receiver.loaded and not self._can_use(receiver.loaded.position):
            receiver.reject()
        if engine.vouched_for is None or self.holds_machine:
            return
        if self._machine.store.lacking:
            self.backfill.step(self._sources())
        else:
            logger.info("This node has all its payloads.")
            engine.vouched_for = None
            self.backfill.reset()

    def install(self, installed: Callable[[Position], None]) -> None:
        """Call it after `step`, once a snapshot is loaded and no job is using the checkpoint."""
        engine, snapshot = self._engine, self.receiver.loaded
        assert snapshot
        if engine.vouched_for is None:
            engine.vouched_for = self._notes_file.notes.vouched_for = engine.last_term_and_index()
            self._notes_file.write()
            self._notes_file.sync()
        engine.is_installing, engine.in_step = True, False
        self.backfill.reset()
        is_ancestor = self._lineage(snapshot.position) is Lineage.ANCESTOR
        if not is_ancestor and engine.history.point(engine.committed).era.term:
            logger.warning("The leader's history does not reach back to ours. Copying everything.")
        self.receiver.install(is_ancestor, installed)

    def _can_use(self, snapshot: Position) -> bool:
        """If the log has caught up meanwhile, a snapshot would erase acknowledged entries [13]."""
        require_known_version(snapshot.machine_version, self._machine)
        engine = self._engine
        return (
            engine.role == "follower"
            and engine.needs_snapshot
            and engine.lacks(snapshot)
            and self._lineage(snapshot) is not Lineage.FORK
        )

    def _lineage(self, snapshot: Position) -> Lineage:
        return lineage(self._engine.history.point(self._engine.committed), snapshot.eras)

    def _sources(self) -> list[int]:
        """The whole peers that share our history. The leader is busiest, so it comes last."""
        leader = self._engine.leader
        if leader is None or not self._engine.follows_log:
            return []
        followers = [peer.id for peer in self._peers.values() if peer.ready and peer.id != leader]
        return [*followers, leader] if leader in self._peers else followers
