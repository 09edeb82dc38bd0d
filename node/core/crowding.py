"""Which queues are refused sends while a member is near its reserve, so that the rest go on.

In the first half of the stretch before the reserve, those are the queues that have at least half as
much as the largest. If the room still shrinks, then in the second half it is every queue that has
more than an eighth of what is left. A queue below that is never refused here, so whatever else
fills the disk, the smallest queues go on the longest. None of this is replicated.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator

from quorumq.cluster.space import Margin
from quorumq.node.core import memory
from quorumq.node.queues.commands import Command, Publish, Send
from quorumq.node.queues.handlers.publishing import route_of
from quorumq.node.queues.state.backlog import Backlog
from quorumq.node.queues.state.queue import Queue
from quorumq.node.queues.state.queue_state import QueueState

DISK_BYTES_PER_MESSAGE = 250  # beside its size
SHARE_OF_WHAT_IS_LEFT = 1 / 8
LARGEST_FRESH_S = 1.0  # finding the largest queue means looking at all
LOOK_S = 1.0
LINE_INTERVAL_S = 60.0
QUEUES_NAMED_MAX = 10

logger = logging.getLogger(__name__)


class Crowding:
    """For one resource. `margin` gives None while every member has enough of it."""

    def __init__(
        self,
        resource: str,
        bytes_of: Callable[[Backlog], int],
        margin: Callable[[], Margin | None],
        current_state: Callable[[], QueueState],
    ) -> None:
        self.resource, self.margin = resource, margin
        self._bytes_of, self._current_state = bytes_of, current_state
        self._largest_bytes, self._largest_until = 0.0, float("-inf")

    def refusal(self, margin: Margin, command: Command) -> str:
        """Why the command is refused, or nothing."""
        threshold_bytes = self._threshold_bytes(margin)
        for queue in _filled_by(self._current_state(), command):
            if self._weight_bytes(queue) > threshold_bytes:
                is_alone = self._bytes_of(queue.backlog) > threshold_bytes
                others = (
                    "" if is_alone else f", with its dead letters in {queue.dead_letter_queue},"
                )
                return (
                    f"The {self.resource} of {margin.member} is filling up, and {queue.name}"
                    f"{others} is among the largest queues. Sends to it resume once its messages "
                    "are consumed or there is more room"
                )
        return ""

    def refused_queues(self) -> list[str]:
        """The largest comes first."""
        if (margin := self.margin()) is None:
            return []
        threshold_bytes, queues = self._threshold_bytes(margin), self._current_state().queues
        sizes = {name: self._weight_bytes(queue) for name, queue in queues.items()}
        refused = [name for name, size in sizes.items() if size > threshold_bytes]
        return sorted(refused, key=sizes.__getitem__, reverse=True)

    async def watch(self) -> None:
        """A flood that is consumed slowly comes and goes, so this logs only so often."""
        while True:
            await asyncio.sleep(LOOK_S)
            if (margin := self.margin()) and (refused := self.refused_queues()):
                named = ", ".join(refused[:QUEUES_NAMED_MAX])
                if others := len(refused[QUEUES_NAMED_MAX:]):
                    named += f" and {others} more"
                line = "The %s of %s is filling up, so sends to the largest queues are refused: %s."
                logger.warning(line, self.resource, margin.member, named)
                await asyncio.sleep(LINE_INTERVAL_S)

    def _weight_bytes(self, queue: Queue) -> float:
        """Dead letters are never refused, so they count against the queue that they came from.

        Several queues may share one for them. None has more there than it has ever sent.
        """
        weight = self._bytes_of(queue.backlog)
        dead = self._current_state().queues.get(queue.dead_letter_queue, queue)
        if dead is queue or not dead.backlog.size:
            return weight
        share = min(queue.row.totals.dead_lettered / dead.backlog.size, 1)
        return weight + share * self._bytes_of(dead.backlog)

    def _threshold_bytes(self, margin: Margin) -> float:
        small_bytes = margin.left_bytes * SHARE_OF_WHAT_IS_LEFT
        if margin.share_left < 1 / 2:
            return small_bytes
        if (now := time.monotonic()) >= self._largest_until:
            queues = self._current_state().queues.values()
            self._largest_bytes = max(map(self._weight_bytes, queues), default=0)
            self._largest_until = now + LARGEST_FRESH_S
        return max(self._largest_bytes / 2, small_bytes)


def of_disk(margin: Callable[[], Margin | None], state: Callable[[], QueueState]) -> Crowding:
    return Crowding("disk", _disk_bytes_of, margin, state)


def of_memory(margin: Callable[[], Margin | None], state: Callable[[], QueueState]) -> Crowding:
    return Crowding("memory", memory.bytes_of, margin, state)


def _disk_bytes_of(backlog: Backlog) -> int:
    return backlog.bytes + backlog.size * DISK_BYTES_PER_MESSAGE


def _filled_by(state: QueueState, command: Command) -> Iterator[Queue]:
    if isinstance(command, Send):
        # One without messages only checks the caller's rights.
        if command.messages and (queue := state.queues.get(command.queue)):
            yield queue
    elif isinstance(command, Publish):
        for new in command.messages:
            routes = (route_of(state, target, new) for target in new.targets)
            yield from (queue for queue, _ in routes if queue)
