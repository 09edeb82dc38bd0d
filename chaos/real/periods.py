"""How often a node's background jobs run. With short periods, a minute holds many runs of each."""

from dataclasses import dataclass

from quorumq.cluster import scrub
from quorumq.cluster.raft import checkpoints
from quorumq.node.core import gate
from quorumq.node.core.access import access_keeper
from quorumq.node.core.logs import loss_log, refusal_log
from quorumq.node.core.queries import peeking
from quorumq.node.front import cache
from quorumq.node.queues import limits
from quorumq.node.queues.state.queue import Queue

VARIABLE = "CHAOS_PERIODS"
RETENTION_S_MIN = 60


@dataclass(frozen=True)
class Periods:
    name: str
    retry_window_s: int
    deduplication_window_s: int
    shortest_retention_s: int

    @property
    def warm_up_s(self) -> float:
        """By then, recent ids are forgotten as fast as new ones come."""
        return 1.25 * self.deduplication_window_s


DEFAULT = Periods(
    "default",
    limits.RETRY_WINDOW_MS // 1000,
    limits.DEDUPLICATION_WINDOW_MS // 1000,
    RETENTION_S_MIN,
)
SHORT = Periods("short", retry_window_s=32, deduplication_window_s=32, shortest_retention_s=3)
BY_NAME = {periods.name: periods for periods in (SHORT, DEFAULT)}


def shorten() -> None:
    """Call it in a node's process, before the node starts."""

    def read_settings(queue: Queue) -> None:
        as_usual(queue)
        if queue.retention_ms == RETENTION_S_MIN * 1000:
            queue.retention_ms = SHORT.shortest_retention_s * 1000

    as_usual = Queue.read_settings
    for owner, name, value in (
        (scrub, "STEP_BYTES", 256 << 10),
        (scrub, "STEP_S", 0.05),
        (scrub, "REST_S", 1.0),
        (checkpoints, "INTERVAL_MAX_S", 3),
        (checkpoints, "AUDIT_PERIOD_MS", 1000),
        (access_keeper, "USE_GRAIN_S", 2.0),
        (gate, "QUIET_MS_MAX", 5000),
        (loss_log, "LINE_INTERVAL_S", 5.0),
        (refusal_log, "LINE_INTERVAL_S", 5.0),
        (peeking, "KEEP_S", 1.0),
        (cache, "KEEP_S", 10.0),
        (limits, "RETRY_WINDOW_MS", SHORT.retry_window_s * 1000),
        (limits, "DEDUPLICATION_WINDOW_MS", SHORT.deduplication_window_s * 1000),
        (Queue, "read_settings", read_settings),
    ):
        assert hasattr(owner, name), name
        setattr(owner, name, value)
