"""Which queues are refused sends while a member is near its reserve, so that the rest go on.

In the first half of the stretch before the reserve, those are the queues that have at least half as
much as the largest. If the room still shrinks, then in the second half it is every queue that has
more than an eighth of what is left. A queue below that is never refused here, so whatever else
fills the disk, the smallest queues go on the longest. None of this is replicated.

A topic holds no messages, but its recent ids take memory. So a *subject* here is a queue's name or
a topic's label.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from quorumq.cluster.space import Margin
from quorumq.node.core import memory
from quorumq.node.queues.commands import Command, Publish, Send, topic_label
from quorumq.node.queues.handlers.publishing import route_of
from quorumq.node.queues.state.backlog import Backlog
from quorumq.node.queues.state.queue import Queue
from quorumq.node.queues.state.queue_state import QueueState

DISK_BYTES_PER_MESSAGE = 250  # beside its size
SHARE_OF_WHAT_IS_LEFT = 1 / 8
LARGEST_FRESH_S = 1.0  # finding the largest queue means looking at all
# A purged queue's room returns only after a while. Until then, the next must not take the blame.
LARGEST_KEPT_S = 15.0
LOOK_S = 1.0
LINE_INTERVAL_S = 60.0
QUEUES_NAMED_MAX = 10

logger = logging.getLogger(__name__)


class Resource(NamedTuple):
    name: str
    bytes_of: Callable[[Backlog], int]
    recent_bytes_of: Callable[[QueueState, str], int]


DISK = Resource(
    "disk", lambda backlog: backlog.bytes + backlog.size * DISK_BYTES_PER_MESSAGE, lambda *_: 0
)
MEMORY = Resource("memory", memory.bytes_of, memory.recent_bytes_of)


class _Weight(NamedTuple):
    """In bytes."""

    messages: int
    dead_letters: int
    recent_ids: int


class Crowding:
    """`margin` gives None while every member has enough of the resource."""

    def __init__(
        self,
        resource: Resource,
        margin: Callable[[], Margin | None],
        current_state: Callable[[], QueueState],
    ) -> None:
        self.resource, self.margin, self._current_state = resource, margin, current_state
        self._largest_bytes = 0
        self._looked_at = self._largest_at = float("-inf")

    def refusal(self, margin: Margin, command: Command) -> str:
        """Why the command is refused, or nothing."""
        threshold_bytes = self._threshold_bytes(margin)
        for subject in _filled_by(self._current_state(), command):
            if sum(weight := self._weight(subject)) > threshold_bytes:
                return (
                    f"The {self.resource.name} of {margin.member} is filling up, and {subject} is "
                    f"among the largest queues{_cause_and_remedy(weight)}, or there is more room"
                )
        return ""

    def refused_subjects(self) -> list[str]:
        """The largest comes first."""
        if (margin := self.margin()) is None:
            return []
        threshold_bytes, sizes = self._threshold_bytes(margin), self._sizes()
        refused = [subject for subject, size in sizes.items() if size > threshold_bytes]
        return sorted(refused, key=sizes.__getitem__, reverse=True)

    async def watch(self) -> None:
        """A flood that is consumed slowly comes and goes, so this logs only so often."""
        quiet_until = 0.0
        while True:
            await asyncio.sleep(LOOK_S)
            if not (margin := self.margin()):
                continue
            self._look_for_the_largest()
            if time.monotonic() >= quiet_until and (refused := self.refused_subjects()):
                named = ", ".join(refused[:QUEUES_NAMED_MAX])
                if others := len(refused[QUEUES_NAMED_MAX:]):
                    named += f" and {others} more"
                line = "The %s of %s is filling up, so sends to the largest queues are refused: %s."
                logger.warning(line, self.resource.name, margin.member, named)
                quiet_until = time.monotonic() + LINE_INTERVAL_S

    def _sizes(self) -> dict[str, int]:
        state = self._current_state()
        subjects = *state.queues, *map(topic_label, state.topics.by_name)
        return {subject: sum(self._weight(subject)) for subject in subjects}

    def _weight(self, subject: str) -> _Weight:
        state = self._current_state()
        recent_ids = self.resource.recent_bytes_of(state, subject)
        if (queue := state.queues.get(subject)) is None:
            return _Weight(0, 0, recent_ids)
        messages = self.resource.bytes_of(queue.backlog)
        return _Weight(messages, self._dead_letter_bytes(state, queue), recent_ids)

    def _dead_letter_bytes(self, state: QueueState, queue: Queue) -> int:
        """Dead letters are never refused, so they count against the queue that they came from.

        Several queues may share one for them. None has more there than it has ever sent.
        """
        dead = state.queues.get(queue.dead_letter_queue, queue)
        if dead is queue or not dead.backlog.size:
            return 0
        share = min(queue.row.totals.dead_lettered / dead.backlog.size, 1)
        return int(share * self.resource.bytes_of(dead.backlog))

    def _threshold_bytes(self, margin: Margin) -> float:
        small_bytes = margin.left_bytes * SHARE_OF_WHAT_IS_LEFT
        if margin.share_left < 1 / 2:
            return small_bytes
        self._look_for_the_largest()
        return max(self._largest_bytes / 2, small_bytes)

    def _look_for_the_largest(self) -> None:
        if (now := time.monotonic()) >= self._looked_at + LARGEST_FRESH_S:
            self._looked_at, found = now, max(self._sizes().values(), default=0)
            if found >= self._largest_bytes or now >= self._largest_at + LARGEST_KEPT_S:
                self._largest_bytes, self._largest_at = found, now


def _cause_and_remedy(weight: _Weight) -> str:
    if weight.recent_ids == max(weight):
        return ", by the ids of its recent calls. Sends to it resume as those are forgotten"
    if weight.dead_letters == max(weight):
        return ", by its dead letters. Sends to it resume once those are consumed"
    return ". Sends to it resume once its messages are consumed"


def _filled_by(state: QueueState, command: Command) -> Iterator[str]:
    if isinstance(command, Send):
        if command.messages:  # one without any only checks the caller's rights
            yield command.queue
    elif isinstance(command, Publish):
        yield topic_label(command.topic)
        for new in command.messages:
            routes = (route_of(state, target, new) for target in new.targets)
            yield from (queue.name for queue, _ in routes if queue)
