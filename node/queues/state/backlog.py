"""The messages of one queue, and each change of their state.

    send ----> waiting --+                  +--> delete, expiry, dead-letter queue
      |                  +--> IN_FLIGHT ----+
      +--> DELAYED --> READY <-- timeout ---+
                         ^          |
                         +---- BACKING_OFF

A message that is sent without a delay starts out waiting. A queue may hold millions of those, so
each is only 44 bytes in a page. Its first receive takes it out of the page and gives it a `Message`
row, which it keeps from then on. It is now in flight: hidden until it is deleted, or until its
timeout ends and it is ready to be received again. If it has a back-off that ends later, it stays
hidden until then, but counts as delayed. A delayed message has a row from the start, and becomes
ready when its delay ends. A message can expire in any state, except during a long delay.
`lanes.py` has the order in which messages are handed out.

These invariants hold between any two calls:

- A message is either in one page or in `messages`, and a lane exists only while it has a message.
- No message's birth, timeout, back-off or delay is earlier than the *floor* for it. A floor may be
  too early, as it is made exact only when time reaches it. So a timely delete costs no search.
- Only rows are replicated, and the tracker is told of each change to one. All else is an index
  that `load` rebuilds, so no answer may depend on a floor, or on when lanes were ranked.

No operation looks at more than it hands out or removes, beside the few hot messages and lanes.
"""

from collections.abc import Iterator
from heapq import heappop
from typing import Protocol

from quorumq.node.queues.rows import (
    ESTIMATED_BYTES,
    UNBORN,
    LaneRow,
    Message,
    Row,
    State,
    Time,
    WaitingPage,
)
from quorumq.node.queues.state import waiting
from quorumq.node.queues.state.change_tracker import ChangeTracker
from quorumq.node.queues.state.lanes import UNRANKED_MAX, Lane, Lanes
from quorumq.node.queues.state.message_table import HOT_MAX, NEVER, MessageTable
from quorumq.node.queues.state.waiting import BORN_MS, KEY

_WAITING, _SIZED, _PAGE_BYTES = waiting.FIELDS, waiting.SIZED_FIELDS, waiting.PAGE_BYTES
_READY, _DELAYED, _IN_FLIGHT = State.READY, State.DELAYED, State.IN_FLIGHT
_BACKING_OFF = State.BACKING_OFF
_UNKNOWN = -1  # time has always reached this floor


class Waits(Protocol):
    """The queue's settings that also bear on messages that are hidden already."""

    fifo_delay_ms: int
    backs_off: bool


