"""Finds a queue's messages in the order in which they were sent, and changes nothing.

Waiting messages are in order only within their group. To merge a great many groups, a search needs
a heap of them all, which takes too long to make for each page. So it is kept for the next one.
"""

import asyncio
import heapq
from collections.abc import Iterator
from itertools import islice, takewhile

from msgspec import structs

from quorumq.node.core.payloads import PayloadReader
from quorumq.node.core.replicated import ReplicatedQueues
from quorumq.node.queues.replies import NO_QUEUE, Refused
from quorumq.node.queues.rows import Message
from quorumq.node.queues.state.backlog import Backlog
from quorumq.node.seam import Delivery, LookAt, Messages, Peek

CURSORS_KEPT = 4
KEEP_S = 30.0
KEPT_FROM_GROUPS = 1000
_GROUPS_PER_TURN = 5000
_MESSAGES_IN_A_SMALL_ANSWER_MAX = 500

Head = tuple[int, str]  # a key and a group


class _Cursor:
    """It knows the messages with keys above `after` and up to `horizon`.

    Each group that has such a waiting message is in the heap, under that message's key or a lower.
    This stays true, because messages only leave, and new ones have keys above the horizon.
    """

    def __init__(self, backlog: Backlog, after: int, horizon: int) -> None:
        self.backlog_id, self.after, self.horizon = backlog.id, after, horizon
        self._heap: list[Head] = []
        self._unseen_groups = backlog.groups()
        self.is_worth_keeping = len(self._unseen_groups) >= KEPT_FROM_GROUPS

    def first_messages(self, backlog: Backlog, count: int) -> list[Message] | None:
        """None if there is more to do than one turn of the loop allows: ask again."""
        if (groups := self._first_groups(backlog, count)) is None:
            return None
        in_order: Iterator[Message] = heapq.merge(
            backlog.messages.first_after(self.after, count),
            *(backlog.waiting_after(group, self.after) for group in groups),
            key=lambda message: message.key,
        )
        return list(takewhile(lambda each: each.key <= self.horizon, islice(in_order, count)))

    def _first_groups(self, backlog: Backlog, count: int) -> list[str] | None:
        for group in self._unseen_groups[-_GROUPS_PER_TURN:]:
            self._push(backlog, group)
        del self._unseen_groups[-_GROUPS_PER_TURN:]
        if self._unseen_groups:
            return None
        heads: list[Head] = []
        outdated = 0
        while self._heap and len(heads) < count and outdated < _GROUPS_PER_TURN:
            key, group = head = heapq.heappop(self._heap)
            if key == backlog.first_waiting_key(group, self.after):
                heads.append(head)
            else:
                self._push(backlog, group)
                outdated += 1
        for head in heads:  # the next page may begin anywhere in this one
            heapq.heappush(self._heap, head)
        return [group for _, group in heads] if outdated < _GROUPS_PER_TURN else None

    def _push(self, backlog: Backlog, group: str) -> None:
        if (key := backlog.first_waiting_key(group, self.after)) and key <= self.horizon:
            heapq.heappush(self._heap, (key, group))


class Peeker:
    def __init__(self, queues: ReplicatedQueues, reader: PayloadReader) -> None:
        self._queues, self._reader = queues, reader
        self._idle: dict[_Cursor, asyncio.TimerHandle] = {}  # the longest unused first

    async def peek(self, query: Peek) -> Messages | Refused:
        cursor = self._take_cursor(query)
        is_new = False
        # The queue may change at each `await`.
        while queue := self._queues.state.queues.get(query.queue):
            backlog = queue.backlog
            if cursor is None or cursor.backlog_id != backlog.id:
                horizon = self._queues.state.tracker.header.counter
                cursor, is_new = _Cursor(backlog, query.after, horizon), True
            if (found := cursor.first_messages(backlog, query.count + 1)) is None:
                await asyncio.sleep(0)
                continue
            has_more = len(found) > query.count
            if has_more or is_new:
                self._keep(cursor)
                return Messages(self._described(backlog, found[: query.count]), has_more)
            cursor = None  # what has arrived since it was made belongs on this page
        return NO_QUEUE

    def look_at(self, query: LookAt) -> Messages | Refused:
        if (queue := self._queues.state.queues.get(query.queue)) is None:
            return NO_QUEUE
        message = queue.backlog.look_at(query.group, query.number)
        return Messages(self._described(queue.backlog, [message] if message else []))

    def _described(self, backlog: Backlog, page: list[Message]) -> list[Delivery]:
        keys = [message.payload_key for message in page]
        may_be_small = len(page) <= _MESSAGES_IN_A_SMALL_ANSWER_MAX
        payloads = (may_be_small and self._reader.small(keys)) or [b""] * len(page)
        return [
            Delivery(structs.replace(message), backlog.group_of(message), payload)
            for message, payload in zip(page, payloads, strict=True)
        ]

    def _take_cursor(self, query: Peek) -> _Cursor | None:
        """The nearest one that has not gone past the query's start."""
        if (queue := self._queues.state.queues.get(query.queue)) is None:
            return None
        usable = [
            each
            for each in self._idle
            if each.backlog_id == queue.backlog.id and each.after <= query.after
        ]
        if cursor := max(usable, key=lambda each: each.after, default=None):
            self._idle.pop(cursor).cancel()
            cursor.after = query.after
        return cursor

    def _keep(self, cursor: _Cursor) -> None:
        if cursor.is_worth_keeping:
            if len(self._idle) == CURSORS_KEPT:
                self._idle.pop(next(iter(self._idle))).cancel()
            loop = asyncio.get_running_loop()
            self._idle[cursor] = loop.call_later(KEEP_S, self._idle.pop, cursor)
