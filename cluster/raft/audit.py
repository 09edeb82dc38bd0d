"""Compares replicas while they run.

A checkpoint has a digest of all that it stores. Every node takes one at the same entries (see
`checkpoints.py`) and tells the others. A digest comes from running sums, which can themselves be
wrong, so every node that sees a difference recounts its own. A node rebuilds only if a majority
agrees against it, and it and that majority have all recounted. Until then it only stops serving.
"""

import logging
from collections import defaultdict

from quorumq.cluster.errors import Diverged
from quorumq.cluster.machine import Machine, World
from quorumq.cluster.peers.messages import Digests
from quorumq.cluster.raft.checkpoints import Checkpoints
from quorumq.cluster.raft.engine import Engine
from quorumq.cluster.raft.membership import Peer

DIGESTS_KEPT = 32

logger = logging.getLogger(__name__)


class Audit:
    def __init__(
        self, engine: Engine, machine: Machine, peers: dict[int, Peer], world: World
    ) -> None:
        self.compared_index = 0  # the last entry at which this node agreed with a peer
        self.differs_from: set[int] = set()  # peers, as of the last comparison with each
        self.is_outvoted = False  # then it answers no call, and gives no copy of its data
        self._engine, self._machine, self._peers, self._world = engine, machine, peers, world
        self._own: dict[int, int] = {}  # by index, the oldest first
        self._of_peers: dict[int, Digests] = {}
        self._alarms = machine.store.alarms
        self._corrections = self._alarms.corrections  # as of our digests
        self._is_recounting = self._is_recounted = False

    def own(self) -> Digests:
        return Digests(dict(self._own), self._is_recounted)

    def step(self, checkpoints: Checkpoints) -> None:
        if self._corrections != self._alarms.corrections:
            self._corrections, self._own = self._alarms.corrections, {}
            self.differs_from.clear()
            self._announce()
        if self.is_outvoted and self._engine.is_majority({self._engine.id}):
            self.is_outvoted = False  # the others have been removed
        if self._engine.vouched_for:
            return
        if self.differs_from and not (self._is_recounting or self._is_recounted):
            self._is_recounting = True
            self._world.background(self._machine.store.recount, self._recounted)
        saved = checkpoints.saved
        # Until the machine's newest version has begun, nodes may store a row in different bytes.
        is_comparable = saved.machine_version == self._machine.version
        if is_comparable and saved.index not in self._own and not checkpoints.saving:
            self._own[saved.index] = self._machine.store.digest
            self._own = dict(list(self._own.items())[-DIGESTS_KEPT:])
            self._announce()

    def take(self, peer: int, message: Digests) -> None:
        # Another release may store the same state in other bytes.
        if self._peers[peer].machine_version == self._machine.version:
            self._of_peers[peer] = message
            self._compare()

    def forget(self, peer: int) -> None:
        """A node that was outvoted stays so, until it can compare again."""
        self._of_peers.pop(peer, None)
        self.differs_from.discard(peer)

    def _recounted(self, _was_wrong: bool) -> None:
        self._is_recounting = False
        if self._corrections == self._alarms.corrections:  # or else `step` drops our digests
            self._is_recounted = True
            self._announce()

    def _announce(self) -> None:
        self._compare()
        for peer in self._peers:
            self._world.network.send(peer, self.own())

    def _compare(self) -> None:
        """Each peer counts by the last entry for which both have a digest."""
        agreeing: set[int] = set()
        differing: dict[int, int] = {}  # that entry, by peer
        for peer, theirs in self._of_peers.items():
            if index := max(self._own.keys() & theirs.by_index.keys(), default=0):
                if theirs.by_index[index] == self._own[index]:
                    agreeing.add(peer)
                    self.compared_index = max(self.compared_index, index)
                else:
                    differing[peer] = index
        for peer in differing.keys() - self.differs_from:
            logger.error(
                "The state of %s at entry %d differs from this node's. Both will recount, and "
                "whichever a majority then disagrees with will rebuild.",
                self._peers[peer].name,
                differing[peer],
            )
        self.differs_from = (self.differs_from - agreeing) | set(differing)
        if not self.differs_from:
            self._is_recounted = False
        if self._engine.is_majority({self._engine.id, *agreeing}):
            self.is_outvoted = False
        for index in set(differing.values()):
            self._give_way_if_outvoted(index)

    def _give_way_if_outvoted(self, index: int) -> None:
        by_digest: defaultdict[int, set[int]] = defaultdict(set)
        for peer in self.differs_from:
            digest = self._of_peers[peer].by_index.get(index)
            if digest is not None and digest != self._own[index]:
                by_digest[digest].add(peer)
        for holders in filter(self._engine.is_majority, by_digest.values()):
            self.is_outvoted = True
            certain = {peer for peer in holders if self._of_peers[peer].is_recounted}
            if self._is_recounted and self._engine.is_majority(certain):
                names = " and ".join(sorted(self._peers[peer].name for peer in certain))
                raise Diverged(f"This node's state at entry {index} differs from that of {names}.")
