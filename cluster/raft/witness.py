"""Notices a member whose disk has gone back in time, as after a restore from a VM snapshot.

Such a node has forgotten votes and acknowledgements, which is as bad as a lost disk. Each node
notes how much of the committed log the others have had, and compares when their links open.
"""

from quorumq.cluster.disk.log import Log
from quorumq.cluster.disk.notes import NotesFile
from quorumq.cluster.errors import Diverged
from quorumq.cluster.peers.messages import Introduction, WentBack
from quorumq.cluster.raft.engine import Engine
from quorumq.cluster.raft.history import Lineage, lineage


class Witness:
    def __init__(self, engine: Engine, log: Log, file: NotesFile) -> None:
        self._engine, self._log, self._notes, self._file = engine, log, file.notes, file

    def note_commit(self) -> None:
        """Call it before any result is given out."""
        engine, notes = self._engine, self._notes
        if (committed := engine.committed_here) <= notes.committed:
            return
        if engine.leads:
            held = {voter: min(engine.matched(voter), committed) for voter in engine.voters}
        else:
            held = {engine.leader or 0: committed}
        notes.committed = committed
        notes.held = {
            voter: max(held.get(voter, 0), notes.held.get(voter, 0)) for voter in engine.voters
        }
        self._file.write()

    def last_held_by(self, peer: int) -> int:
        return self._notes.held.get(peer, 0)

    def introduction(self) -> Introduction:
        return Introduction(self._log.last, self._engine.history.point(self._engine.committed))

    def judge(self, peer: int, theirs: Introduction) -> WentBack | None:
        """Tell a peer if it lacks what it once held, unless it has since committed another history.
        That may be the majority's now, and then it is this node that has to rebuild."""
        if theirs.last >= (held := self.last_held_by(peer)):
            return None
        if lineage(theirs.committed, self._engine.history.eras(self._log.last)) is Lineage.FORK:
            return None
        return WentBack(held, theirs)

    def accept(self, witness_name: str, verdict: WentBack) -> None:
        """The verdict is stale if this node has committed more since it introduced itself."""
        if self._engine.committed == verdict.introduced.committed.index:
            raise Diverged(
                f"This node's data has gone back in time: its log ends at entry "
                f"{verdict.introduced.last}, but {witness_name} has seen it hold entry "
                f"{verdict.held}. Was it restored from a copy or a snapshot?"
            )
