"""Keeps the state within the memory of every member.

All nodes hold the same state, so they would run out together. Measuring is no guide: Python keeps
what it has freed, and a cgroup counts the page cache. So the need is estimated from the state's
counts, and the leader's gate lets nothing that adds to it into the log while any member is short.

Receives are never refused, and each can turn a waiting message into a row of four times the size.
A node that loads a snapshot holds two states and the encoded rows. The figures allow for both.
"""

import asyncio
import logging
from collections.abc import Callable, Mapping

from quorumq.cluster.space import Margin, margin_of
from quorumq.node.queues import commands as c
from quorumq.node.queues.state.backlog import Backlog
from quorumq.node.queues.state.queue_state import QueueState

MESSAGE_BYTES = 500
GROUP_BYTES = 1400
SHARED_PAYLOAD_BYTES = 300
QUEUE_BYTES = 20_000
TOPIC_BYTES = 2000
SUBSCRIPTION_BYTES = 3000
TEXT_BYTES = 400  # for each attribute or tag
COPIES_OF_BYTES = 4  # of texts, group ids, and the ids of recent calls and messages
MARGIN_SHARE = 0.1  # in this last part of the room, the largest queues are refused

LOOK_S = 1.0
LINE_INTERVAL_S = 10.0

logger = logging.getLogger(__name__)


def estimate_bytes(state: QueueState) -> int:
    census = state.tracker.census
    plain_bytes = census.group_characters + census.text_characters + len(state.access.sealed)
    plain_bytes += state.answers.page_bytes + state.fifo_ids.page_bytes
    return (
        census.messages * MESSAGE_BYTES
        + census.groups * GROUP_BYTES
        + len(state.tracker.share_counts) * SHARED_PAYLOAD_BYTES
        + len(state.queues) * QUEUE_BYTES
        + len(state.topics.by_name) * TOPIC_BYTES
        + state.topics.subscription_count * SUBSCRIPTION_BYTES
        + census.texts * TEXT_BYTES
        + plain_bytes * COPIES_OF_BYTES
    )


def bytes_of(backlog: Backlog) -> int:
    return backlog.size * MESSAGE_BYTES + backlog.group_count * GROUP_BYTES


def recent_bytes_of(state: QueueState, subject: str) -> int:
    """A busy queue or topic needs this for its recent ids, however few messages it holds."""
    return (state.answers.bytes_of(subject) + state.fifo_ids.bytes_of(subject)) * COPIES_OF_BYTES


def adds_to(state: QueueState, command: c.Command) -> bool:
    """Workers create their queues at every start, so that must go on working where they exist."""
    match command:
        case c.Send() | c.Publish():
            return True
        case c.CreateQueue() | c.SaveQueue():
            return command.queue not in state.queues
        case c.SetTags():
            return any(value is not None for value in command.tags.values())
        case c.PutTopic():
            return command.topic not in state.topics.by_name
        case c.PutSubscription():
            return not command.replaces
    return False


class MemoryReserve:
    def __init__(
        self, current_state: Callable[[], QueueState], allowances: Callable[[], Mapping[str, int]]
    ) -> None:
        """`allowances` gives, by the name of each member, how much memory it has for the state."""
        self._current_state, self._allowances = current_state, allowances

    def short_members(self) -> list[str]:
        needed = estimate_bytes(self._current_state())
        return [name for name, allowed in self._allowances().items() if needed >= allowed]

    def margin(self) -> Margin | None:
        """That of the member with the least memory."""
        if not (allowances := self._allowances()):
            return None
        name = min(allowances, key=allowances.__getitem__)
        left_bytes = allowances[name] - estimate_bytes(self._current_state())
        return margin_of(name, left_bytes, int(allowances[name] * MARGIN_SHARE))

    async def watch(self, pass_time: Callable[[], None]) -> None:
        """Recent ids are forgotten only as entries are applied, which `pass_time` brings about."""
        reported: list[str] = []
        while True:
            await asyncio.sleep(LOOK_S)
            if short := self.short_members():
                pass_time()
            if short != reported:
                if short:
                    logger.warning("%s.", refusal(short))
                else:
                    logger.info("There is enough memory again, so sends are taken.")
                reported = short
                await asyncio.sleep(LINE_INTERVAL_S)


def refusal(short_members: list[str]) -> str:
    return (
        f"The memory of {' and '.join(short_members)} is nearly full. Sends resume once messages "
        "are consumed or memory_limit_bytes is raised"
    )
