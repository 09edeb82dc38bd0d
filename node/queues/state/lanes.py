"""The lanes of one backlog: which is served next, and which has the oldest waiting message.

Messages with the same group id form a lane, in the order of their keys, which is that of arrival.
A FIFO lane is served from its oldest message up to the first hidden one, and the lane whose oldest
message has been ready longest goes first. The lanes of a standard queue take turns, one message
each, except that a group with many messages in flight goes last.

Both orders are brought up to date only when they are needed, or when too many lanes have changed:

- A lane whose rank may be out of date is in `unranked`.
- A lane with pages is either in `_ages`, under its first waiting message, or in `_unaged`.
"""

from heapq import heappop, heappush

from msgspec import Struct

from quorumq.node.queues.containers.agenda import Agenda
from quorumq.node.queues.containers.sorted_list import SortedList
from quorumq.node.queues.containers.sorted_records import REMOVE, SortedRecords
from quorumq.node.queues.rows import LaneRow, Message, State, WaitingPage
from quorumq.node.queues.state.change_tracker import ChangeTracker
from quorumq.node.queues.state.message_table import TIMED, MessageTable
from quorumq.node.queues.state.waiting import BORN_MS, FIELDS, KEY, VISIBLE_MS

NOISY_IN_FLIGHT = 30
# Without these bounds, one command could have to index a great many lanes.
UNRANKED_MAX = 4
UNAGED_MAX = 256

_KEY_MASK = (1 << 64) - 1
_READY = State.READY


class Lane(Struct, gc=False):
    """A queue may have a million of these, so each list exists only once it is needed."""

    key: int
    group: str
    turn: int
    pages: list[WaitingPage] | None = None
    # This heap has the key of every `Message` on a FIFO queue, and otherwise of the ready ones.
    # An outdated key is dropped when it reaches the top.
    keys: list[int] | None = None
    size: int = 0
    in_flight: int = 0
    rank: int = 0  # its item in `_servable`, or 0

    def push(self, key: int) -> None:
        if self.keys:
            heappush(self.keys, key)
        else:
            self.keys = [key]


class Lanes:
    def __init__(
        self, backlog_id: int, fifo: bool, messages: MessageTable, tracker: ChangeTracker
    ) -> None:
        self._backlog_id, self._fifo = backlog_id, fifo
        self._messages, self._tracker = messages, tracker
        self.by_key: dict[int, Lane] = {}
        self.by_group: dict[str, Lane] = {}
        self.unranked: dict[int, Lane] = {}
        self._unaged: dict[int, Lane] = {}
        self._ages = SortedRecords(TIMED, TIMED.size)
        # A rank is two numbers to sort by and the lane's key, in one integer to save memory.
        self._servable: SortedList[int] = SortedList()
        self._heads: Agenda[int, int] = Agenda()  # by the first ready key; unused on FIFO

    def row_of(self, lane: Lane) -> LaneRow:
        return LaneRow(lane.key, self._backlog_id, lane.group, lane.turn)

    def open(self, group: str) -> Lane:
        key = self._tracker.new_key()
        lane = self.by_key[key] = self.by_group[group] = Lane(key, group, key)
        self._count(lane, 1)
        self._tracker.add(self.row_of(lane))
        return lane

    def load(self, row: LaneRow) -> None:
        turn = row.key if row.turn == row.key else row.turn  # one object serves for both
        lane = self.by_key[row.key] = self.by_group[row.group] = Lane(row.key, row.group, turn)
        self._count(lane, 1)

    def close(self, lane: Lane) -> None:
        key = lane.key
        del self.by_key[key], self.by_group[lane.group]
        self._count(lane, -1)
        self.unranked.pop(key, None)
        self._unaged.pop(key, None)
        if lane.rank:
            self._servable.remove(lane.rank)
            self._heads.discard(key)
        self._tracker.remove(self.row_of(lane))

    def before_first_waiting_changes(self, lane: Lane) -> None:
        self.unranked[lane.key] = lane
        if lane.key not in self._unaged:
            if len(self._unaged) >= UNAGED_MAX:
                self._age()
            if lane.pages:
                self._ages.find(_age_of(lane, lane.pages), REMOVE)
            self._unaged[lane.key] = lane

    def oldest(self) -> tuple[int, ...] | None:
        """When the oldest waiting message was born, and its lane's key."""
        self._age()
        return self._ages.first()

    def count_servable(self) -> int:
        self.rank()
        return self._servable.size

    def take_turn(self) -> Lane | None:
        """The lane to serve. On a standard queue it goes to the back."""
        if (lane := self._first_servable()) and not self._fifo:
            lane.turn = self._tracker.new_key()
            self._tracker.change(self.row_of(lane))
        return lane

    def longest_queued(self) -> Lane | None:
        """The lane to serve, if those of a standard queue did not take turns."""
        lane = self._first_servable()
        return self.by_key[head[1]] if (head := self._heads.first()) else lane

    def first_message(self, lane: Lane) -> Message | None:
        """The message at the top of the lane's heap. It may be a copy."""
        while lane.keys:
            message = self._messages.look_at(lane.keys[0])
            if message is not None and (self._fifo or message.state is _READY):
                return message
            heappop(lane.keys)
        return None

    def rank(self) -> None:
        while self.unranked:
            key, lane = self.unranked.popitem()
            # A lane can be served if its next message, waiting or not, is ready.
            first = FIELDS.unpack_from(lane.pages[0].data) if lane.pages else None
            message = self.first_message(lane) if lane.keys else None
            ready_ms = head_key = rank = 0
            if first and (message is None or first[KEY] < message.key):
                ready_ms, head_key = first[VISIBLE_MS], first[KEY]
            elif message and message.state is _READY:
                ready_ms, head_key = message.visible_ms, message.key

            if self._fifo:
                rank = head_key and (ready_ms << 64 | head_key) << 64 | key
            elif head_key:
                noise = lane.in_flight if lane.group and lane.in_flight >= NOISY_IN_FLIGHT else 0
                rank = (noise << 64 | lane.turn) << 64 | key
                self._heads.set(key, head_key)
            else:
                self._heads.discard(key)
            if rank != lane.rank:
                if lane.rank:
                    self._servable.remove(lane.rank)
                if rank:
                    self._servable.add(rank)
                lane.rank = rank

    def _count(self, lane: Lane, sign: int) -> None:
        census = self._tracker.census
        census.groups += sign
        census.group_characters += sign * len(lane.group)

    def _first_servable(self) -> Lane | None:
        self.rank()
        return self.by_key[self._servable.first() & _KEY_MASK] if self._servable.size else None

    def _age(self) -> None:
        for lane in self._unaged.values():
            if lane.pages:
                self._ages.add(_age_of(lane, lane.pages))
        self._unaged.clear()


def _age_of(lane: Lane, pages: list[WaitingPage]) -> bytes:
    return TIMED.pack(FIELDS.unpack_from(pages[0].data)[BORN_MS], lane.key)
