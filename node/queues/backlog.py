"""The messages of one queue, and the order in which they are handed out.

    send ----> waiting --+                  +--> delete, expiry, dead-letter queue
      |                  +--> IN_FLIGHT ----+
      +--> DELAYED --> READY <-- timeout ---+

A message that is sent without a delay starts out waiting. A queue may hold millions of those, so
each is only 40 bytes in a page. Its first receive takes it out of the page and gives it a `Message`
object, which it keeps from then on. It is now in flight: hidden until it is deleted, or until its
timeout ends and it is ready to be received again. A delayed message has an object from the start,
and becomes ready when its delay ends. A message can expire in any state.

Messages with the same group id form a lane, in the order of their keys, which is that of arrival.
A FIFO lane is served from its oldest message up to the first hidden one, and the lane whose oldest
message has been ready longest goes first. The lanes of a standard queue take turns, one message
each, except that a group with many messages in flight goes last.

These invariants hold between any two calls:

- A message is either in one page or in `messages`, and a lane exists only while it has a message.
- A message is in `_deadlines` exactly while it is in flight, and in `_delays` while it is delayed.
- A lane whose rank may be out of date is in `_unranked`. Ranking is put off until it is needed,
  so that a batch pays for it once.
- Only rows are replicated, and the tracker is told of each change to one. All else is an index
  that `load` rebuilds, so no answer may depend on when lanes were ranked.

No operation looks at more lanes or messages than it hands out or removes.
"""

from collections.abc import Iterator
from heapq import heappop, heappush
from itertools import islice

from quorumq.node.queues import waiting
from quorumq.node.queues.agenda import Agenda
from quorumq.node.queues.change_tracker import ChangeTracker
from quorumq.node.queues.rows import LaneRow, Message, Row, State, Time, WaitingPage
from quorumq.node.queues.waiting import BORN_MS, KEY, PAYLOAD, VISIBLE_MS

NOISY_IN_FLIGHT = 30
_UNRANKED_MAX = 4  # without a bound, one receive could have to rank a great many lanes

_WAITING, _PAGE_BYTES = waiting.FIELDS, waiting.PAGE_BYTES
_READY, _DELAYED, _IN_FLIGHT = State.READY, State.DELAYED, State.IN_FLIGHT


class _Lane:
    __slots__ = ("in_flight", "keys", "pages", "row", "size")

    def __init__(self, row: LaneRow) -> None:
        self.row = row
        self.pages: list[WaitingPage] = []
        # This heap has the key of every `Message` on a FIFO queue, and otherwise of the ready ones.
        # An outdated key is dropped when it reaches the top.
        self.keys: list[int] = []
        self.size = self.in_flight = 0


