"""Syncs the log, and holds back acks and votes until what they vouch for is on disk.

On a quick disk the fsync blocks the loop, since a thread would cost more than it saves. On a slower
one it runs off the loop, two at a time, and the node works on meanwhile. Then `log.durable` trails
`log.last`, and only what is durable is acknowledged, counted toward the commit, or applied.

A disk that limps or hangs blocks the loop again. A leader then falls silent and is replaced, and a
follower takes no more entries into memory.
"""

from collections.abc import Callable
from dataclasses import dataclass

from quorumq.cluster.disk.log import Log, Sync
from quorumq.cluster.machine import World
from quorumq.cluster.peers.messages import Body
from quorumq.cluster.raft.pace import SLOW_SYNC_S, Pace

OFF_LOOP_FROM_S = 0.0008
OFF_LOOP_S_MAX = 0.1
AT_ONCE_MAX = 2

Outbox = list[tuple[int, Body]]


@dataclass(eq=False)
class _UnderWay:
    began_at: float
    held_back: int  # how many of the outbox's messages, from its first, this sync releases


class Syncer:
    def __init__(
        self, log: Log, outbox: Outbox, send_all: Callable[[Outbox], None], pace: Pace, world: World
    ) -> None:
        self._log, self._outbox, self._send_all = log, outbox, send_all
        self._pace, self._world = pace, world
        self._under_way: list[_UnderWay] = []

    @property
    def is_busy(self) -> bool:
        return len(self._under_way) >= AT_ONCE_MAX

    @property
    def works_off_loop(self) -> bool:
        # The quickest shows the disk itself. The others also include waits for a core or the GIL.
        return self._pace.quickest_s >= OFF_LOOP_FROM_S and self._pace.sync_s < SLOW_SYNC_S

    def sync_then_send(self) -> None:
        log, under_way = self._log, self._under_way
        has_hung = under_way and self._world.monotonic() > under_way[0].began_at + OFF_LOOP_S_MAX
        if has_hung and (log.durable < log.last or self._outbox):
            self._sync_on_loop()
        elif log.has_unsynced and not self.is_busy:
            if self.works_off_loop and (sync := log.begin_sync()):
                self._begin(sync)
            else:
                self._sync_on_loop()
        elif not under_way:
            self._send_all(self._outbox)

    def _sync_on_loop(self) -> None:
        self._note(self._timed(self._log.sync))
        self._release(len(self._outbox))

    def _begin(self, sync: Sync) -> None:
        def done(seconds: float) -> None:
            self._under_way.remove(under_way)
            self._log.end_sync(sync)
            self._note(seconds)
            self._release(under_way.held_back)

        under_way = _UnderWay(self._world.monotonic(), len(self._outbox))
        self._under_way.append(under_way)
        self._world.sync_off_loop(lambda: self._timed(sync.file.sync), done)

    def _release(self, count: int) -> None:
        for each in self._under_way:
            each.held_back = max(each.held_back - count, 0)
        released = self._outbox[:count]
        del self._outbox[:count]
        self._send_all(released)

    def _timed(self, sync: Callable[[], None]) -> float:
        began = self._world.monotonic()
        sync()
        return self._world.monotonic() - began

    def _note(self, seconds: float) -> None:
        self._pace.note_sync(seconds)
        self._world.observe("fsync", seconds)
