"""Messages that have never been delivered, packed into pages in the order of their keys."""

import struct
from bisect import bisect_right
from collections.abc import Iterator

from quorumq.node.queues.rows import Message, Page

FIELDS = struct.Struct("<5q")  # key, payload, born_ms, sent_wall_ms, visible_ms
PAGE_BYTES = 256 * FIELDS.size

Place = tuple[int, int]  # which page, and the offset in it


def read(pages: list[Page], place: Place) -> tuple[int, ...]:
    return FIELDS.unpack_from(pages[place[0]].data, place[1])


def as_message(lane: int, fields: tuple[int, ...]) -> Message:
    key, payload, born_ms, sent_wall_ms, visible_ms = fields
    return Message(key, lane, payload, key, born_ms, sent_wall_ms, visible_ms)


def places_after(pages: list[Page], key: int) -> Iterator[Place]:
    start = bisect_right(pages, key, key=lambda page: FIELDS.unpack_from(page.data)[0])
    for number in range(max(start - 1, 0), len(pages)):
        data = pages[number].data
        offsets = range(0, len(data), FIELDS.size)
        passed = bisect_right(offsets, key, key=lambda at: FIELDS.unpack_from(data, at)[0])
        for offset in offsets[passed:]:
            yield number, offset
