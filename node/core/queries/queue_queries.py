"""Answers the queries that only read this node's copy of the queues."""

import heapq
import re
from collections.abc import Iterator
from itertools import chain, islice

from quorumq.node import seam, wildcards
from quorumq.node.queues.containers.sorted_list import SortedList
from quorumq.node.queues.replies import NO_QUEUE, Refused
from quorumq.node.queues.state.queue import Queue
from quorumq.node.queues.state.queue_state import QueueState

_WILDCARD = re.compile(r"[*?[]")
_AFTER_ANY_NAME = "\U0010ffff"


def policy_of(state: QueueState, name: str) -> seam.Policy:
    if (queue := state.queues.get(name)) is None:
        return seam.Policy()
    return seam.Policy(queue.row.policy_revision, queue.row.attributes.get("Policy", ""))


def read_policies(state: QueueState, query: seam.ReadPolicies) -> seam.Policies:
    names = query.queues
    if names is None:
        names = list(state.index.with_policies)
    return seam.Policies({name: policy_of(state, name) for name in names})


def read_queue(state: QueueState, query: seam.ReadQueue) -> seam.QueueDetails | Refused:
    queue = state.queues.get(query.queue)
    return seam.QueueDetails(queue.row, _summary(state, queue)) if queue else NO_QUEUE


def list_queues(state: QueueState, query: seam.ListQueues) -> seam.Names:
    target = query.dead_letter_queue
    names = state.index.dead_letter_sources(target) if target else state.index.names
    found = matching(names, query.patterns, query.prefix, query.after)
    return seam.Names(list(islice(found, query.count)))


def summarize_queues(state: QueueState, query: seam.SummarizeQueues) -> seam.QueueSummaries:
    found = matching(state.index.names, query.patterns, query.queue)
    if query.queue:
        found = (name for name in islice(found, 1) if name == query.queue)
    if query.search or query.hidden:
        found = (n for n in found if query.search in n.lower() and n not in query.hidden)
    names, end = list(found), query.offset + query.count
    first = names if query.order == "name" else _ranked(state, names, query.order, end)
    page = [_summary(state, state.queues[name]) for name in first[query.offset : end]]
    return seam.QueueSummaries(page, len(names))


def _ranked(state: QueueState, names: list[str], order: seam.SummaryOrder, count: int) -> list[str]:
    """The oldest or fullest queues, and after them those with nothing to rank by."""
    # All queues are read in the order in which they lie in memory, which is several times faster.
    is_all = len(names) == len(state.queues)
    queues = state.queues.values() if is_all else map(state.queues.__getitem__, names)
    if order == "age":
        ranks = ((q.backlog.oldest_born_ms() or 0, q.name) for q in queues if q.backlog.size)
    elif order == "bytes":
        ranks = ((-q.backlog.bytes, q.name) for q in queues if q.backlog.size)
    else:
        ranks = ((-available, q.name) for q in queues if (available := q.backlog.available))
    first = dict.fromkeys(name for _, name in heapq.nsmallest(count, ranks))
    return [*first, *islice((name for name in names if name not in first), count - len(first))]


def matching(
    names: SortedList[str], patterns: list[str] | None, prefix: str, after: str = ""
) -> Iterator[str]:
    """In order. Only names that begin as the prefix and some pattern do are looked at."""

    def beginning_with(start: str) -> Iterator[str]:
        return names.between(max(start, after + "\0"), start + _AFTER_ANY_NAME)

    if patterns is None:
        return beginning_with(prefix)
    starts: list[str] = []
    for literal in sorted(_WILDCARD.split(pattern)[0] for pattern in patterns):
        start = max(literal, prefix, key=len)
        is_covered = starts and start.startswith(starts[-1])
        if start.startswith(literal) and start.startswith(prefix) and not is_covered:
            starts.append(start)
    return filter(wildcards.any_of(patterns), chain.from_iterable(map(beginning_with, starts)))


def _summary(state: QueueState, queue: Queue) -> seam.QueueSummary:
    backlog, totals = queue.backlog, queue.row.totals
    born_ms, pause = backlog.oldest_born_ms(), queue.row.pause
    return seam.QueueSummary(
        queue.name,
        backlog.available,
        backlog.in_flight,
        backlog.delayed,
        None if born_ms is None else max(state.time.uptime_ms - born_ms, 0) // 1000,
        totals.sent,
        totals.deleted,
        queue.dead_letter_queue or None,
        bool(queue.dead_letter_queue) and queue.dead_letter_queue not in state.queues,
        state.index.dead_letter_sources(queue.name).size,
        state.topics.count_feeding(queue.name),
        totals.sent + totals.moved_in,
        totals.deleted + totals.dead_lettered + totals.expired + totals.moved_out,
        bytes=backlog.bytes,
        backing_off=backlog.backing_off,
        limit_used=queue.limit_used if queue.has_limits else None,
        paused_at=pause.began_wall_ms // 1000 if pause else None,
        paused_until=pause.until_wall_ms // 1000 if pause and pause.until_wall_ms else None,
    )
