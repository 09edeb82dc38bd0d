"""Everything that is replicated, and how it turns into rows and back."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import starmap

from quorumq.node.queues import limits, shares
from quorumq.node.queues.attributes import is_fifo
from quorumq.node.queues.rows import (
    AccessRow,
    Header,
    LaneRow,
    Message,
    QueueRow,
    RecentPage,
    Row,
    ShareRow,
    SubscriptionRow,
    Time,
    TopicRow,
    Totals,
    WaitingPage,
    encode_row,
)
from quorumq.node.queues.state import pauses
from quorumq.node.queues.state.backlog import Backlog
from quorumq.node.queues.state.change_tracker import ChangeTracker
from quorumq.node.queues.state.name_index import NameIndex
from quorumq.node.queues.state.queue import Queue
from quorumq.node.queues.state.recent import Recent
from quorumq.node.queues.state.topics import Topics


class _BeforeAnyEntry:
    now_ms = uptime_ms = wall_ms = 0


class QueueState:
    def __init__(self, rows: Iterable[Row] = ()) -> None:
        """`rows` come in the order of their keys."""
        self.tracker = ChangeTracker(Header(0))
        self.queues: dict[str, Queue] = {}
        self.index = NameIndex()
        self.access = AccessRow(0)
        self.topics = Topics(self.tracker)
        self.discarded: dict[int, Backlog] = {}  # purged backlogs that are still being emptied
        self.answers = Recent(0, limits.RETRY_WINDOW_MS, self.tracker)
        self.fifo_ids = Recent(1, limits.DEDUPLICATION_WINDOW_MS, self.tracker)
        self._load(rows)
        # These are only for the log, and so not replicated.
        self._expiries: Counter[str] = Counter()
        self._undeliverable: Counter[str] = Counter()
        self.upgraded_from = 0  # the machine version before, if it has risen since the load
        self._touched: dict[str, None] | None = None  # only a leader has a use for them

        # These last for one entry.
        self.time: Time = _BeforeAnyEntry()
        self.version = 0
        self._steps = 0

    def begin(self, time: Time, version: int) -> None:
        self.time, self.version, self._steps = time, version, limits.STEPS_PER_ENTRY
        header = self.tracker.header
        if header.restored:  # the old cluster went on handing out keys, and so message ids
            header.counter = max(header.counter, min(time.wall_ms << 20, 1 << 62))
            if version >= 2:
                serial = min(time.wall_ms << 8, shares.SERIAL_MAX // 2)
                header.published = max(header.published, serial)
            header.restored = False
        if version > header.version:
            # An older release stored these rows without the newer fields. Storing them anew, at
            # the same entry everywhere, leaves every node with the same bytes.
            self.upgraded_from, header.version = header.version, version
            if self.upgraded_from < 3 <= version:
                # Keys' patterns stop covering topics, so calls under way must be checked again.
                self.access_to_change().revision = self.tracker.new_key()
            for queue in self.queues.values():
                self.tracker.change(queue.row)
            for name in self.topics.names:  # a front remembers the version with the topic
                self.topics.revise(self.topics.by_name[name])
        self.answers.advance(time.now_ms)
        self.fifo_ids.advance(time.now_ms)

    def take_steps(self) -> int:
        """Take the entry's budget for bulk work. Hand back what is left with `return_steps`."""
        steps, self._steps = self._steps, 0
        return steps if steps > limits.STEPS_PER_COMMAND_MIN else limits.STEPS_PER_COMMAND_MIN

    def return_steps(self, steps: int) -> None:
        self._steps = steps

    def catch_up(self, queue: Queue) -> bool:
        """Bring the queue up to the entry's time. Return False if the budget ran out."""
        backlog, time, size_before = queue.backlog, self.time, queue.backlog.size
        pause = queue.row.pause
        if pause and pause.until_ms is not None and pause.until_ms <= time.now_ms:
            self.resume(queue)
        born_until_ms = queue.last_birth_ms(queue.retention_ms, time)
        reveal_steps = limits.REVEAL_STEPS if self.version >= 2 else 1
        self._steps = backlog.catch_up(time, queue, born_until_ms, self.take_steps(), reveal_steps)
        if expired := size_before - backlog.size:
            self._expiries[queue.name] += expired
            if self.version >= 2:
                self.totals_of(queue).expired += expired
        return self._steps > 0

    def resume(self, queue: Queue) -> None:
        pauses.end(queue.row, self.time.uptime_ms, queue.backlog.oldest_born_ms())
        self.tracker.change(queue.row)

    def take_expiries(self) -> Counter[str]:
        """How many messages of each queue have expired since the last call."""
        expiries, self._expiries = self._expiries, Counter()
        return expiries

    def note_undeliverable(self, topic_name: str, queue_name: str) -> None:
        self._undeliverable[f"{topic_name} for {queue_name}"] += 1

    def take_undeliverable(self) -> Counter[str]:
        undeliverable, self._undeliverable = self._undeliverable, Counter()
        return undeliverable

    def touch(self, queue_name: str) -> None:
        if self._touched is not None:
            self._touched[queue_name] = None

    def take_touched(self) -> dict[str, None]:
        """The queues changed since the last call, whose polls and timers the leader must check."""
        touched, self._touched = self._touched, {}
        return touched or {}

    def ignore_touches(self) -> None:
        """Until the next `take_touched`."""
        self._touched = None

    def totals_of(self, queue: Queue) -> Totals:
        """The caller is expected to add to them, so their row counts as changed."""
        self.tracker.change(queue.row)
        return queue.row.totals

    def access_to_change(self) -> AccessRow:
        if self.access.key:
            self.tracker.change(self.access)
        else:
            self.access = AccessRow(self.tracker.new_key())
            self.tracker.add(self.access)
        return self.access

    def new_backlog(self, queue_name: str) -> Backlog:
        return Backlog(self.tracker.new_key(), is_fifo(queue_name), self.tracker)

    def discard(self, backlog: Backlog) -> None:
        if backlog.size:
            self.discarded[backlog.id] = backlog

    def rows(self) -> Iterator[Row]:
        yield self.tracker.header
        if self.access.key:
            yield self.access
        yield from self.topics.rows()
        yield from starmap(ShareRow, self.tracker.share_counts.items())
        yield from self.answers.rows()
        yield from self.fifo_ids.rows()
        for queue in self.queues.values():
            yield queue.row
            yield from queue.backlog.rows()
        for backlog in self.discarded.values():
            yield from backlog.rows()

    def digest(self) -> str:
        """The same on every node that has applied the same entries. Reads the whole state."""
        digest = hashlib.sha256()
        for row in sorted(self.rows(), key=lambda row: row.key):
            digest.update(encode_row(row))
        return digest.hexdigest()

    def _load(self, rows: Iterable[Row]) -> None:
        backlogs: dict[int, Backlog] = {}
        backlog_of_lane: dict[int, Backlog] = {}
        # A lane's first message has a lower key than the lane. No other row has to wait, which
        # keeps a million messages from being objects all at once.
        early: defaultdict[int, list[WaitingPage | Message]] = defaultdict(list)
        for row_count, row in enumerate(rows, 1):
            self.tracker.stored_row_count = row_count
            match row:
                case Header():
                    self.tracker.header = row
                case AccessRow():
                    self.access = row
                case TopicRow():
                    self.topics.add(row)
                case SubscriptionRow():
                    self.topics.put_subscription(row)
                case ShareRow():
                    self.tracker.share_counts[row.key] = row.count
                case QueueRow():
                    backlogs[row.backlog] = Backlog(row.backlog, is_fifo(row.name), self.tracker)
                    self.queues[row.name] = Queue(row, backlogs[row.backlog])
                    self.index.add(self.queues[row.name])
                    self.tracker.census.define(row)
                case LaneRow():
                    if row.backlog not in backlogs:
                        backlog = Backlog(row.backlog, False, self.tracker)
                        backlogs[backlog.id] = self.discarded[backlog.id] = backlog
                    backlog_of_lane[row.key] = backlogs[row.backlog]
                    for each in row, *early.pop(row.key, ()):
                        backlogs[row.backlog].load(each)
                case RecentPage():
                    (self.answers, self.fifo_ids)[row.table].load(row)
                case _ if row.lane in backlog_of_lane:
                    backlog_of_lane[row.lane].load(row)
                case _:
                    early[row.lane].append(row)
        if early:
            raise KeyError(f"The rows of lanes {list(early)} are missing.")
