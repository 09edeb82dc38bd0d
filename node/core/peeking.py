"""Finds a queue's messages in the order in which they were sent, and changes nothing."""

import asyncio
import heapq
from itertools import islice

from msgspec import structs

from quorumq.node.core.payloads import PayloadReader
from quorumq.node.core.replicated import ReplicatedQueues
from quorumq.node.queues.backlog import Backlog
from quorumq.node.queues.replies import NO_QUEUE, Refused
from quorumq.node.seam import Delivery, Messages, Peek

_GROUPS_PER_TURN = 10_000
_MESSAGES_IN_A_SMALL_ANSWER_MAX = 500


async def peek(queues: ReplicatedQueues, reader: PayloadReader, query: Peek) -> Messages | Refused:
    if (queue := queues.state.queues.get(query.queue)) is None:
        return NO_QUEUE
    groups = await _first_groups(queue.backlog, query.after, query.count + 1)

    # The queue may have changed meanwhile. From here on, nothing else runs.
    if (queue := queues.state.queues.get(query.queue)) is None:
        return NO_QUEUE
    in_order = heapq.merge(
        queue.backlog.messages.first_after(query.after, query.count + 1),
        *(queue.backlog.waiting_after(group, query.after) for group in groups),
        key=lambda message: message.key,
    )
    found = list(islice(in_order, query.count + 1))
    page = found[: query.count]
    keys = [message.payload_key for message in page]
    may_be_small = len(page) <= _MESSAGES_IN_A_SMALL_ANSWER_MAX
    payloads = (may_be_small and reader.small(keys)) or [b""] * len(page)
    deliveries = [
        Delivery(structs.replace(message), queue.backlog.group_of(message), payload)
        for message, payload in zip(page, payloads, strict=True)
    ]
    return Messages(deliveries, has_more=len(found) > query.count)


async def _first_groups(backlog: Backlog, after: int, count: int) -> list[str]:
    """Those whose waiting messages come first. It works in slices, as there may be a million."""
    heads: list[tuple[int, str]] = []
    groups = backlog.groups()
    for start in range(0, len(groups), _GROUPS_PER_TURN):
        heads += backlog.first_waiting_keys(groups[start : start + _GROUPS_PER_TURN], after)
        heads = sorted(heads)[:count]
        await asyncio.sleep(0)
    return [group for _, group in heads]