class Backlog:
    def __init__(self, backlog_id: int, fifo: bool, tracker: ChangeTracker) -> None:
        self.id, self.fifo = backlog_id, fifo
        self.size = 0
        self.messages: dict[int, Message] = {}
        self._tracker = tracker
        self._lanes: dict[int, _Lane] = {}
        self._lanes_by_group: dict[str, _Lane] = {}
        self._deadlines: Agenda[int, int] = Agenda()
        self._delays: Agenda[int, int] = Agenda()
        self._message_ages: Agenda[int, int] = Agenda()
        # These three rank lanes. `rank_lanes` brings them up to date.
        self._lane_ages: Agenda[int, int] = Agenda()  # a stale age is too old, never too young
        self._lane_heads: Agenda[int, int] = Agenda()  # by the first ready key; unused on FIFO
        self._servable: Agenda[int, tuple[int, int]] = Agenda()
        self._unranked: dict[int, _Lane] = {}

    @property
    def in_flight(self) -> int:
        return len(self._deadlines)

    @property
    def delayed(self) -> int:
        return len(self._delays)

    @property
    def available(self) -> int:
        return self.size - len(self._deadlines) - len(self._delays)

    def guess_receivable(self, count: int) -> int:
        """Estimate what receives of `count` each could get. A FIFO lane serves only one."""
        if not (self.fifo and self._lanes):
            return self.available
        self.rank_lanes()
        return len(self._servable) * min(self.size // len(self._lanes), count)

    def has_group(self, group: str) -> bool:
        return group in self._lanes_by_group

    def group_of(self, message: Message) -> str:
        return self._lanes[message.lane].row.group

    def add_waiting(self, group: str, key: int, payload: int, time: Time) -> None:
        lane = self._lane_for(group)
        if not lane.pages:
            self._lane_ages.set(lane.row.key, time.uptime_ms)
            self._unranked[lane.row.key] = lane
        if not lane.pages or len(lane.pages[-1].data) >= _PAGE_BYTES:
            self._tracker.pages_filled += bool(lane.pages)
            lane.pages.append(WaitingPage(self._tracker.new_key(), lane.row.key, bytearray()))
            self._tracker.add(lane.pages[-1])
        page = lane.pages[-1]
        page.data += _WAITING.pack(key, payload, time.uptime_ms, time.wall_ms, time.now_ms)
        self._tracker.change(page)
        lane.size += 1
        self.size += 1

    def add_message(self, group: str, message: Message) -> None:
        """On FIFO, a delayed message's `visible_ms` is its send time; see `reveal`."""
        message.lane = self._lane_for(group).row.key
        self._tracker.add(message)
        self._index(message)

    def next_run(self, limit: int) -> list[Message]:
        """Ready messages of the lane whose turn it is. They stay ready until hidden or removed."""
        if len(self._lanes) == 1:  # the usual case needs no ranking
            return self._run_of(next(iter(self._lanes.values())), limit)
        self.rank_lanes()
        if (first := self._servable.first()) is None:
            return []
        _, lane_key = first
        lane = self._lanes[lane_key]
        if not self.fifo:
            limit = 1
            lane.row.turn = self._tracker.new_key()
            self._tracker.change(lane.row)
        return self._run_of(lane, limit)

    def longest_queued(self) -> Message | None:
        """The first message that could be received, if standard lanes did not take turns."""
        self.rank_lanes()
        if (first := (self._servable if self.fifo else self._lane_heads).first()) is None:
            return None
        _, lane_key = first
        return self._run_of(self._lanes[lane_key], 1)[0]

    def hide(self, message: Message, until_ms: int) -> None:
        if message.state is not _IN_FLIGHT:
            lane = self._unranked[message.lane] = self._lanes[message.lane]
            lane.in_flight += 1
        message.state, message.visible_ms = _IN_FLIGHT, until_ms
        self._deadlines.set(message.key, until_ms)
        self._tracker.change(message)

    def show(self, message: Message, since_ms: int) -> None:
        if message.state is not _READY:
            lane = self._unhide(message)
            message.state, message.visible_ms = _READY, since_ms
            self._tracker.change(message)
            if not self.fifo:
                heappush(lane.keys, message.key)

    def remove(self, message: Message) -> None:
        """The payload stays, for the caller to remove or pass on."""
        lane = self._unhide(message)
        del self.messages[message.key]
        self._message_ages.discard(message.key)
        self._tracker.remove(message)
        self._shrink(lane)

    def remove_by_key(self, group: str, key: int) -> int | None:
        """Return the key of the message's payload, or None if there is no such message."""
        if message := self.messages.get(key):
            self.remove(message)
            return message.payload
        if lane := self._lanes_by_group.get(group):
            for page_number, offset, found in islice(waiting.after(lane.pages, key - 1), 1):
                if found.key == key:
                    self._unranked[lane.row.key] = lane
                    self._pop_waiting(lane, page_number, offset)
                    self._shrink(lane)
                    return found.payload
        return None

    def groups(self) -> list[str]:
        return list(self._lanes_by_group)

    def waiting_after(self, group: str, key: int) -> Iterator[Message]:
        """These objects are copies to look at, and not part of the state."""
        if lane := self._lanes_by_group.get(group):
            for _, _, message in waiting.after(lane.pages, key):
                yield message

    def may_have_due(self, now_ms: int, fifo_delay_ms: int, born_until_ms: int) -> bool:
        """Could `reveal` or `expire` have anything to do? Nearly every command asks."""
        if len(self._unranked) > _UNRANKED_MAX:
            self.rank_lanes()
        return (
            self._deadlines.may_have_up_to(now_ms)
            or self._delays.may_have_up_to(now_ms - fifo_delay_ms)
            or self._message_ages.may_have_up_to(born_until_ms)
            or self._lane_ages.may_have_up_to(born_until_ms)
        )

    def next_reveal_ms(self, fifo_delay_ms: int) -> int | None:
        due_ms, _ = self._next_hidden(fifo_delay_ms) or (None, None)
        return due_ms

    def reveal(self, now_ms: int, fifo_delay_ms: int, steps: int) -> int:
        """End timeouts and delays that are due, one a step. Return the steps left.

        A FIFO queue's delay is added here, since a change to it applies to stored messages.
        """
        while steps and (due := self._next_hidden(fifo_delay_ms)):
            due_ms, key = due
            if due_ms > now_ms:
                break
            self.show(self.messages[key], due_ms)
            steps -= 1
        return steps

    def oldest_born_ms(self) -> int | None:
        born_ms, _ = self._oldest() or (None, None)
        return born_ms

    def expire(self, born_until_ms: int, steps: int) -> int:
        """Delete messages born by then, one a step. Return the steps left."""
        while steps and (oldest := self._oldest()):
            born_ms, key = oldest
            if born_ms > born_until_ms:
                break
            if message := self.messages.get(key):
                self._tracker.remove_payload(message.payload)
                self.remove(message)
                steps -= 1
                continue
            lane = self._unranked[key] = self._lanes[key]
            while steps and lane.pages and self._first_waiting(lane)[BORN_MS] <= born_until_ms:
                self._tracker.remove_payload(self._pop_waiting(lane)[PAYLOAD])
                self._shrink(lane)
                steps -= 1
        return steps

    def load(self, row: LaneRow | WaitingPage | Message) -> None:
        """Lanes come first, and pages in the order of their keys."""
        if isinstance(row, LaneRow):
            self._lanes[row.key] = self._lanes_by_group[row.group] = _Lane(row)
        elif isinstance(row, WaitingPage):
            lane = self._unranked[row.lane] = self._lanes[row.lane]
            lane.pages.append(row)
            self._lane_ages.set(row.lane, self._first_waiting(lane)[BORN_MS])
            lane.size += len(row.data) // _WAITING.size
            self.size += len(row.data) // _WAITING.size
        else:
            self._index(row)

    def rows(self) -> Iterator[Row]:
        yield from self.messages.values()
        for lane in self._lanes.values():
            yield lane.row
            yield from lane.pages

    def _run_of(self, lane: _Lane, limit: int) -> list[Message]:
        self._unranked[lane.row.key] = lane
        run: list[Message] = []
        message = self._first_message(lane)
        while len(run) < limit:
            if lane.pages and (message is None or self._first_waiting(lane)[KEY] < message.key):
                run.append(self._take_waiting(lane))
            elif message is not None and message.state is _READY:
                heappop(lane.keys)
                if not run or run[-1] is not message:  # an outdated key can become valid again
                    run.append(message)
                message = self._first_message(lane)
            else:
                break
        for message in run:
            heappush(lane.keys, message.key)
        return run

    def _lane_for(self, group: str) -> _Lane:
        if len(self._unranked) > _UNRANKED_MAX:
            self.rank_lanes()
        if (lane := self._lanes_by_group.get(group)) is None:
            key = self._tracker.new_key()
            lane = _Lane(LaneRow(key, self.id, group, turn=key))
            self._lanes[key] = self._lanes_by_group[group] = lane
            self._tracker.add(lane.row)
        return lane

    def _index(self, message: Message) -> None:
        lane = self._unranked[message.lane] = self._lanes[message.lane]
        lane.size += 1
        self.size += 1
        self.messages[message.key] = message
        self._message_ages.set(message.key, message.born_ms)
        if message.state is _IN_FLIGHT:
            lane.in_flight += 1
            self._deadlines.set(message.key, message.visible_ms)
        elif message.state is _DELAYED:
            self._delays.set(message.key, message.visible_ms)
        if self.fifo or message.state is _READY:
            heappush(lane.keys, message.key)

    def _unhide(self, message: Message) -> _Lane:
        lane = self._unranked[message.lane] = self._lanes[message.lane]
        if message.state is _IN_FLIGHT:
            lane.in_flight -= 1
            self._deadlines.discard(message.key)
        elif message.state is _DELAYED:
            self._delays.discard(message.key)
        return lane

    def _shrink(self, lane: _Lane) -> None:
        self.size -= 1
        lane.size -= 1
        if not lane.size:
            key = lane.row.key
            del self._lanes[key], self._lanes_by_group[lane.row.group], self._unranked[key]
            self._lane_ages.discard(key)
            self._lane_heads.discard(key)
            self._servable.discard(key)
            self._tracker.remove(lane.row)

    @staticmethod
    def _first_waiting(lane: _Lane) -> tuple[int, ...]:
        return _WAITING.unpack_from(lane.pages[0].data)

    def _pop_waiting(self, lane: _Lane, page_number: int = 0, offset: int = 0) -> tuple[int, ...]:
        page = lane.pages[page_number]
        fields = _WAITING.unpack_from(page.data, offset)
        del page.data[offset : offset + _WAITING.size]
        if page.data:
            self._tracker.change(page)
        else:
            self._tracker.remove(lane.pages.pop(page_number))
        return fields

    def _take_waiting(self, lane: _Lane) -> Message:
        message = waiting.as_message(lane.row.key, self._pop_waiting(lane))
        self.messages[message.key] = message
        self._message_ages.set(message.key, message.born_ms)
        self._tracker.add(message)
        return message

    def _first_message(self, lane: _Lane) -> Message | None:
        while lane.keys:
            message = self.messages.get(lane.keys[0])
            if message is not None and (self.fifo or message.state is _READY):
                return message
            heappop(lane.keys)
        return None

    def _next_hidden(self, fifo_delay_ms: int) -> tuple[int, int] | None:
        """When the next hidden message is due to be shown, and its key."""
        deadline = self._deadlines.first()
        if (delay := self._delays.first()) is None:
            return deadline
        visible_ms, key = delay
        delay = visible_ms + fifo_delay_ms, key
        return min(deadline, delay) if deadline else delay

    def _oldest(self) -> tuple[int, int] | None:
        """When the oldest message was born, and its key or, if it is waiting, its lane's."""
        self.rank_lanes()
        message, lane = self._message_ages.first(), self._lane_ages.first()
        return min(message, lane) if message and lane else message or lane

    def rank_lanes(self) -> None:
        while self._unranked:
            key, lane = self._unranked.popitem()
            first = self._first_waiting(lane) if lane.pages else None
            if first:
                self._lane_ages.set(key, first[BORN_MS])
            else:
                self._lane_ages.discard(key)
            # A lane can be served if its next message, waiting or not, is ready.
            message = self._first_message(lane)
            if first and (message is None or first[KEY] < message.key):
                ready_ms, head_key = first[VISIBLE_MS], first[KEY]
            elif message and message.state is _READY:
                ready_ms, head_key = message.visible_ms, message.key
            else:
                self._servable.discard(key)
                self._lane_heads.discard(key)
                continue
            if self.fifo:
                self._servable.set(key, (ready_ms, head_key))
            else:
                noisy = lane.row.group and lane.in_flight >= NOISY_IN_FLIGHT
                self._servable.set(key, (lane.in_flight if noisy else 0, lane.row.turn))
                self._lane_heads.set(key, head_key)
