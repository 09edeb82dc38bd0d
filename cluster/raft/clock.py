"""Cluster time: it advances by the leader's monotonic clock, and outlives any one leader.

Peers pass it in their messages. Only when no node stayed up is the wall clock asked how long the
outage was, which starts a new timeline. An outage counts toward `now_ms` but never toward
`uptime_ms`, by which data expires, so that a wrong wall clock can delete nothing.
"""

from quorumq.cluster.entries import Stamp
from quorumq.cluster.machine import World
from quorumq.cluster.peers.messages import ClockReading

_DRIFT_MAX = 0.01


def _moved(reading: ClockReading, by_ms: int) -> ClockReading:
    return ClockReading(reading.timeline, reading.now_ms + by_ms, reading.uptime_ms + by_ms)


class ClusterClock:
    def __init__(self, world: World) -> None:
        self._world = world
        self._last: ClockReading | None = None
        self._set_at_ms = 0

    @property
    def is_set(self) -> bool:
        return self._last is not None

    def read(self) -> ClockReading | None:
        return self._last and _moved(self._last, self._monotonic_ms() - self._set_at_ms)

    def hear(self, theirs: ClockReading | None, from_leader: bool) -> None:
        """For followers. A reading that is behind ours has usually just been slow to arrive."""
        if theirs is None:
            return
        last, passed_ms = self._last, self._monotonic_ms() - self._set_at_ms
        if last is None or last.timeline != theirs.timeline:
            if last is None or from_leader:
                self._set(theirs)
        elif (ahead_ms := last.now_ms + passed_ms - theirs.now_ms) < 0:
            self._set(theirs)
        elif from_leader and (allowed_ms := int(passed_ms * _DRIFT_MAX)):
            # Our clock may also run fast, so it is slowly held back. After weeks without that,
            # cluster time would jump ahead when we took over, and end every lease early.
            self._set(_moved(last, passed_ms - min(ahead_ms, allowed_ms)))

    def stamp(self, last: Stamp, term: int) -> Stamp:
        """The time for the entry that follows the one stamped `last`."""
        wall_ms = int(self._world.wall() * 1000)
        reading = self.read()
        if reading is None:
            outage_ms = max(wall_ms - last.wall_ms, 0) if last.wall_ms else 0
            reading = self._set(ClockReading(term, last.now_ms + outage_ms, last.uptime_ms))
        timeline, now_ms, uptime_ms = reading
        if now_ms < last.now_ms or uptime_ms < last.uptime_ms:
            now_ms, uptime_ms = max(now_ms, last.now_ms), max(uptime_ms, last.uptime_ms)
            self._set(ClockReading(timeline, now_ms, uptime_ms))
        return Stamp(now_ms, uptime_ms, wall_ms)

    def _set(self, reading: ClockReading) -> ClockReading:
        self._last, self._set_at_ms = reading, self._monotonic_ms()
        return reading

    def _monotonic_ms(self) -> int:
        return int(self._world.monotonic() * 1000)
