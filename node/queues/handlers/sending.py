"""Sending, with FIFO deduplication."""

import hashlib
import struct

from quorumq.node.queues import limits
from quorumq.node.queues.commands import NewMessage, Send
from quorumq.node.queues.replies import (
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
    size_before = queue.backlog.size
    store = _store_once if queue.fifo else _store
    limit = queue.message_bytes_max
    results: list[int | Refused] = []
    for new in command.messages:
        if new.size > limit:
            results.append(too_long(limit))
        elif new.delay_s and new.delay_s > (
            delay_s_max := queue.long_delay_s_max or limits.DELAY_S_MAX
        ):
            results.append(out_of_range("DelaySeconds", new.delay_s, 0, delay_s_max))
        else:
            results.append(store(state, queue, new))
    state.totals_of(queue).sent += queue.backlog.size - size_before
    return Results(results)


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


def _store_once(state: QueueState, queue: Queue, new: NewMessage, payload: int = 0) -> int:
    now_ms = state.time.now_ms
    scope = new.group.encode() if queue.deduplicates_by_group(now_ms) else b""
    digest = fifo_digest(queue, b"send", scope, new.deduplication)
    if first := state.fifo_ids.get(digest):
        sent_ms, number = _FIRST_SEND.unpack(first)
        if now_ms < sent_ms + limits.DEDUPLICATION_WINDOW_MS:
            return int(number)
    number = _store(state, queue, new, payload)
    state.fifo_ids.put(digest, _FIRST_SEND.pack(now_ms, number))
    return number


def _store(state: QueueState, queue: Queue, new: NewMessage, payload: int = 0) -> int:
    key, time = state.tracker.new_key(), state.time
    if not payload:
        state.tracker.add_payload(payload := key, new.payload)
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
        )
        queue.backlog.add_message(new.group, message)
    else:
        queue.backlog.add_waiting(new.group, key, payload, time)
    return key
