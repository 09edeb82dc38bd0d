"""Finds a queue's messages in the order in which they were sent, and changes nothing."""

import asyncio
import heapq
import math
from itertools import islice

from msgspec import structs

from quorumq.node.core.payloads import PayloadReader
from quorumq.node.core.replicated import ReplicatedQueues
from quorumq.node.queues.backlog import Backlog
from quorumq.node.queues.replies import NO_QUEUE, Refused
from quorumq.node.queues.rows import Message
from quorumq.node.seam import Delivery, Messages, Peek

_GROUPS_PER_TURN = 10_000
_MESSAGES_IN_A_SMALL_ANSWER_MAX = 500

Heads = list[tuple[int, str]]  # groups, in the order of their first waiting message's key


async def peek(queues: ReplicatedQueues, reader: PayloadReader, query: Peek) -> Messages | Refused:
    after, count = query.after, query.count + 1
    while True:
        if (queue := queues.state.queues.get(query.queue)) is None:
            return NO_QUEUE
        heads = await _first_heads(queue.backlog, after, count)
        # The queue may have changed meanwhile. From here on, nothing else runs.
        if (queue := queues.state.queues.get(query.queue)) is None:
            return NO_QUEUE
        found = _first_messages(queue.backlog, heads, after, count)
        if found or len(heads) < count:
            break
        after, _ = heads[-1]  # all of them have gone
    page = found[: query.count]
    keys = [message.payload_key for message in page]
    may_be_small = len(page) <= _MESSAGES_IN_A_SMALL_ANSWER_MAX
    payloads = (may_be_small and reader.small(keys)) or [b""] * len(page)
    deliveries = [
        Delivery(structs.replace(message), queue.backlog.group_of(message), payload)
        for message, payload in zip(page, payloads, strict=True)
    ]
    return Messages(deliveries, has_more=count in (len(found), len(heads)))


def _first_messages(backlog: Backlog, heads: Heads, after: int, count: int) -> list[Message]:
    in_order = heapq.merge(
        backlog.messages.first_after(after, count),
        *(backlog.waiting_after(group, after) for _, group in heads),
        key=lambda message: message.key,
    )
    # Beyond the last head, the groups that were left out have messages too.
    last_key = heads[-1][0] if len(heads) == count else math.inf
    return [message for message in islice(in_order, count) if message.key <= last_key]


async def _first_heads(backlog: Backlog, after: int, count: int) -> Heads:
    """It works in slices, as there may be a million groups."""
    heads: Heads = []
    groups = backlog.groups()
    for start in range(0, len(groups), _GROUPS_PER_TURN):
        heads += backlog.first_waiting_keys(groups[start : start + _GROUPS_PER_TURN], after)
        heads = sorted(heads)[:count]
        await asyncio.sleep(0)
    return heads
