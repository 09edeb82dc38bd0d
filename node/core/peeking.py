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

_GROUPS_PER_TURN, _KEYS_PER_TURN = 2000, 100_000


async def peek(queues: ReplicatedQueues, reader: PayloadReader, query: Peek) -> Messages | Refused:
    if (queue := queues.state.queues.get(query.queue)) is None:
        return NO_QUEUE
    groups, keys = await _where_to_look(queue.backlog, query.after, query.count + 1)

    # The queue may have changed meanwhile. From here on, nothing else runs.
    if (queue := queues.state.queues.get(query.queue)) is None:
        return NO_QUEUE
    found = [each for key in keys if (each := queue.backlog.messages.get(key))]
    for group in groups:
        found += islice(queue.backlog.waiting_after(group, query.after), query.count + 1)
    page = sorted(found, key=lambda message: message.key)[: query.count]
    payloads = reader.small([message.payload for message in page]) or [b""] * len(page)
    deliveries = [
        Delivery(structs.replace(message), queue.backlog.group_of(message), payload)
        for message, payload in zip(page, payloads, strict=True)
    ]
    return Messages(deliveries, has_more=len(found) > query.count)


async def _where_to_look(backlog: Backlog, after: int, count: int) -> tuple[list[str], list[int]]:
    """The groups and the delivered or delayed messages that come first.

    It works in slices, as there may be a million of either.
    """
    heads: list[tuple[int, str]] = []
    groups, keys, first_keys = backlog.groups(), list(backlog.messages), list[int]()
    for start in range(0, len(groups), _GROUPS_PER_TURN):
        for group in groups[start : start + _GROUPS_PER_TURN]:
            heads += [(each.key, group) for each in islice(backlog.waiting_after(group, after), 1)]
        heads = heapq.nsmallest(count, heads)
        await asyncio.sleep(0)
    for start in range(0, len(keys), _KEYS_PER_TURN):
        later = [key for key in keys[start : start + _KEYS_PER_TURN] if key > after]
        first_keys = heapq.nsmallest(count, first_keys + later)
        await asyncio.sleep(0)
    return [group for _, group in heads], first_keys
