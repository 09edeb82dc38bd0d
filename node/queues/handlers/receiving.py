"""Receiving, and repeating or taking back a receive."""

import msgspec
from msgspec import structs

from quorumq.node.queues import limits
from quorumq.node.queues.commands import Receipt, Receive, Unreceive
from quorumq.node.queues.handlers.sending import fifo_digest
from quorumq.node.queues.replies import Again, Done, Error, Leased, Received, Refused, Reply
from quorumq.node.queues.rows import Lease, Message, State
from quorumq.node.queues.state.queue import Queue
from quorumq.node.queues.state.queue_state import QueueState

_DEAD_LETTER_STEPS = 4  # a move costs about as much as four expiries
_FRESH = Lease.FRESH  # it is slow to look up the member of an enum


def receive(state: QueueState, queue: Queue, command: Receive) -> Reply:
    # A million delays can end together, and a receive need not wait until all have been ended.
    # It does wait for expiry, since an expired message must not be handed out.
    caught_up = state.catch_up(queue)
    if not caught_up and (state.version < 2 or queue.has_expired_messages(state.time)):
        return Again()
    now_ms = state.time.now_ms
    until_ms = now_ms + _visibility_ms(queue, command)

    if command.attempt_id and (messages := repeatable_attempt(state, queue, command)):
        for message in messages:
            message.lease = Lease.REPEATED
            hide_anew(queue, message, _within_limit(message, until_ms), now_ms)
        return Received(queue.id, messages)

    allowance, control = queue.allowance(now_ms)
    if control and not allowance and (caught_up or queue.row.pause):
        is_any_ready = not caught_up or queue.backlog.guess_receivable(1)
        return Received(queue.id, [], control if is_any_ready else "")
    count = min(command.count, allowance)
    if count <= 0 and caught_up and not queue.fifo and not wait_ms(queue, command):
        return Refused(Error.OVER_LIMIT, f"{limits.IN_FLIGHT_MAX} messages are already in flight.")
    messages, finished = _lease(state, queue, count, until_ms)
    if queue.rate:
        queue.rate.spend(len(messages), now_ms)
    if messages and queue.fifo and command.attempt_id:
        answer = msgspec.msgpack.encode(leased(messages))
        state.fifo_ids.put(_attempt_digest(queue, command), answer, queue.name)
    return Received(queue.id, messages) if messages or (finished and caught_up) else Again()


def renew(state: QueueState, queue: Queue, command: Receive, messages: list[Message]) -> None:
    """Start the timeout afresh for a retry, whose caller sees these messages only now."""
    now_ms = state.time.now_ms
    whole_ms = now_ms + _visibility_ms(queue, command)
    for message in messages:
        hide_anew(queue, message, max(message.visible_ms, _within_limit(message, whole_ms)), now_ms)
    state.touch(queue.name)


def hide_anew(queue: Queue, message: Message, until_ms: int, now_ms: int) -> None:
    """For a message that has been received before. Its back-off counts from now."""
    message.returns_ms = queue.back_off_end_ms(message, now_ms)
    queue.backlog.hide(message, until_ms)


def unreceive(state: QueueState, queue: Queue, command: Unreceive) -> Reply:
    for receipt in command.receipts:
        if (message := last_received_with(queue, receipt)) and message.lease is Lease.FRESH:
            uncount_receive(state, queue, message)
            queue.backlog.show(message, state.time.now_ms)
    return Done()


def last_received_with(queue: Queue, receipt: Receipt) -> Message | None:
    """The receipt's message, unless it is gone or has been received again."""
    message = queue.backlog.messages.get(receipt.number)
    given = receipt.receive_count, receipt.received_ms
    return message if message and (message.receive_count, message.received_ms) == given else None


def uncount_receive(state: QueueState, queue: Queue, message: Message) -> None:
    """Nobody has tried the message, so it has no back-off either."""
    if message.state is State.BACKING_OFF:
        queue.backlog.show(message, state.time.now_ms)
    message.receive_count -= 1
    if not message.receive_count:
        message.first_received_wall_ms = 0
    message.returns_ms = 0
    state.tracker.change(message)


