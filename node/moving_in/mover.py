"""Gives every queue its turns, so that none waits for another, and says when a run is over.

A queue stands in one of two lines. Idle queues each have a long poll for one message. Those whose
last answer had messages share fewer threads, and take whole batches, which bounds the memory.
"""

import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue

from quorumq.client.messages import BATCH_ENTRIES_MAX
from quorumq.node.definitions.applying.destination import for_each
from quorumq.node.moving_in.emptiness import HIDDEN_S
from quorumq.node.moving_in.queue_mover import Migration, QueueMover
from quorumq.node.moving_in.source import SourceQueue, Trouble
from quorumq.node.queues.attributes import is_fifo

IDLE_POLLS_MAX = 500
BATCHES_AT_ONCE = 32
READERS_MAX = 8  # of one standard queue; the order of a FIFO queue rests on its having one
IDLE_WAIT_S = 2  # a stop waits for the polls, since one that is abandoned may hide a message
OUTAGE_S_MAX = 60  # for a run that is to end by itself
_LOOK_S = 0.1

_Line = SimpleQueue[QueueMover | None]


class Mover:
    def __init__(self, migration: Migration, queues: Sequence[SourceQueue]) -> None:
        self.queues = [QueueMover(queue, migration) for queue in queues]
        self.is_interrupted = False  # a signal's handler sets it, and must take no lock
        self._stopping, self._began_s = migration.stopping, time.monotonic()
        self._idle: _Line = SimpleQueue()
        self._busy: _Line = SimpleQueue()
        self._extra_readers: Counter[str] = Counter()
        self._lock = threading.Lock()

    def run(self, follow: bool, report: Callable[[], None]) -> None:
        """Turns that are under way at the end are finished."""
        lines = [self._idle] * min(len(self.queues), IDLE_POLLS_MAX)
        lines += [self._busy] * BATCHES_AT_ONCE
        for queue in self.queues:
            self._idle.put(queue)
        with ThreadPoolExecutor(len(lines)) as threads:
            try:
                workers = [threads.submit(self._serve, line) for line in lines]
                while not (self.is_interrupted or self._stopping.is_set()):
                    if not follow and self._is_over():
                        break
                    report()
                    time.sleep(_LOOK_S)
            finally:
                self._stopping.set()
                for line in lines:
                    line.put(None)
        for worker in workers:
            worker.result()
        unsure = [
            each for each in self.queues if not (each.is_source_failing or each.emptiness.is_empty)
        ]
        for_each(QueueMover.count_once_more, unsure)

    def _is_over(self) -> bool:
        working = [each.emptiness for each in self.queues if not _is_given_up(each)]
        # While new messages arrive, no wait would show the source to be empty.
        has_traffic = any(each.last_new_at for each in working)
        if has_traffic and time.monotonic() - self._began_s > HIDDEN_S + 1:
            return all(each.has_caught_up for each in working)
        return all(each.is_settled for each in working)

    def _serve(self, line: _Line) -> None:
        try:
            while (queue := line.get()) and not self._stopping.is_set():
                if line is self._busy:
                    received = queue.take_turn(BATCH_ENTRIES_MAX, wait_s=0)  # others may be in line
                else:
                    received = queue.take_turn(
                        1, IDLE_WAIT_S if queue.emptiness.has_caught_up else 1
                    )
                self._line_up(queue, received)
        finally:
            self._stopping.set()

    def _line_up(self, queue: QueueMover, received: int) -> None:
        """A backlog gets more readers, but only while no other queue is waiting for a thread."""
        wants_more = received == BATCH_ENTRIES_MAX and not is_fifo(queue.name)
        with self._lock:
            extra, has_room = self._extra_readers[queue.name], self._busy.empty()
            if extra and not (received and has_room):
                self._extra_readers[queue.name] -= 1
                return
            if wants_more and has_room and extra + 1 < READERS_MAX:
                self._extra_readers[queue.name] += 1
                self._busy.put(queue)
        (self._busy if received else self._idle).put(queue)


def _is_given_up(queue: QueueMover) -> bool:
    if (problem := queue.problem) is None:
        return False
    return problem.cause is not Trouble.PASSING or time.monotonic() - problem.since_s > OUTAGE_S_MAX
