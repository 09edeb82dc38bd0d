"""Sending, with FIFO deduplication and the queue's own limits."""

import hashlib
import struct

from quorumq.client import controls
from quorumq.node.queues import limits
from quorumq.node.queues.commands import NewMessage, Send
from quorumq.node.queues.replies import (
    Error,
    Refused,
    Reply,
    Results,
    bad_parameter,
    out_of_range,
    too_long,
)
from quorumq.node.queues.rows import UNBORN, Message, State
from quorumq.node.queues.state.queue import Queue
from quorumq.node.queues.state.queue_state import QueueState

_FIRST_SEND = struct.Struct("<qq")  # its time, and the message's number
_DUPLICATE = bad_parameter(
    "Nothing was sent, as the queue has had a message with this deduplication id in the last five "
    "minutes."
)


def send(state: QueueState, queue: Queue, command: Send) -> Reply:
    for new in command.messages:
        if new.by_content and not queue.deduplicates_by_content:
            return bad_parameter(
                "The queue should either have ContentBasedDeduplication enabled or "
                "MessageDeduplicationId provided explicitly",
            )
    if queue.has_limits and (refusal := refusal_if_full(state, queue, command.messages)):
        return refusal
    size_before = queue.backlog.size
    store = _store_once if queue.fifo else _store
    results: list[int | Refused] = []
    for new in command.messages:
        results.append(_fault_in(queue, new) or store(state, queue, new))
    state.totals_of(queue).sent += queue.backlog.size - size_before
    return Results(results)


def refusal_if_full(state: QueueState, queue: Queue, messages: list[NewMessage]) -> Refused | None:
    """A batch is refused whole, since no SDK retries single entries. This changes nothing."""
    if not queue.limit_passed_by(len(messages), sum(new.size for new in messages)):
        return None
    added = _would_be_stored(state, queue, messages)
    count, size = len(added), sum(new.size for new in added)
    if not (count and (name := queue.limit_passed_by(count, size))):
        return None
    limit = int(queue.row.attributes[name])
    if name == controls.MESSAGES_MAX:
        held, more = queue.backlog.size, count
    else:
        held, more = queue.backlog.bytes, size
    if more <= limit:
        remedy = "Try again once some are consumed."
    else:
        remedy = "Send less at once." if count > 1 else "This message alone is above the limit."
    return Refused(
        Error.THROTTLED,
        f"The queue {queue.name} would pass its limit {name}={limit}: it has {held}, and this adds "
        f"{more}. Nothing was sent. {remedy}",
    )


def send_unless_duplicate(state: QueueState, queue: Queue, command: Send) -> Reply:
    size_before = queue.backlog.size
    reply = send(state, queue, command)
    is_taken = isinstance(reply, Results) and isinstance(reply.items[0], int)
    return _DUPLICATE if is_taken and queue.backlog.size == size_before else reply


def store_copy(state: QueueState, queue: Queue, new: NewMessage, payload: int) -> bool:
    """For a topic, whose payload is stored apart. It is false if the queue had it already."""
    size_before = queue.backlog.size
    store = _store_once if queue.fifo else _store
    store(state, queue, new, payload)
    is_stored = queue.backlog.size > size_before
    totals = state.totals_of(queue)
    if is_stored:
        totals.sent += 1
    state.touch(queue.name)
    return is_stored


def fifo_digest(queue: Queue, *parts: bytes) -> bytes:
    """What `state.fifo_ids` knows an id by. It names the backlog, so a purge forgets all."""
    named = b"%d %b" % (queue.backlog.id, b" ".join(parts))
    return hashlib.blake2s(named, digest_size=16).digest()


def _fault_in(queue: Queue, new: NewMessage) -> Refused | None:
    if new.size > queue.message_bytes_max:
        return too_long(queue.message_bytes_max)
    if new.delay_s and new.delay_s > (delay_s_max := queue.long_delay_s_max or limits.DELAY_S_MAX):
        return out_of_range("DelaySeconds", new.delay_s, 0, delay_s_max)
    return None


def _would_be_stored(
    state: QueueState, queue: Queue, messages: list[NewMessage]
) -> list[NewMessage]:
    valid = [new for new in messages if not _fault_in(queue, new)]
    if not queue.fifo:
        return valid
    firsts: dict[bytes, NewMessage] = {}
    for new in valid:
        firsts.setdefault(_send_digest(state, queue, new), new)
    return [new for digest, new in firsts.items() if not _number_sent_as(state, digest)]


def _send_digest(state: QueueState, queue: Queue, new: NewMessage) -> bytes:
    scope = new.group.encode() if queue.deduplicates_by_group(state.time.now_ms) else b""
    return fifo_digest(queue, b"send", scope, new.deduplication)


def _number_sent_as(state: QueueState, digest: bytes) -> int | None:
    if first := state.fifo_ids.get(digest):
        sent_ms, number = _FIRST_SEND.unpack(first)
        if state.time.now_ms < sent_ms + limits.DEDUPLICATION_WINDOW_MS:
            return int(number)
    return None


def _store_once(state: QueueState, queue: Queue, new: NewMessage, payload: int = 0) -> int:
    digest = _send_digest(state, queue, new)
    if earlier := _number_sent_as(state, digest):
        return earlier
    number = _store(state, queue, new, payload)
    state.fifo_ids.put(digest, _FIRST_SEND.pack(state.time.now_ms, number), queue.name)
    return number


def _store(state: QueueState, queue: Queue, new: NewMessage, payload: int = 0) -> int:
    key, time = state.tracker.new_key(), state.time
    if not payload:
        state.tracker.add_payload(payload := key, new.payload)
    size = new.size if state.version >= 3 else 0
    delay_ms = queue.delay_ms if new.delay_s is None else new.delay_s * 1000
    if delay_ms:
        visible_ms = time.now_ms + (0 if queue.fifo else delay_ms)
        born_ms = UNBORN if queue.long_delay_s_max else time.uptime_ms
        message = Message(
            key,
            lane=0,
            payload=payload,
            identity=key,
            born_ms=born_ms,
            sent_wall_ms=time.wall_ms,
            visible_ms=visible_ms,
            state=State.DELAYED,
            size=size,
        )
        queue.backlog.add_message(new.group, message)
    else:
        queue.backlog.add_waiting(new.group, key, payload, size, time)
    return key
