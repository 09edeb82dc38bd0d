"""Publishing: every copy of a message is stored in one step, so all are there or none is."""

import hashlib
import struct
from enum import Enum, auto

from quorumq.node.queues import limits, shares
from quorumq.node.queues.commands import NewMessage, NewPublication, Publish, Target, topic_label
from quorumq.node.queues.handlers import sending
from quorumq.node.queues.replies import Published, Reply
from quorumq.node.queues.state.queue import Queue
from quorumq.node.queues.state.queue_state import QueueState
from quorumq.node.queues.state.topics import Topic

_FIRST_PUBLISH = struct.Struct("<q16sq")  # its time, id and serial number


class Route(Enum):
    DIRECT = auto()
    DEAD_LETTER = auto()
    OVER_LIMIT = auto()  # the subscriber is full, and there is no dead-letter queue to take it


_DIRECT, _DEAD_LETTER, _OVER_LIMIT = Route  # it is slow to look up the member of an enum


def publish(state: QueueState, command: Publish) -> Reply:
    topic = state.topics.by_name[command.topic]
    state.tracker.change(topic.row)
    return Published([_publish_once(state, topic, new) for new in command.messages])


def _publish_once(state: QueueState, topic: Topic, new: NewPublication) -> tuple[bytes, int]:
    if not new.deduplication:
        return new.id, _fan_out(state, topic, new)
    by_group = topic.row.attributes.get("FifoThroughputScope") == "MessageGroup"
    named = b"%d publish %b %b" % (topic.row.key, new.group.encode() * by_group, new.deduplication)
    key, now_ms = hashlib.blake2s(named, digest_size=16).digest(), state.time.now_ms
    if first := state.fifo_ids.get(key):
        published_ms, first_id, serial = _FIRST_PUBLISH.unpack(first)
        if now_ms < published_ms + limits.DEDUPLICATION_WINDOW_MS:
            return first_id, serial
    serial = _fan_out(state, topic, new)
    state.fifo_ids.put(key, _FIRST_PUBLISH.pack(now_ms, new.id, serial), topic_label(topic.name))
    return new.id, serial


def _fan_out(state: QueueState, topic: Topic, new: NewPublication) -> int:
    """Return the message's serial number."""
    header, totals, stored = state.tracker.header, topic.row.totals, 0
    header.published += 1
    totals.published += 1
    key = shares.key_for(header.published)
    for_fifo = _for_fifo(new)
    # A FIFO topic's groups are for order, and so not for a standard queue.
    for_standard = NewMessage(b"", new.size, None, "" if new.deduplication else new.group)
    for number, target in enumerate(new.targets):
        queue, route = route_of(state, target, new)
        if queue is None:
            totals.undeliverable += 1
            state.note_undeliverable(topic.name, target.queue)
            continue
        if route is _DEAD_LETTER:
            totals.dead_lettered += 1
        else:
            totals.delivered += 1
        if route is _OVER_LIMIT:
            state.totals_of(queue).over_limit += 1
        copy = for_fifo if queue.fifo else for_standard
        stored += sending.store_copy(state, queue, copy, key + number)
    state.tracker.add_shared_payload(key, new.payload, stored)
    return header.published


def route_of(state: QueueState, target: Target, new: NewPublication) -> tuple[Queue | None, Route]:
    """Which queue gets the copy, if any. This changes nothing."""
    queue = None if target.is_barred else _if_it_takes(state, target.queue, new)
    if queue and not (queue.has_limits and sending.refusal_if_full(state, queue, [_for_fifo(new)])):
        return queue, _DIRECT
    dead_letters = _if_it_takes(state, target.dead_letter_queue, new)
    if queue and dead_letters in (None, queue):
        return queue, _OVER_LIMIT
    return dead_letters, _DEAD_LETTER


def _for_fifo(new: NewPublication) -> NewMessage:
    return NewMessage(b"", new.size, None, new.group, new.deduplication)


def _if_it_takes(state: QueueState, name: str, new: NewPublication) -> Queue | None:
    queue = state.queues.get(name)
    return queue if queue and new.size <= queue.message_bytes_max else None
