"""Messages that have never been delivered, packed into pages in the order of their keys."""

import struct
from bisect import bisect_right
from collections.abc import Iterator

from quorumq.node.queues.rows import Message, WaitingPage

FIELDS = struct.Struct("<5q")
KEY, PAYLOAD, BORN_MS, SENT_WALL_MS, VISIBLE_MS = range(5)  # indexes into the unpacked fields
PAGE_BYTES = 256 * FIELDS.size


def as_message(lane: int, fields: tuple[int, ...]) -> Message:
    key, payload, born_ms, sent_wall_ms, visible_ms = fields
    return Message(key, lane, payload, key, born_ms, sent_wall_ms, visible_ms)


def after(pages: list[WaitingPage], key: int) -> Iterator[tuple[int, int, Message]]:
    """The messages with higher keys, each with the number of its page and its offset there."""
    start = bisect_right(pages, key, key=lambda page: FIELDS.unpack_from(page.data)[KEY])
    for number in range(max(start - 1, 0), len(pages)):
        lane, data = pages[number].lane, pages[number].data
        offsets = range(0, len(data), FIELDS.size)
        passed = bisect_right(offsets, key, key=lambda at: FIELDS.unpack_from(data, at)[KEY])
        for offset in offsets[passed:]:
            yield number, offset, as_message(lane, FIELDS.unpack_from(data, offset))
