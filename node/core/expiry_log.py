"""Warns of messages that retention has deleted, in at most one line a minute."""

import asyncio
import logging
import math
import time
from collections import Counter

from quorumq.cluster.host import Host
from quorumq.node.core.replicated import ReplicatedQueues

LOOK_S = 0.25
LINE_INTERVAL_S = 60.0
QUEUES_NAMED_MAX = 10

logger = logging.getLogger(__name__)


class ExpiryLog:
    def __init__(self) -> None:
        self._unreported: Counter[str] = Counter()
        self._quiet_until = -math.inf

    async def watch(self, host: Host, queues: ReplicatedQueues) -> None:
        # A node that starts replays its log, whose expiries were reported when they happened.
        while not host.ready:
            await asyncio.sleep(LOOK_S / 10)
        queues.state.take_expiries()
        try:
            while True:
                await asyncio.sleep(LOOK_S)
                expiries = queues.state.take_expiries()
                leads = host.replica is not None and host.replica.engine.leads
                self.note(expiries if leads else Counter(), time.monotonic())
        finally:  # the node is stopping, and would take the latest counts with it
            self._report()

    def note(self, expiries: Counter[str], now: float) -> None:
        """What comes too soon after a line is added up for the next."""
        self._unreported.update(expiries)
        if self._unreported and now >= self._quiet_until:
            self._report()
            self._quiet_until = now + LINE_INTERVAL_S

    def _report(self) -> None:
        counts, self._unreported = self._unreported, Counter()
        if not counts:
            return
        named = dict(counts.most_common(QUEUES_NAMED_MAX))
        parts = [f"{count} in {name}" for name, count in named.items()]
        if others := len(counts) - len(named):
            parts.append(f"{counts.total() - sum(named.values())} in {others} more")
        logger.warning(
            "Messages expired before any consumer deleted them: %s. "
            "Consume them sooner, or raise the queue's MessageRetentionPeriod.",
            ", ".join(parts),
        )
