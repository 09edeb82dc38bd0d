"""Cluster time: it advances by the leader's monotonic clock, and outlives any one leader.

Peers pass it in their messages. Only when no node stayed up is the wall clock asked how long the
outage was, which starts a new timeline. An outage counts toward `now_ms` but never toward
`uptime_ms`, on which data may expire.
"""

from quorumq.cluster.entries import Stamp
from quorumq.cluster.machine import World
from quorumq.cluster.peers.messages import ClockReading

_DRIFT_MAX = 0.01


class ClusterClock:
    def __init__(self, world: World) -> None:
        self._world = world
        self._last: ClockReading | None = None
        self._set_at_ms = 0

    def read(self) -> ClockReading | None:
        if self._last is None:
            return None
        timeline, now_ms, uptime_ms = self._last
        passed_ms = self._monotonic_ms() - self._set_at_ms
        return timeline, now_ms + passed_ms, uptime_ms + passed_ms

    def hear(self, theirs: ClockReading | None, from_leader: bool) -> None:
        """For followers. A reading that is behind ours has usually just been slow to arrive."""
        ours = self.read()
        if theirs is None:
            return
        if ours is None or (theirs[1] > ours[1] if theirs[0] == ours[0] else from_leader):
            self._set(theirs)
        elif from_leader:
            # But our clock may also run fast. Unchecked for weeks, it would end every lease
            # early when we took over.
            allowed_ms = int((self._monotonic_ms() - self._set_at_ms) * _DRIFT_MAX)
            if allowed_ms:
                back_ms = min(ours[1] - theirs[1], allowed_ms)
                self._set((ours[0], ours[1] - back_ms, ours[2] - back_ms))

    def stamp(self, last: Stamp, term: int) -> Stamp:
        """The time for the entry that follows the one stamped `last`."""
        wall_ms = int(self._world.wall() * 1000)
        reading = self.read()
        if reading is None:
            outage_ms = max(wall_ms - last.wall_ms, 0) if last.wall_ms else 0
            reading = self._set((term, last.now_ms + outage_ms, last.uptime_ms))
        timeline, now_ms, uptime_ms = reading
        if now_ms < last.now_ms or uptime_ms < last.uptime_ms:
            now_ms, uptime_ms = max(now_ms, last.now_ms), max(uptime_ms, last.uptime_ms)
            self._set((timeline, now_ms, uptime_ms))
        return Stamp(now_ms, uptime_ms, wall_ms)

    def _set(self, reading: ClockReading) -> ClockReading:
        self._last, self._set_at_ms = reading, self._monotonic_ms()
        return reading

    def _monotonic_ms(self) -> int:
        return int(self._world.monotonic() * 1000)
