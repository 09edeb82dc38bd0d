"""Syncs the log, and holds back acks and votes until what they vouch for is on disk.

On a quick disk the fsync blocks the loop, since a thread would cost more than it saves. On a slower
one it runs off the loop, one at a time, and the node works on meanwhile. Then `log.durable` trails
`log.last`, and only what is durable is acknowledged, counted toward the commit, or applied.

A disk that limps or hangs blocks the loop again. A leader then falls silent and is replaced, and a
follower takes no more entries into memory.
"""

from collections.abc import Callable
from dataclasses import dataclass

from quorumq.cluster.disk.log import Log
from quorumq.cluster.machine import World
from quorumq.cluster.peers.messages import Body
from quorumq.cluster.raft.pace import SLOW_SYNC_S, Pace

OFF_LOOP_FROM_S = 0.0008
OFF_LOOP_S_MAX = 0.1

Outbox = list[tuple[int, Body]]


@dataclass
class _UnderWay:
    began_at: float
    vouches_for: Outbox


class Syncer:
    def __init__(
        self, log: Log, outbox: Outbox, send_all: Callable[[Outbox], None], pace: Pace, world: World
    ) -> None:
        self._log, self._outbox, self._send_all = log, outbox, send_all
        self._pace, self._world = pace, world
        self._under_way: _UnderWay | None = None

    @property
    def is_busy(self) -> bool:
        return self._under_way is not None

    @property
    def works_off_loop(self) -> bool:
        # The quickest shows the disk itself. The others also include waits for a core or the GIL.
        return OFF_LOOP_FROM_S <= self._pace.quickest_s < SLOW_SYNC_S

    def sync_then_send(self) -> None:
        log, under_way = self._log, self._under_way
        if under_way and self._world.monotonic() < under_way.began_at + OFF_LOOP_S_MAX:
            return
        if under_way or log.has_unsynced:
            if not under_way and self.works_off_loop and (job := log.begin_sync()):
                self._begin(job)
                return
            self._note(self._timed(log.sync))
        if under_way:
            self._send_all(under_way.vouches_for)
        self._send_all(self._outbox)

    def _begin(self, job: Callable[[], None]) -> None:
        def done(seconds: float) -> None:
            self._under_way = None
            self._log.end_sync()
            self._note(seconds)
            self._send_all(under_way.vouches_for)

        self._under_way = under_way = _UnderWay(self._world.monotonic(), self._outbox.copy())
        self._outbox.clear()
        self._world.sync_off_loop(lambda: self._timed(job), done)

    def _timed(self, sync: Callable[[], None]) -> float:
        began = self._world.monotonic()
        sync()
        return self._world.monotonic() - began

    def _note(self, seconds: float) -> None:
        self._pace.note_sync(seconds)
        self._world.observe("fsync", seconds)
