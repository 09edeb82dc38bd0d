"""Measures how fast this node's disk is, and hands over the lead if another is far faster."""

import logging
from collections import deque
from collections.abc import Callable, Iterable

from quorumq.cluster.peers.messages import Change
from quorumq.cluster.raft.membership import Membership, Peer

SYNCS_KEPT = 10
SLOW_SYNC_S = 0.05
FASTER_BY = 4  # so that the lead stays put when all disks are slow
PATIENCE_S = 3.0

logger = logging.getLogger(__name__)


class Pace:
    def __init__(self, membership: Membership, monotonic: Callable[[], float]) -> None:
        self.sync_s = 0.0  # the mean of the last few without their slowest; 0 until known
        self.quickest_s = 0.0
        self._membership, self._monotonic = membership, monotonic
        self._syncs: deque[float] = deque(maxlen=SYNCS_KEPT)
        self._outpaced_since: float | None = None

    def note_sync(self, seconds: float) -> None:
        syncs = self._syncs
        syncs.append(seconds)
        if len(syncs) > 1:
            self.sync_s = (sum(syncs) - max(syncs)) / (len(syncs) - 1)
            self.quickest_s = min(syncs)

    def hand_over_if_slow(self, followers: Iterable[Peer]) -> None:
        """Call it regularly, with no followers when this node does not lead."""
        faster = []
        if self.sync_s >= SLOW_SYNC_S:
            faster = [peer for peer in followers if 0 < peer.sync_s * FASTER_BY <= self.sync_s]
        if not faster:
            self._outpaced_since = None
        elif self._outpaced_since is None:
            self._outpaced_since = self._monotonic()
        elif self._monotonic() - self._outpaced_since >= PATIENCE_S:
            fit = [peer for peer in self._membership.fit_to_lead() if peer in faster]
            if fastest := min(fit, key=lambda peer: peer.sync_s, default=None):
                self._outpaced_since = None
                logger.warning(
                    "This node takes %.0f ms to sync its log, and %s %.1f ms. Handing over the "
                    "lead.",
                    self.sync_s * 1000,
                    fastest.name,
                    fastest.sync_s * 1000,
                )
                self._membership.carry_out(Change("transfer", fastest.name))
