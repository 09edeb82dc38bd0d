"""How this node and its peers are doing: readiness, disk space, memory, and who has led lately."""

import logging
import math
import re
import shutil
import time
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from quorumq.cluster.peers.messages import Ping
from quorumq.cluster.raft.replica import Replica
from quorumq.cluster.space import Margin, Space, margin_of

ELECTIONS_KEPT = 10
EXPLAIN_AFTER_S = 3.0  # a node that is still not ready then says why
RECLAIM_S = 1.0  # between checkpoints on a tight disk, since only they return freed space
MARGIN_STEPS = 16  # on a tight disk, the peers hear at once of each such step
_FIGURES = re.compile(r"[0-9][0-9,.]*")

logger = logging.getLogger(__name__)


class Election(NamedTuple):
    term: int
    leader: str
    time: float


def _stops_sends(ping: Ping) -> bool:
    """A node that is catching up stops its own writes, so sends need not stop for its disk."""
    return ping.low_on_space and not ping.is_behind


def _margin_in(name: str, ping: Ping) -> Margin | None:
    return margin_of(name, ping.free_bytes - ping.reserve_bytes, ping.reserve_bytes)


def _margin_on_return(name: str, last: Ping, stored_bytes: int) -> Margin | None:
    """A member that is away will have to store what this one holds by then.

    It may never return, so it stops only the largest users, and none if its disk was full anyway.
    """
    if last.low_on_space or not last.stored_bytes:
        return None
    left_bytes = last.free_bytes - last.reserve_bytes - (stored_bytes - last.stored_bytes)
    return margin_of(name, max(left_bytes, math.ceil(last.reserve_bytes / 2)), last.reserve_bytes)


def _urgent_in(ping: Ping) -> tuple[bool, bool, int | None]:
    margin = _margin_in("", ping)
    return ping.ready, _stops_sends(ping), int(margin.share_left * MARGIN_STEPS) if margin else None


class Health:
    def __init__(self, name: str, data: Path, reserve_bytes: int, state_bytes_max: int) -> None:
        self._name, self._data = name, data
        self.space = Space(reserve_bytes, shutil.disk_usage(data).free)
        self.own = Ping(False, False, self.space.free_bytes, state_bytes_max=state_bytes_max)
        self.peers: dict[str, Ping] = {}  # by name, the last ping of each linked peer
        self._heard_at: dict[str, float] = {}
        self.short_of_space: list[str] = []  # sends are refused while any member is named here
        self.disk_margin: Margin | None = None  # of the member that is nearest to its reserve
        # By member. One that is down still counts, as it has to load the state when it returns.
        self.state_bytes_max: dict[str, int] = {}
        self.elections: deque[Election] = deque(maxlen=ELECTIONS_KEPT)  # newest first
        self._ready_at = self._reclaimed_at = time.monotonic()
        self._explained = ""
        self._stored_bytes = 0
        self._last_in_step: dict[str, Ping] = {}  # by member, from before it went or fell behind

    def measure_space(self, stored_bytes: int) -> None:
        self.space.free_bytes, self._stored_bytes = shutil.disk_usage(self._data).free, stored_bytes

    def update(self, replica: Replica | None, ready: bool, why_not: Callable[[], str]) -> bool:
        """Return whether the peers should be told at once."""
        before, self.own = self.own, self._ping(replica, ready, "" if ready else why_not())
        if self.own.low_on_space != before.low_on_space:
            state = "enough again"
            if self.own.low_on_space:
                state = "low, so sends are refused" if _stops_sends(self.own) else "low"
            logger.warning("Free disk space is %s: %d MiB.", state, self.space.free_bytes >> 20)
        if replica:
            self._watch_space(replica)
            self._watch_memory(replica)
            self._note_election(replica)
        if ready:
            self._ready_at, self._explained = time.monotonic(), ""
        elif time.monotonic() - self._ready_at > EXPLAIN_AFTER_S:
            # Figures are left out, so that a countdown is not logged as a new reason each time.
            explained, self._explained = self._explained, _FIGURES.sub("", self.own.why_not_ready)
            if explained != self._explained:
                logger.warning("Not ready. %s", self.own.why_not_ready)
        return _urgent_in(self.own) != _urgent_in(before)

    def note_ping(self, name: str, ping: Ping) -> None:
        self.peers[name], self._heard_at[name] = ping, time.monotonic()

    def silent_s(self, name: str) -> float | None:
        """How long ago this peer's last ping came, if one ever has."""
        return time.monotonic() - self._heard_at[name] if name in self._heard_at else None

    def of(self, name: str) -> Ping | None:
        return self.own if name == self._name else self.peers.get(name)

    def lag_of(self, name: str) -> int | None:
        """A node that is frozen or cut off does not know how far behind it is. The leader does."""
        reports = [ping.follower_lags.get(name) for ping in (self.own, *self.peers.values())]
        if ping := self.of(name):
            reports.append(ping.lag_entries)
        return max((lag for lag in reports if lag is not None), default=None)

    def _ping(self, replica: Replica | None, ready: bool, why_not: str) -> Ping:
        space, note = self.space, self.own.note
        ping = partial(
            Ping,
            ready,
            space.is_low,
            space.free_bytes,
            why_not_ready=why_not,
            note=note,
            state_bytes_max=self.own.state_bytes_max,
            reserve_bytes=space.reserve_bytes,
            stored_bytes=self._stored_bytes,
        )
        if replica is None:
            return ping(is_behind=True)
        return ping(
            lag_entries=replica.lag_entries,
            sync_s=replica.pace.sync_s,
            is_behind=replica.engine.needs_snapshot or not replica.is_whole,
            follower_lags=replica.follower_lags(),
        )

    def _watch_space(self, replica: Replica) -> None:
        names = [member.name for member in replica.engine.members]
        self.short_of_space = [
            name for name in names if (ping := self.of(name)) and _stops_sends(ping)
        ]
        self.disk_margin = min(filter(None, self._margins(names)), default=None)
        if self.space.is_tight and time.monotonic() > self._reclaimed_at + RECLAIM_S:
            replica.checkpoints.requested, self._reclaimed_at = True, time.monotonic()

    def _margins(self, names: list[str]) -> Iterator[Margin | None]:
        known, self._last_in_step = self._last_in_step, {}
        for name in names:
            if (ping := self.of(name)) and not ping.is_behind:
                self._last_in_step[name] = ping
                yield _margin_in(name, ping)
            elif last := known.get(name):
                self._last_in_step[name] = last
                yield _margin_on_return(name, last, self._stored_bytes)

    def _watch_memory(self, replica: Replica) -> None:
        known, self.state_bytes_max = self.state_bytes_max, {}
        for member in replica.engine.members:
            ping = self.of(member.name)
            if allowed := ping.state_bytes_max if ping else known.get(member.name):
                self.state_bytes_max[member.name] = allowed

    def _note_election(self, replica: Replica) -> None:
        engine = replica.engine
        if self.elections and self.elections[0].term == engine.term:
            return
        for member in engine.members:
            if member.id == engine.leader:
                self.elections.appendleft(Election(engine.term, member.name, time.time()))
                if engine.leads:
                    logger.info("Leading in term %d.", engine.term)
