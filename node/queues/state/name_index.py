"""Indexes over the queues' names, so that a listing costs no more than its length."""

from collections import defaultdict

from quorumq.node.queues.containers.sorted_list import SortedList
from quorumq.node.queues.state.queue import Queue


class NameIndex:
    """A queue must be removed before its settings change, and added again afterwards."""

    def __init__(self) -> None:
        self.names: SortedList[str] = SortedList()
        self.with_policies: SortedList[str] = SortedList()
        self._sources: defaultdict[str, SortedList[str]] = defaultdict(SortedList)

    def dead_letter_sources(self, name: str) -> SortedList[str]:
        return self._sources.get(name) or SortedList()

    def add(self, queue: Queue) -> None:
        self.names.add(queue.name)
        if queue.row.policy_revision:
            self.with_policies.add(queue.name)
        if queue.dead_letter_queue:
            self._sources[queue.dead_letter_queue].add(queue.name)

    def remove(self, queue: Queue) -> None:
        self.names.remove(queue.name)
        if queue.row.policy_revision:
            self.with_policies.remove(queue.name)
        if target := queue.dead_letter_queue:
            self._sources[target].remove(queue.name)
            if not self._sources[target].size:
                del self._sources[target]
