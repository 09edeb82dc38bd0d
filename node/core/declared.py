"""Creates the queues that the config file declares, and says when one has other settings."""

import asyncio
import logging
from collections.abc import Sequence

from quorumq.node import seam
from quorumq.node.core.calls import Unavailable
from quorumq.node.core.core import Core
from quorumq.node.queues.commands import Call, CreateQueue
from quorumq.node.queues.differences import Declared, Differences
from quorumq.node.queues.replies import Refused

LOOK_S = 1.0
_BY_CONFIG = seam.Actor("", "config", "CreateQueue")

logger = logging.getLogger(__name__)


class DeclaredQueues:
    def __init__(self, core: Core, declared: Sequence[Declared]) -> None:
        self._core = core
        self.declare(declared)

    def declare(self, declared: Sequence[Declared]) -> None:
        """Dead-letter queues come before their sources."""
        self._declared, self._is_creation_due = declared, True
        self._compared: dict[str, CreateQueue] = {}

    async def create_missing(self) -> None:
        core, self._is_creation_due = self._core, False
        for command, _ in self._declared:
            while command.queue not in core.queues.state.queues:
                try:
                    await core.prepare_for(command)
                    answer = await core.calls.apply(call := Call(command))
                except Unavailable as error:
                    if error.failure.cause == "upgrade":  # waiting would keep this node unready
                        logger.error("Cannot create the queue %s: %s", command.queue, error)
                        break
                    await asyncio.sleep(1)
                    continue
                core.audit.note_call(_BY_CONFIG, call, answer)
                if isinstance(answer, Refused) and command.queue not in core.queues.state.queues:
                    logger.error("Cannot create the queue %s: %s", command.queue, answer.message)
                    break

    async def watch(self) -> None:
        while True:
            if self._is_creation_due:
                await self.create_missing()
            if self._core.host.ready:
                self._compare()
            await asyncio.sleep(LOOK_S)

    def _compare(self) -> None:
        for wanted, has_table in self._declared:
            name = wanted.queue
            if not has_table or (queue := self._core.queues.state.queues.get(name)) is None:
                continue
            present = CreateQueue(name, queue.row.attributes, queue.row.tags)
            if present == self._compared.get(name):
                continue
            self._compared[name] = present
            if found := Differences.between(present, wanted).in_words():
                logger.warning(
                    "The queue %s differs from its table in the config file. `quorumq apply` "
                    "would change: %s.",
                    name,
                    "; ".join(found),
                )
