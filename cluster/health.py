"""How this node and its peers are doing: readiness, disk space, and who has led lately."""

import logging
import shutil
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from quorumq.cluster.messages import Ping
from quorumq.cluster.replica import Replica

ELECTIONS_KEPT = 10
EXPLAIN_AFTER_S = 3.0  # a node that is still not ready then says why
RECLAIM_S = 1.0  # between checkpoints on a full disk: only they return what deletes have freed

logger = logging.getLogger(__name__)


class Election(NamedTuple):
    term: int
    leader: str
    time: float


class Health:
    def __init__(self, name: str, data: Path, reserve_bytes: int) -> None:
        self._name, self._data, self._reserve_bytes = name, data, reserve_bytes
        self.own = Ping(False, False, self.measure_free_bytes())
        self.peers: dict[str, Ping] = {}  # the last from each that is linked
        self.short_of_space: list[str] = []  # members; while there are any, sends are refused
        self.elections: deque[Election] = deque(maxlen=ELECTIONS_KEPT)  # newest first
        self._ready_at = self._reclaimed_at = time.monotonic()
        self._explained = ""

    def measure_free_bytes(self) -> int:
        return shutil.disk_usage(self._data).free

    def update(self, replica: Replica | None, ready: bool, why_not: Callable[[], str]) -> bool:
        """Return whether the peers should be told at once."""
        before, free_bytes = self.own, self.measure_free_bytes()
        low = free_bytes < self._reserve_bytes
        self.own = Ping(ready, low, free_bytes, replica.lag_entries if replica else 0)
        if low != before.low_on_space:
            state = "low, so sends are refused" if low else "enough again"
            logger.warning("Free disk space is %s: %d MiB.", state, free_bytes >> 20)
        if replica:
            self._watch_space(replica)
            self._note_election(replica)
        if ready:
            self._ready_at, self._explained = time.monotonic(), ""
        elif time.monotonic() - self._ready_at > EXPLAIN_AFTER_S:
            explained, self._explained = self._explained, why_not()
            if explained != self._explained:
                logger.warning("Not ready. %s", self._explained)
        return (ready, low) != (before.ready, before.low_on_space)

    def of(self, name: str) -> Ping | None:
        return self.own if name == self._name else self.peers.get(name)

    def _watch_space(self, replica: Replica) -> None:
        names = [member.name for member in replica.engine.members]
        self.short_of_space = [
            name for name in names if (ping := self.of(name)) and ping.low_on_space
        ]
        if self.own.low_on_space and time.monotonic() > self._reclaimed_at + RECLAIM_S:
            replica.checkpoints.requested, self._reclaimed_at = True, time.monotonic()

    def _note_election(self, replica: Replica) -> None:
        engine = replica.engine
        if self.elections and self.elections[0].term == engine.term:
            return
        for member in engine.members:
            if member.id == engine.leader:
                self.elections.appendleft(Election(engine.term, member.name, time.time()))
                if engine.leads:
                    logger.info("Leading in term %d.", engine.term)