class Backlog:
    def __init__(self, backlog_id: int, fifo: bool, tracker: ChangeTracker) -> None:
        self.id, self.fifo = backlog_id, fifo
        self.size = self.bytes = self.in_flight = 0
        self.delayed = self.backing_off = 0  # the first includes the second
        self.messages = MessageTable()
        self._tracker, self._census = tracker, tracker.census
        self._lanes = Lanes(backlog_id, fifo, self.messages, tracker)
        self.born_floor_ms = self._timeout_floor_ms = NEVER
        self._delay_floor_ms = self._back_off_floor_ms = NEVER
        self._born_floor_is_exact = True

    @property
    def group_count(self) -> int:
        return len(self._lanes.by_key)

    @property
    def available(self) -> int:
        return self.size - self.in_flight - self.delayed

    def guess_receivable(self, count: int) -> int:
        """Estimate what receives of `count` each could get. A FIFO lane serves only one."""
        available = self.size - self.in_flight - self.delayed
        if not (self.fifo and available):
            return available
        return self._lanes.count_servable() * min(self.size // len(self._lanes.by_key), count)

    def has_group(self, group: str) -> bool:
        return group in self._lanes.by_group

    def group_of(self, message: Message) -> str:
        return self._lanes.by_key[message.lane].group

    def add_waiting(self, group: str, key: int, payload: int, size: int, time: Time) -> None:
        lane = self._lanes.by_group.get(group) or self._lanes.open(group)
        born_ms, has_sizes = time.uptime_ms, self._tracker.header.version >= 3
        if has_sizes:
            fields = _SIZED.pack(key, payload, born_ms, time.wall_ms, time.now_ms, size)
        else:
            fields = _WAITING.pack(key, payload, born_ms, time.wall_ms, time.now_ms)
        page = lane.pages[-1] if lane.pages else None
        if page and len(page.data) < _PAGE_BYTES and page.has_sizes is has_sizes:
            page.data += fields
            self._tracker.change(page)
        else:
            page = WaitingPage(self._tracker.new_key(), lane.key, bytearray(fields), has_sizes)
            self._tracker.add(page)
            if lane.pages:
                self._tracker.pages_filled += 1
            self._add_page(lane, page, born_ms)
        lane.size += 1
        self.size += 1
        self.bytes += size or ESTIMATED_BYTES
        self._census.messages += 1

    def add_message(self, group: str, message: Message) -> None:
        """On FIFO, a delayed message's `visible_ms` is its send time; see `_reveal`."""
        lane = self._lanes.by_group.get(group) or self._lanes.open(group)
        message.lane = lane.key
        self._tracker.add(message)
        self._add_message(lane, message)

    def next_run(self, limit: int) -> list[Message]:
        """Ready messages of the lane whose turn it is. The caller must hide or remove each."""
        if len(self._lanes.by_key) == 1:  # the usual case needs no ranking
            [only] = self._lanes.by_key.values()
            return self._run_of(only, limit)
        lane = self._lanes.take_turn()
        return self._run_of(lane, limit if self.fifo else 1) if lane else []

    def longest_queued(self) -> Message | None:
        """The first message that could be received, if standard lanes did not take turns."""
        if (lane := self._lanes.longest_queued()) is None:
            return None
        [message] = self._run_of(lane, 1)
        if not self.fifo:
            lane.push(message.key)
        return message

    def hide(self, message: Message, until_ms: int) -> None:
        if message.state is not _IN_FLIGHT:
            lane = self._lanes.unranked[message.lane] = self._lanes.by_key[message.lane]
            if message.state is _BACKING_OFF:
                self._unhide(message)
            lane.in_flight += 1
            self.in_flight += 1
        elif message.visible_ms == self._timeout_floor_ms:
            self._timeout_floor_ms = _UNKNOWN  # or the leader would wake for an extended timeout
        message.state, message.visible_ms = _IN_FLIGHT, until_ms
        if until_ms < self._timeout_floor_ms:
            self._timeout_floor_ms = until_ms
        self._tracker.change(message)

    def show(self, message: Message, since_ms: int) -> None:
        if message.state is not _READY:
            lane = self._unhide(message)
            self.messages.move_on(message, _READY, since_ms)
            self._tracker.change(message)
            if not self.fifo:
                lane.push(message.key)

    def remove(self, message: Message) -> None:
        """The payload stays, for the caller to remove or pass on."""
        lane = self._unhide(message)
        del self.messages.hot[message.key]
        self._tracker.remove(message)
        if lane.keys and lane.keys[0] == message.key:
            heappop(lane.keys)
        self._shrink(lane, message)

    def look_at(self, group: str, key: int) -> Message | None:
        """A message in any state. It may be a copy."""
        message = self.messages.look_at(key) or next(self.waiting_after(group, key - 1), None)
        return message if message and message.key == key else None

    def remove_by_key(self, group: str, key: int) -> None:
        """For a message that `look_at` has found. As in `remove`, the payload stays."""
        if message := self.messages.get(key):
            self.remove(message)
            return
        lane = self._lanes.by_group[group]
        page_number, offset, message = next(waiting.after(lane.pages or [], key - 1))
        self._cut_waiting(lane, 1, page_number, offset)
        self._shrink(lane, message)

    def groups(self) -> list[str]:
        return list(self._lanes.by_group)

    def first_waiting_key(self, group: str, after: int) -> int | None:
        """The group's lowest key above `after`."""
        if (lane := self._lanes.by_group.get(group)) and (pages := lane.pages):
            first: int = _WAITING.unpack_from(pages[0].data)[KEY]
            if first > after:
                return first
            if waiting.last_key_in(pages[-1]) > after:
                return next(waiting.after(pages, after))[2].key
        return None

    def waiting_after(self, group: str, key: int) -> Iterator[Message]:
        """These objects are copies to look at, and not part of the state."""
        if (lane := self._lanes.by_group.get(group)) and lane.pages:
            for _, _, message in waiting.after(lane.pages, key):
                yield message

    def catch_up(
        self, time: Time, waits: Waits, born_until_ms: int, steps: int, reveal_steps: int
    ) -> int:
        """Expire what is due, for a step each, and reveal what is due. Return the steps left.

        This may pack messages into the table. A `Message` that the caller got earlier is then only
        a copy, and a change to it would be lost.
        """
        now_ms = time.now_ms
        if self.born_floor_ms <= born_until_ms:
            steps = self.expire(born_until_ms, steps)
        if (
            self._timeout_floor_ms <= now_ms
            or self._back_off_floor_ms <= now_ms
            or (self.backing_off and not waits.backs_off)
            or self._delay_floor_ms + waits.fifo_delay_ms <= now_ms
        ):
            revealed = self._reveal(time, waits, -(-steps // reveal_steps))
            steps = max(steps - revealed * reveal_steps, 0)
        if len(self._lanes.unranked) > UNRANKED_MAX:
            self._lanes.rank()
        if len(self.messages.hot) > HOT_MAX:
            self.messages.cool()
        return steps

    def next_reveal_ms(self, fifo_delay_ms: int) -> int:
        """Before this time, `catch_up` has nothing to reveal."""
        if self._timeout_floor_ms == _UNKNOWN:
            self._timeout_floor_ms = self.messages.first_visible_ms(_IN_FLIGHT)
        delay_end_ms = self._delay_floor_ms + fifo_delay_ms
        return min(self._timeout_floor_ms, self._back_off_floor_ms, delay_end_ms)

    def oldest_born_ms(self) -> int | None:
        if not self._born_floor_is_exact:
            waiting_ms, _ = self._lanes.oldest() or (NEVER, 0)
            self.born_floor_ms = min(waiting_ms, self.messages.first_born_ms())
            self._born_floor_is_exact = True
        return self.born_floor_ms if self.size else None

    def expire(self, born_until_ms: int, steps: int) -> int:
        """Delete messages born by then, one a step. Return the steps left."""
        due = self.messages.born_by(born_until_ms, steps)[::-1]
        while steps:
            oldest = self._lanes.oldest()
            if due and (oldest is None or due[-1] < oldest):
                message = self._get(due.pop()[1])
                lane = self._lanes.by_key[message.lane]
                self._tracker.remove_payload(message.payload)
                self.remove(message)
                self._lanes.first_message(lane)  # outdated keys must not pile up
                steps -= 1
            elif oldest and oldest[0] <= born_until_ms:
                steps = self._expire_waiting(self._lanes.by_key[oldest[1]], born_until_ms, steps)
            else:
                break
        self.oldest_born_ms()  # this makes the floor exact
        return steps

    def load(self, row: LaneRow | WaitingPage | Message) -> None:
        """A lane comes before its contents, and pages in the order of their keys."""
        if isinstance(row, LaneRow):
            self._lanes.load(row)
            return
        lane = self._lanes.by_key[row.lane]
        if isinstance(row, WaitingPage):
            row.lane = lane.key  # one object serves for both
            self._add_page(lane, row, _WAITING.unpack_from(row.data)[BORN_MS])
            count = waiting.count_in(row)
            lane.size += count
            self.size += count
            self.bytes += waiting.bytes_in(row)
            self._census.messages += count
        else:
            if row.state is _DELAYED and row.returns_ms:
                row.state = _BACKING_OFF
            self._add_message(lane, row)

    def rows(self) -> Iterator[Row]:
        yield from self.messages.values()
        for lane in self._lanes.by_key.values():
            yield self._lanes.row_of(lane)
            yield from lane.pages or ()

    def _get(self, key: int) -> Message:
        message = self.messages.get(key)
        assert message is not None
        return message

    def _add_page(self, lane: Lane, page: WaitingPage, born_ms: int) -> None:
        if lane.pages:
            lane.pages.append(page)
            return
        if len(self._lanes.unranked) > UNRANKED_MAX:
            self._lanes.rank()
        self._lanes.before_first_waiting_changes(lane)
        lane.pages = [page]
        if born_ms < self.born_floor_ms:
            self.born_floor_ms = born_ms

    def _add_message(self, lane: Lane, message: Message) -> None:
        if len(self._lanes.unranked) > UNRANKED_MAX:
            self._lanes.rank()
        self.messages.add_cold(message)
        lane.size += 1
        self.size += 1
        self.bytes += message.size or ESTIMATED_BYTES
        self._census.messages += 1
        self.born_floor_ms = min(self.born_floor_ms, message.born_ms)
        if message.state is _IN_FLIGHT:
            lane.in_flight += 1
            self.in_flight += 1
            self._timeout_floor_ms = min(self._timeout_floor_ms, message.visible_ms)
        elif message.state is _DELAYED:
            self.delayed += 1
            self._delay_floor_ms = min(self._delay_floor_ms, message.visible_ms)
        elif message.state is _BACKING_OFF:
            self._count_as_backing_off(message)
        if self.fifo or message.state is _READY:
            lane.push(message.key)
        if self.fifo or message.state is not _DELAYED:
            self._lanes.unranked[lane.key] = lane

    def _run_of(self, lane: Lane, limit: int) -> list[Message]:
        self._lanes.unranked[lane.key] = lane
        run: list[Message] = []
        while len(run) < limit:
            message = self._lanes.first_message(lane) if lane.keys else None
            if message is None:
                if not lane.pages:
                    break
                run += self._take_waiting(lane, limit - len(run))
            elif lane.pages and _WAITING.unpack_from(lane.pages[0].data)[KEY] < message.key:
                run += self._take_waiting(lane, 1)
            elif lane.keys and message.state is _READY:
                heappop(lane.keys)
                if not run or run[-1] is not message:  # an outdated key can become valid again
                    run.append(self._get(message.key))
            else:
                break
        if self.fifo:
            for message in run:
                lane.push(message.key)
        return run

    def _take_waiting(self, lane: Lane, limit: int) -> list[Message]:
        taken, hot = self._cut_waiting(lane, limit), self.messages.hot
        for message in taken:
            hot[message.key] = message
        self._tracker.add_all(taken)
        return taken

    def _cut_waiting(
        self, lane: Lane, limit: int, page_number: int = 0, offset: int = 0
    ) -> list[Message]:
        """Take up to `limit` messages out of one page."""
        assert lane.pages
        self._lanes.before_first_waiting_changes(lane)
        page = lane.pages[page_number]
        end = offset + limit * waiting.layout_of(page).size
        cut = waiting.as_messages(page, page.data[offset:end])
        del page.data[offset:end]
        if page.data:
            self._tracker.change(page)
        else:
            self._tracker.remove(lane.pages.pop(page_number))
        return cut

    def _expire_waiting(self, lane: Lane, born_until_ms: int, steps: int) -> int:
        while steps and lane.pages:
            if _WAITING.unpack_from(lane.pages[0].data)[BORN_MS] > born_until_ms:
                break
            [first] = self._cut_waiting(lane, 1)
            self._tracker.remove_payload(first.payload)
            self._shrink(lane, first)
            steps -= 1
        return steps

    def _reveal(self, time: Time, waits: Waits, count: int) -> int:
        """Reveal up to `count` messages. Return how many were.

        A FIFO queue's delay is added here, since a change to it applies to stored messages.
        """
        now_ms, fifo_delay_ms = time.now_ms, waits.fifo_delay_ms
        back_offs_until_ms = now_ms if waits.backs_off else NEVER - 1
        timeouts_end = self._timeout_floor_ms <= now_ms
        back_offs_end = self._back_off_floor_ms <= back_offs_until_ms
        delays_end = self._delay_floor_ms + fifo_delay_ms <= now_ms
        due = self.messages.hidden_until(_IN_FLIGHT, now_ms, count) if timeouts_end else []
        if back_offs_end:
            due += self.messages.hidden_until(_BACKING_OFF, back_offs_until_ms, count)
        if delays_end:
            delays = self.messages.hidden_until(_DELAYED, now_ms - fifo_delay_ms, count)
            due += [(visible_ms + fifo_delay_ms, key) for visible_ms, key in delays]
        for due_ms, key in sorted(due)[:count]:
            message = self.messages.look_at(key)
            assert message is not None
            if message.born_ms == UNBORN:
                self.messages.give_birth(message, time.uptime_ms)
                self.born_floor_ms = min(self.born_floor_ms, time.uptime_ms)
            returns_ms = message.returns_ms if waits.backs_off else 0
            if returns_ms > now_ms:
                self._back_off(message)
            else:
                self.show(message, min(max(due_ms, returns_ms), now_ms))
        if timeouts_end:
            self._timeout_floor_ms = self.messages.first_visible_ms(_IN_FLIGHT)
        if back_offs_end:
            self._back_off_floor_ms = self.messages.first_visible_ms(_BACKING_OFF)
        if delays_end:
            self._delay_floor_ms = self.messages.first_visible_ms(_DELAYED)
        return min(len(due), count)

    def _back_off(self, message: Message) -> None:
        self._unhide(message)
        self.messages.move_on(message, _BACKING_OFF, message.returns_ms)
        self._tracker.change(message)
        self._count_as_backing_off(message)

    def _count_as_backing_off(self, message: Message) -> None:
        self.delayed += 1
        self.backing_off += 1
        self._back_off_floor_ms = min(self._back_off_floor_ms, message.visible_ms)

    def _unhide(self, message: Message) -> Lane:
        lane = self._lanes.unranked[message.lane] = self._lanes.by_key[message.lane]
        if message.state is _IN_FLIGHT:
            lane.in_flight -= 1
            self.in_flight -= 1
            if not self.in_flight:
                self._timeout_floor_ms = NEVER
        elif message.state is _DELAYED:
            self.delayed -= 1
        elif message.state is _BACKING_OFF:
            self.delayed -= 1
            self.backing_off -= 1
            if not self.backing_off:
                self._back_off_floor_ms = NEVER
        return lane

    def _shrink(self, lane: Lane, message: Message) -> None:
        self.size -= 1
        self.bytes -= message.size or ESTIMATED_BYTES
        lane.size -= 1
        self._census.messages -= 1
        self._born_floor_is_exact = False
        if not lane.size:
            self._lanes.close(lane)
            if not self.size:
                self.born_floor_ms = self._delay_floor_ms = NEVER
                self._born_floor_is_exact = True
