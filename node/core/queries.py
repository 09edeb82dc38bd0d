"""Answers the queries that only read this node's copy of the queues."""

import fnmatch
import heapq
import re
from collections.abc import Callable, Iterable

from quorumq.node import seam
from quorumq.node.queues.queue import Queue
from quorumq.node.queues.replies import NO_QUEUE, Refused
from quorumq.node.queues.state import QueueState


def policy_of(state: QueueState, name: str) -> seam.Policy:
    if (queue := state.queues.get(name)) is None:
        return seam.Policy()
    return seam.Policy(queue.row.policy_revision, queue.row.attributes.get("Policy", ""))


def read_policies(state: QueueState, query: seam.ReadPolicies) -> seam.Policies:
    names = query.queues
    if names is None:
        names = [name for name, queue in state.queues.items() if queue.row.policy_revision]
    return seam.Policies({name: policy_of(state, name) for name in names})


def read_queue(state: QueueState, query: seam.ReadQueue) -> seam.QueueDetails | Refused:
    queue = state.queues.get(query.queue)
    return seam.QueueDetails(queue.row, _summary(state, queue)) if queue else NO_QUEUE


def list_queues(state: QueueState, query: seam.ListQueues) -> seam.QueueNames:
    target = query.dead_letter_queue
    names = state.dead_letter_sources(target) if target else state.queues
    later = (name for name in names if name > query.after and name.startswith(query.prefix))
    return seam.QueueNames(heapq.nsmallest(query.count, _matching(later, query.patterns)))


def summarize_queues(state: QueueState, query: seam.SummarizeQueues) -> seam.QueueSummaries:
    names = state.queues.keys() & {query.queue} if query.queue else state.queues
    found = [
        state.queues[name]
        for name in _matching(names, query.patterns)
        if query.search in name.lower() and name not in query.hidden
    ]
    first = heapq.nsmallest(query.offset + query.count, found, key=_ORDERS[query.order])
    return seam.QueueSummaries(
        [_summary(state, each) for each in first[query.offset :]], len(found)
    )


def _matching(names: Iterable[str], patterns: list[str] | None) -> Iterable[str]:
    if patterns is None:
        return names
    return filter(re.compile("|".join(map(fnmatch.translate, patterns))).fullmatch, names)


def _summary(state: QueueState, queue: Queue) -> seam.QueueSummary:
    backlog, totals = queue.backlog, queue.row.totals
    born_ms = backlog.oldest_born_ms()
    return seam.QueueSummary(
        queue.name,
        backlog.available,
        backlog.in_flight,
        backlog.delayed,
        None if born_ms is None else max(state.time.uptime_ms - born_ms, 0) // 1000,
        totals.sent,
        totals.deleted,
        queue.dead_letter_queue or None,
    )


def _by_age(queue: Queue) -> tuple[float, str]:
    born_ms = queue.backlog.oldest_born_ms() if queue.backlog.size else None
    return float("inf") if born_ms is None else born_ms, queue.name


_ORDERS: dict[seam.SummaryOrder, Callable[[Queue], tuple[float, str]]] = {
    "name": lambda queue: (0, queue.name),
    "visible": lambda queue: (-queue.backlog.available, queue.name),
    "age": _by_age,
}
