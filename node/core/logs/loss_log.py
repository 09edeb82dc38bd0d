"""Warns of messages that were dropped, in at most one line a minute for each cause."""

import asyncio
import logging
import math
import time
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from quorumq.cluster.host import Host
from quorumq.node.core.replicated import ReplicatedQueues
from quorumq.node.queues.state.queue_state import QueueState

LOOK_S = 0.25
LINE_INTERVAL_S = 60.0
QUEUES_NAMED_MAX = 10

logger = logging.getLogger(__name__)


class Loss(NamedTuple):
    take_counts: Callable[[QueueState], Counter[str]]
    warning: str


EXPIRY = Loss(
    QueueState.take_expiries,
    "Messages expired before any consumer deleted them: %s. Consume them sooner, or raise the "
    "queue's MessageRetentionPeriod.",
)
NO_TAKER = Loss(
    QueueState.take_undeliverable,
    "Published messages could not be delivered, and were dropped: %s. The queue is missing, or its "
    "policy, its MaximumMessageSize or its limit of ten attributes refuses them. Give the "
    "subscription a dead-letter queue to keep them.",
)


class LossLog:
    def __init__(self, loss: Loss) -> None:
        self._loss = loss
        self._unreported: Counter[str] = Counter()
        self._quiet_until = -math.inf

    async def watch(self, host: Host, queues: ReplicatedQueues) -> None:
        # A node that starts replays its log, whose losses were reported when they happened.
        while not host.ready:
            await asyncio.sleep(LOOK_S / 10)
        self._loss.take_counts(queues.state)
        try:
            while True:
                await asyncio.sleep(LOOK_S)
                losses = self._loss.take_counts(queues.state)
                leads = host.replica is not None and host.replica.engine.leads
                self.note(losses if leads else Counter(), time.monotonic())
        finally:  # the node is stopping, and would take the latest counts with it
            self._report()

    def note(self, losses: Counter[str], now: float) -> None:
        """What comes too soon after a line is added up for the next."""
        self._unreported.update(losses)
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
        logger.warning(self._loss.warning, ", ".join(parts))
