"""The leader's side of long polls and timers. None of it is replicated: a new leader rebuilds it.

A long poll waits here, outside the log, until the gate expects it to find a message that its queue
may hand out. The gate only guesses, so a wrong guess costs an empty answer and another try, never a
message. It also turns back the calls for which `room.py` finds no room.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import count, islice

from msgspec import Struct

from quorumq.cluster.entries import Proposal, Stamp
from quorumq.cluster.raft.forwarding import FENCE
from quorumq.node.core.room import Room
from quorumq.node.queues import limits
from quorumq.node.queues.commands import Call, Publish, Receive, Refresh, Send
from quorumq.node.queues.containers.agenda import Agenda
from quorumq.node.queues.handlers import receiving, retries
from quorumq.node.queues.machine import decode_call, encode_call
from quorumq.node.queues.state.queue import Queue
from quorumq.node.queues.state.queue_state import QueueState

WAKES_PER_ENTRY_MAX = 500
REFRESHES_PER_ENTRY_MAX = 200
REFRESH_REST_MS = 40  # so that a purge or a redrive leaves most of the time to the clients
SURVEYED_PER_TURN_MAX = 2000
RATE_STEP_MS = 20  # a high rate wakes polls no more often than this, so that they get batches
# After all nodes were down, the time since the last entry does not count toward retention.
QUIET_MS_MAX = 600_000


class _Poll(Struct):
    proposal: Proposal
    command: Receive
    serial: int


class _Expected:
    """What an entry is expected to do to each queue, by name."""

    def __init__(self) -> None:
        self.arriving: defaultdict[str, int] = defaultdict(int)  # less what receives will take
        self.handed_out: defaultdict[str, int] = defaultdict(int)


def _refresh(queue_name: str) -> Proposal:
    return Proposal(0, 0, encode_call(Call(Refresh(queue_name))))


class QueueGate:
    def __init__(self, current_state: Callable[[], QueueState], room: Room) -> None:
        self._current_state, self._room = current_state, room
        self._serials = count()
        self.clear()

    def clear(self) -> None:
        self._polls: dict[int, _Poll] = {}
        self._by_ticket: dict[tuple[int, int], _Poll] = {}
        self._by_queue: dict[str, dict[int, _Poll]] = {}
        self._deadlines: Agenda[int, int] = Agenda()
        self._alarms: Agenda[str, int] = Agenda()
        self._releases: Agenda[str, int] = Agenda()  # when a rate next lets a waiting poll in
        self._touched: dict[str, None] = {}
        self._unapplied: _Expected | None = None  # of the last entry
        self._refused: list[Proposal] = []
        self._rest_until_ms = 0
        self._unsurveyed: Iterator[str] | None = None
        self._current_state().ignore_touches()

    def admit(
        self, proposals: list[Proposal], stamp: Stamp, is_ahead: bool = False
    ) -> list[Proposal]:
        state = self._current_state()
        if not is_ahead:
            self._unapplied = None
        if self._unsurveyed is None:  # not in `clear`: a new leader has entries to apply first
            self._unsurveyed = iter(list(state.queues))
        self._touched |= dict.fromkeys(islice(self._unsurveyed, SURVEYED_PER_TURN_MAX))
        self._touched |= state.take_touched()
        while (first := self._releases.first()) and first[0] <= stamp.now_ms:
            self._releases.discard(first[1])
            self._touched[first[1]] = None
        expected = _Expected()
        admitted = self._sort_out(state, proposals, stamp, expected) if proposals else []

        touched, self._touched = self._touched, {}
        room = len(admitted) + WAKES_PER_ENTRY_MAX
        for name in touched:
            queue = state.queues.get(name)
            self._set_alarm(name, queue, stamp)
            if name in self._by_queue:
                admitted += self._wake(name, queue, stamp, expected, room - len(admitted))
        admitted += self._due_refreshes(state, stamp)
        if admitted:
            self._unapplied = expected
        return admitted

    def next_release_ms(self) -> int | None:
        first = self._releases.first()
        return first[0] if first else None

    def give_up(self, now_ms: int) -> list[Proposal]:
        overdue, self._refused = self._refused, []
        while (first := self._deadlines.first()) and first[0] <= now_ms:
            overdue.append(self._unpark(self._polls[first[1]]))
        return overdue

    def withdraw(self, origin: int, ticket: int) -> bool:
        if poll := self._by_ticket.get((origin, ticket)):
            self._unpark(poll)
        return poll is not None

    def forget(self, origin: int) -> None:
        for poll in [poll for poll in self._polls.values() if poll.proposal.origin == origin]:
            self._unpark(poll)

    def _sort_out(
        self, state: QueueState, proposals: list[Proposal], stamp: Stamp, expected: _Expected
    ) -> list[Proposal]:
        """Return those that are neither refused nor made to wait."""
        admitted, refusal_of = [], self._room.check_at_the_gate()
        for proposal in proposals:
            if proposal.command != FENCE:
                call = decode_call(proposal.command)
                command = call.command
                if refusal_of(call):
                    self._refused.append(proposal)
                    continue
                if queue := state.queues.get(command.queue):
                    if isinstance(command, Send):
                        expected.arriving[queue.name] += self._receivable_in(queue, command)
                        self._touched[queue.name] = None
                    elif isinstance(command, Receive):
                        if self._must_wait(state, queue, call, command):
                            self._park(proposal, command, stamp, receiving.wait_ms(queue, command))
                            continue
                        expected.arriving[queue.name] -= command.count
                        expected.handed_out[queue.name] += command.count
                elif isinstance(command, Publish):
                    self._expect_copies(state, command, expected.arriving)
            admitted.append(proposal)
        return admitted

    @staticmethod
    def _must_wait(state: QueueState, queue: Queue, call: Call, command: Receive) -> bool:
        return (
            receiving.wait_ms(queue, command) > 0
            and not retries.earlier_answer(state, call)
            and not receiving.repeatable_attempt(state, queue, command)
        )

    @staticmethod
    def _receivable_in(queue: Queue, send: Send) -> int:
        if queue.fifo:  # a group that exists is either blocked or already counted
            has_group = queue.backlog.has_group
            return 0 if queue.delay_ms else sum(not has_group(new.group) for new in send.messages)
        return sum(
            not (queue.delay_ms if new.delay_s is None else new.delay_s) for new in send.messages
        )

    def _expect_copies(self, state: QueueState, publish: Publish, arriving: dict[str, int]) -> None:
        for new in publish.messages:
            for target in new.targets:
                queue = state.queues.get(target.queue)
                if queue and not (target.is_barred or queue.delay_ms):
                    waits_behind_its_group = queue.fifo and queue.backlog.has_group(new.group)
                    arriving[queue.name] += 0 if waits_behind_its_group else 1
                    self._touched[queue.name] = None

    def _park(self, proposal: Proposal, command: Receive, stamp: Stamp, wait_ms: int) -> None:
        poll = _Poll(proposal, command, next(self._serials))
        self._polls[poll.serial] = self._by_ticket[proposal.origin, proposal.ticket] = poll
        self._by_queue.setdefault(command.queue, {})[poll.serial] = poll
        self._deadlines.set(poll.serial, stamp.now_ms + wait_ms)
        self._touched[command.queue] = None

    def _unpark(self, poll: _Poll) -> Proposal:
        proposal, name = poll.proposal, poll.command.queue
        del self._polls[poll.serial], self._by_ticket[proposal.origin, proposal.ticket]
        del self._by_queue[name][poll.serial]
        if not self._by_queue[name]:
            del self._by_queue[name]
        self._deadlines.discard(poll.serial)
        return proposal

    def _wake(
        self, name: str, queue: Queue | None, stamp: Stamp, expected: _Expected, room: int
    ) -> list[Proposal]:
        """The longest waiting go first. If the queue is gone, all go, to be told so."""
        polls = self._by_queue[name].values()
        to_be_had = len(polls) * limits.BATCH_ENTRIES_MAX
        if queue:
            present = queue.backlog.guess_receivable(next(iter(polls)).command.count)
            if self._unapplied:
                present += self._unapplied.arriving[name]
            to_be_had = max(present, 0) + expected.arriving[name]
            if to_be_had > 0:
                to_be_had = min(to_be_had, self._allowance(queue, stamp, expected))
        woken: list[_Poll] = []
        for poll in polls:
            if to_be_had <= 0:
                break
            if len(woken) >= room:
                self._touched[name] = None
                break
            woken.append(poll)
            count = min(poll.command.count, to_be_had)
            expected.arriving[name] -= count
            expected.handed_out[name] += count
            to_be_had -= count
        return [self._unpark(poll) for poll in woken]

    def _allowance(self, queue: Queue, stamp: Stamp, expected: _Expected) -> int:
        """What is left for the waiting polls. If that is for time to change, it sets an alarm.

        Any other change comes with an entry, which touches the queue.
        """
        if rate := queue.rate:
            step = max(rate.messages_in(RATE_STEP_MS), 1)
            if rate.allowance(stamp.now_ms) < step:
                self._releases.set(queue.name, rate.allows_at_ms(step))
                return 0
        claimed = expected.handed_out[queue.name]
        if self._unapplied:
            claimed += self._unapplied.handed_out[queue.name]
        return queue.allowance(stamp.now_ms)[0] - claimed

    def _set_alarm(self, name: str, queue: Queue | None, stamp: Stamp) -> None:
        due_ms = queue.next_due_ms(stamp) if queue else None
        if queue and (task := queue.running_task):
            task_due_ms = -(-task.due_us // 1000)
            due_ms = task_due_ms if due_ms is None else min(due_ms, task_due_ms)
        if due_ms is None:
            self._alarms.discard(name)
        else:
            self._alarms.set(name, due_ms)

    def _due_refreshes(self, state: QueueState, stamp: Stamp) -> list[Proposal]:
        refreshes: list[Proposal] = []
        if stamp.now_ms < self._rest_until_ms:
            return refreshes
        if state.discarded or (self._alarms and stamp.now_ms - state.time.now_ms > QUIET_MS_MAX):
            refreshes.append(_refresh(""))
        while len(refreshes) < REFRESHES_PER_ENTRY_MAX and (first := self._alarms.first()):
            if first[0] > stamp.now_ms:
                break
            self._alarms.discard(first[1])  # applying the command touches the queue again
            refreshes.append(_refresh(first[1]))
        if refreshes:
            self._rest_until_ms = stamp.now_ms + REFRESH_REST_MS
        return refreshes
