"""How fast this node's disk is, and whether another node would lead better."""

from collections import deque
from collections.abc import Callable, Iterable

from quorumq.cluster.raft.membership import Peer

SYNCS_KEPT = 10
SLOW_SYNC_S = 0.05
FASTER_BY = 4  # so that the lead stays put when all disks are slow
PATIENCE_S = 3.0


class Pace:
    def __init__(self, monotonic: Callable[[], float]) -> None:
        self.sync_s = 0.0  # the mean of the last few without their slowest; 0 until known
        self._monotonic = monotonic
        self._syncs: deque[float] = deque(maxlen=SYNCS_KEPT)
        self._outpaced_since: float | None = None

    def note_sync(self, seconds: float) -> None:
        syncs = self._syncs
        syncs.append(seconds)
        if len(syncs) > 1:
            self.sync_s = (sum(syncs) - max(syncs)) / (len(syncs) - 1)

    def better_leaders(self, followers: Iterable[Peer]) -> list[Peer]:
        """Ask it all the while. Once some have been far faster for a time, it names them."""
        faster = [
            peer
            for peer in (followers if self.sync_s >= SLOW_SYNC_S else ())
            if 0 < peer.sync_s * FASTER_BY <= self.sync_s
        ]
        if not faster:
            self._outpaced_since = None
        elif self._outpaced_since is None:
            self._outpaced_since = self._monotonic()
        elif self._monotonic() - self._outpaced_since >= PATIENCE_S:
            return sorted(faster, key=lambda peer: peer.sync_s)
        return []

    def start_over(self) -> None:
        self._outpaced_since = None
