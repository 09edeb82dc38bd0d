"""The messages of a backlog that have a row of their own: the delayed and the delivered.

Most are deleted moments after their receive, so the latest few are *hot*: they are objects, and in
no index. All others are *cold*: packed, and indexed by age and by the end of their delay,
timeout or back-off. `get` makes a message hot, and only a hot one may be changed. Nodes differ in
which messages are hot, so no answer may depend on it.
"""

from collections.abc import Iterator
from itertools import islice, takewhile
from struct import Struct

from quorumq.node.queues.containers.sorted_records import REMOVE, SortedRecords
from quorumq.node.queues.rows import Lease, Message, State

HOT_MAX = 4096  # enough for 400 consumers of batches; a search by time reads them all
NEVER = 1 << 62

TIMED = Struct(">2q")  # a time, and a key
_KEY = Struct(">q")
_BASICS = Struct(">5qBI")
_HISTORY = Struct(">7qBI")  # a message that has never been received has none
_STATES, _LEASES = tuple(State), tuple(Lease)
_READY = State.READY
_HIDDEN_STATES = State.DELAYED, State.IN_FLIGHT, State.BACKING_OFF


class MessageTable:
    __slots__ = ("_ages", "_basics", "_hidden", "_histories", "_source_numbers", "_sources", "hot")

    def __init__(self) -> None:
        self.hot: dict[int, Message] = {}
        self._basics = SortedRecords(_BASICS, _KEY.size)
        self._histories = SortedRecords(_HISTORY, _KEY.size)
        # A history has a number in place of the name of the queue that the message came from.
        self._sources, self._source_numbers = [""], {"": 0}
        self._ages = SortedRecords(TIMED, TIMED.size)
        self._hidden = {each: SortedRecords(TIMED, TIMED.size) for each in _HIDDEN_STATES}

    def get(self, key: int) -> Message | None:
        """The object may be changed until the next `cool`."""
        return self.hot.get(key) or self._warm(key)

    def look_at(self, key: int) -> Message | None:
        """The object may be a copy."""
        if message := self.hot.get(key):
            return message
        basics = self._basics.find(_KEY.pack(key))
        return self._unpack(basics) if basics else None

    def values(self) -> Iterator[Message]:
        """These may be copies, and come in no order."""
        yield from self.hot.values()
        yield from map(self._unpack, self._basics.starting_at())

    def first_after(self, key: int, count: int) -> list[Message]:
        """The messages with the next higher keys, in order. They may be copies."""
        cold = islice(self._basics.starting_at(_KEY.pack(min(max(key + 1, 0), NEVER))), count)
        hot = (message for message in self.hot.values() if message.key > key)
        return sorted([*hot, *map(self._unpack, cold)], key=lambda message: message.key)[:count]

    def add_cold(self, message: Message) -> None:
        key = message.key
        self._basics.add(_basics_of(message))
        self._ages.add(TIMED.pack(message.born_ms, key))
        if message.state is not _READY:
            self._hidden[message.state].add(TIMED.pack(message.visible_ms, key))
        if message.source not in self._source_numbers:
            self._source_numbers[message.source] = len(self._sources)
            self._sources.append(message.source)
        history = (
            message.payload,
            message.identity,
            message.receive_count,
            message.received_ms,
            message.first_received_wall_ms,
            message.returns_ms,
            message.lease,
            self._source_numbers[message.source],
        )
        if history != (key, key, 0, 0, 0, 0, 0, 0):
            self._histories.add(_HISTORY.pack(key, *history))

    def move_on(self, message: Message, state: State, visible_ms: int) -> None:
        """For a hidden message, or a copy. A cold one stays cold, as a million may be due."""
        key, hidden_as, until_ms = message.key, message.state, message.visible_ms
        message.state, message.visible_ms = state, visible_ms
        if key not in self.hot:
            self._hidden[hidden_as].find(TIMED.pack(until_ms, key), REMOVE)
            self._basics.find(_KEY.pack(key), _basics_of(message))
            if state is not _READY:
                self._hidden[state].add(TIMED.pack(visible_ms, key))

    def give_birth(self, message: Message, born_ms: int) -> None:
        """Start its retention. This may be given a copy, and `move_on` must follow."""
        if message.key not in self.hot:
            self._ages.find(TIMED.pack(message.born_ms, message.key), REMOVE)
            self._ages.add(TIMED.pack(born_ms, message.key))
        message.born_ms = born_ms

    def cool(self) -> None:
        """Pack the messages that have been hot for longest, if too many are."""
        if (excess := len(self.hot) - HOT_MAX) > 0:
            for key in list(islice(self.hot, excess + HOT_MAX // 16)):
                self.add_cold(self.hot.pop(key))

    def born_by(self, until_ms: int, count: int) -> list[tuple[int, ...]]:
        """The birth times and keys of the oldest messages, in order."""
        hot = [(each.born_ms, each.key) for each in self.hot.values() if each.born_ms <= until_ms]
        return _earliest(hot, self._ages, until_ms, count)

    def hidden_until(self, state: State, until_ms: int, count: int) -> list[tuple[int, ...]]:
        """The lowest `visible_ms` of the messages in this state, with their keys, in order."""
        hot = [
            (each.visible_ms, each.key)
            for each in self.hot.values()
            if each.visible_ms <= until_ms and each.state is state
        ]
        return _earliest(hot, self._hidden[state], until_ms, count)

    def first_born_ms(self) -> int:
        cold_ms, _ = self._ages.first() or (NEVER, 0)
        return min([cold_ms] + [each.born_ms for each in self.hot.values()])

    def first_visible_ms(self, state: State) -> int:
        cold_ms, _ = self._hidden[state].first() or (NEVER, 0)
        return min(
            [cold_ms] + [each.visible_ms for each in self.hot.values() if each.state is state]
        )

    def _warm(self, key: int) -> Message | None:
        if (basics := self._basics.find(_KEY.pack(key), REMOVE)) is None:
            return None
        message = self.hot[key] = self._unpack(basics, REMOVE)
        self._ages.find(TIMED.pack(message.born_ms, key), REMOVE)
        if message.state is not _READY:
            self._hidden[message.state].find(TIMED.pack(message.visible_ms, key), REMOVE)
        return message

    def _unpack(self, basics: tuple[int, ...], new_history: bytes | None = None) -> Message:
        key, lane, born_ms, sent_wall_ms, visible_ms, state, size = basics
        message = Message(key, lane, key, key, born_ms, sent_wall_ms, visible_ms, _STATES[state])
        message.size = size
        if history := self._histories.find(_KEY.pack(key), new_history):
            (
                _,
                message.payload,
                message.identity,
                message.receive_count,
                message.received_ms,
                message.first_received_wall_ms,
                message.returns_ms,
                lease,
                source,
            ) = history
            message.lease, message.source = _LEASES[lease], self._sources[source]
        return message


def _basics_of(message: Message) -> bytes:
    times = message.born_ms, message.sent_wall_ms, message.visible_ms
    return _BASICS.pack(message.key, message.lane, *times, message.state, message.size)


def _earliest(
    hot: list[tuple[int, int]], cold: SortedRecords, until_ms: int, count: int
) -> list[tuple[int, ...]]:
    due = takewhile(lambda timed: timed[0] <= until_ms, cold.starting_at())
    return sorted([*hot, *islice(due, count)])[:count]
