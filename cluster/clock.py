"""Cluster time: it advances by the leader's monotonic clock, and outlives any one leader.

Peers pass it in their messages. Only when no node stayed up is the wall clock asked how long the
outage was. That counts toward `now_ms` but never toward `uptime_ms`, on which data may expire.
"""

from quorumq.cluster.entries import Stamp
from quorumq.cluster.machine import World


class ClusterClock:
    def __init__(self, world: World) -> None:
        self._world = world
        self._offsets: tuple[int, int] | None = None  # from this node's monotonic clock

    def read(self) -> tuple[int, int] | None:
        if self._offsets is None:
            return None
        monotonic_ms = self._monotonic_ms()
        return monotonic_ms + self._offsets[0], monotonic_ms + self._offsets[1]

    def hear(self, reading: tuple[int, int] | None, from_leader: bool) -> None:
        # The leader's word holds even if it is behind ours. Otherwise a node whose clock runs
        # fast would drift ahead for weeks, and end every lease early when it took over.
        if reading and (from_leader or self._offsets is None):
            self._set(*reading)

    def stamp(self, last: Stamp) -> Stamp:
        """The time for the entry that follows the one stamped `last`."""
        wall_ms = int(self._world.wall() * 1000)
        reading = self.read()
        if reading is None:
            outage_ms = max(wall_ms - last.wall_ms, 0) if last.wall_ms else 0
            reading = self._set(last.now_ms + outage_ms, last.uptime_ms)
        elif reading[0] < last.now_ms or reading[1] < last.uptime_ms:
            reading = self._set(max(reading[0], last.now_ms), max(reading[1], last.uptime_ms))
        return Stamp(*reading, wall_ms)

    def _set(self, now_ms: int, uptime_ms: int) -> tuple[int, int]:
        monotonic_ms = self._monotonic_ms()
        self._offsets = (now_ms - monotonic_ms, uptime_ms - monotonic_ms)
        return now_ms, uptime_ms

    def _monotonic_ms(self) -> int:
        return int(self._world.monotonic() * 1000)
