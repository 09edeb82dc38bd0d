"""Compares replicas while they run.

A checkpoint has a digest of all that it stores. Every node takes one at the same entries (see
`checkpoints.py`) and tells the others. A node rebuilds only if a majority agrees against it.
"""

import logging
from collections import Counter

from quorumq.cluster.errors import Diverged
from quorumq.cluster.machine import Machine, Network
from quorumq.cluster.peers.messages import Digests
from quorumq.cluster.raft.checkpoints import Checkpoints
from quorumq.cluster.raft.engine import Engine
from quorumq.cluster.raft.membership import Peer

DIGESTS_KEPT = 32

logger = logging.getLogger(__name__)


class Audit:
    def __init__(
        self, engine: Engine, machine: Machine, peers: dict[int, Peer], network: Network
    ) -> None:
        self.compared_index = 0  # the last entry at which this node agreed with a peer
        self.differs_from: set[int] = set()  # peers, as of the last comparison with each
        self._engine, self._machine, self._peers, self._network = engine, machine, peers, network
        self._digests: dict[int, dict[int, int]] = {engine.id: {}}  # by node, then by index

    def own(self) -> Digests:
        return Digests(self._digests[self._engine.id])

    def share(self, checkpoints: Checkpoints) -> None:
        """Tell the peers the last checkpoint's digest, once, if it can be compared with theirs."""
        engine, saved = self._engine, checkpoints.saved
        if saved.index in self._digests[engine.id] or checkpoints.saving or engine.vouched_for:
            return
        # Until the machine's newest version has begun, nodes may store a row in different bytes.
        if saved.machine_version == self._machine.version:
            digests = Digests({saved.index: self._machine.store.digest})
            for peer in self._peers:
                self._network.send(peer, digests)
            self.take(engine.id, digests)

    def take(self, node_id: int, message: Digests) -> None:
        peer = self._peers.get(node_id)
        if peer and peer.machine_version != self._machine.version:
            return  # another release may store the same state in other bytes
        kept = self._digests.get(node_id, {}) | message.by_index
        self._digests[node_id] = dict(sorted(kept.items())[-DIGESTS_KEPT:])
        for index in sorted(message.by_index):
            self._compare(index)

    def forget(self, peer: int) -> None:
        self._digests.pop(peer, None)
        self.differs_from.discard(peer)

    def _compare(self, index: int) -> None:
        found = {node: each[index] for node, each in self._digests.items() if index in each}
        if (ours := found.pop(self._engine.id, None)) is None:
            return
        for digest in Counter(found.values()).keys() - {ours}:
            holders = {peer for peer, theirs in found.items() if theirs == digest}
            if self._engine.is_majority(holders):
                names = " and ".join(sorted(self._peers[peer].name for peer in holders))
                raise Diverged(f"This node's state at entry {index} differs from that of {names}.")
        for peer, theirs in found.items():
            if theirs == ours:
                self.compared_index = max(self.compared_index, index)
                self.differs_from.discard(peer)
            elif peer not in self.differs_from:
                self.differs_from.add(peer)
                logger.error(
                    "The state of %s at entry %d differs from this node's. Whichever a majority "
                    "disagrees with will rebuild.",
                    self._peers[peer].name,
                    index,
                )