def wait_ms(queue: Queue, command: Receive) -> int:
    return queue.wait_ms if command.wait_ms is None else command.wait_ms


def leased(messages: list[Message]) -> Leased:
    numbers, counts = [], []
    for message in messages:
        numbers.append(message.key)
        counts.append(message.receive_count)
    return Leased(messages[0].received_ms, numbers, counts)


def still_leased(queue: Queue, earlier: Leased, now_ms: int) -> list[Message]:
    """The messages of an earlier receive whose receipts are still current."""
    return [
        message
        for number, receive_count in zip(earlier.numbers, earlier.receive_counts, strict=True)
        if (message := queue.backlog.messages.get(number))
        and (message.receive_count, message.received_ms) == (receive_count, earlier.received_ms)
        and message.state is State.IN_FLIGHT
        and message.visible_ms > now_ms
    ]


def repeatable_attempt(state: QueueState, queue: Queue, command: Receive) -> list[Message]:
    """The messages of an earlier receive with this ReceiveRequestAttemptId, if none changed."""
    if not (queue.fifo and command.attempt_id):
        return []
    if not (stored := state.fifo_ids.get(_attempt_digest(queue, command))):
        return []
    earlier, now_ms = msgspec.msgpack.decode(stored, type=Leased), state.time.now_ms
    messages = still_leased(queue, earlier, now_ms)
    untouched = sum(message.lease is not Lease.CHANGED for message in messages)
    recent = now_ms < earlier.received_ms + limits.DEDUPLICATION_WINDOW_MS
    return messages if recent and untouched == len(earlier.numbers) else []


def _visibility_ms(queue: Queue, command: Receive) -> int:
    return queue.visibility_ms if command.visibility_s is None else command.visibility_s * 1000


def _within_limit(message: Message, until_ms: int) -> int:
    return min(until_ms, message.received_ms + limits.VISIBILITY_S_MAX * 1000)


def _attempt_digest(queue: Queue, command: Receive) -> bytes:
    return fifo_digest(queue, b"receive", command.attempt_id.encode())


def _lease(
    state: QueueState, queue: Queue, count: int, until_ms: int
) -> tuple[list[Message], bool]:
    """Hide up to `count` messages. Also say whether the budget for dead letters sufficed."""
    backlog, time = queue.backlog, state.time
    dead_letters = state.queues.get(queue.dead_letter_queue)
    if dead_letters is queue:
        dead_letters = None
    messages: list[Message] = []
    totals, steps = state.totals_of(queue), state.take_steps()
    while steps > 0 and len(messages) < count and (run := backlog.next_run(count - len(messages))):
        for message in run:
            if dead_letters and message.receive_count >= queue.receive_count_max:
                _dead_letter(state, queue, message, dead_letters)
                totals.dead_lettered += 1
                steps -= _DEAD_LETTER_STEPS
                continue
            if message.receive_count:
                totals.redelivered += 1
            else:
                message.first_received_wall_ms = time.wall_ms
            message.receive_count += 1
            message.received_ms, message.lease = time.now_ms, _FRESH
            if queue.backs_off or message.returns_ms:
                message.returns_ms = queue.back_off_end_ms(message, time.now_ms)
            backlog.hide(message, until_ms)
            messages.append(message)
    totals.received += len(messages)
    state.return_steps(steps)
    return messages, steps > 0


def _dead_letter(state: QueueState, source: Queue, message: Message, target: Queue) -> None:
    group, time = source.backlog.group_of(message), state.time
    source.backlog.remove(message)
    moved = structs.replace(
        message, key=state.tracker.new_key(), visible_ms=time.now_ms, source=source.name
    )
    if source.fifo:
        moved.born_ms, moved.sent_wall_ms = time.uptime_ms, time.wall_ms
    else:  # it keeps its age, whenever either queue was paused
        age_ms = source.counted_age_ms(message.born_ms, time)
        moved.born_ms = max(target.last_birth_ms(age_ms, time), 0)
    target.backlog.add_message(group, moved)
    state.touch(target.name)
    if state.version >= 2:
        state.totals_of(target).moved_in += 1
