"""Messages that have never been delivered, packed into pages in the order of their keys.

A page that was begun before machine version 3 has no sizes, and stays so until it is empty.
"""

import struct
from bisect import bisect_right
from collections.abc import Iterator

from quorumq.node.queues.rows import ESTIMATED_BYTES, Message, WaitingPage

FIELDS = struct.Struct("<5q")  # in either kind of page, a message begins with these
SIZED_FIELDS = struct.Struct("<5qI")
KEY, PAYLOAD, BORN_MS, SENT_WALL_MS, VISIBLE_MS, SIZE = range(6)  # indexes into unpacked fields
PAGE_BYTES = 256 * FIELDS.size


def layout_of(page: WaitingPage) -> struct.Struct:
    return SIZED_FIELDS if page.has_sizes else FIELDS


def count_in(page: WaitingPage) -> int:
    return len(page.data) // layout_of(page).size


def bytes_in(page: WaitingPage) -> int:
    """The sum of its messages' sizes."""
    if not page.has_sizes:
        return count_in(page) * ESTIMATED_BYTES
    return sum([fields[SIZE] or ESTIMATED_BYTES for fields in SIZED_FIELDS.iter_unpack(page.data)])


def message_at(page: WaitingPage, offset: int) -> Message:
    return as_messages(page, page.data[offset : offset + layout_of(page).size])[0]


def last_key_in(page: WaitingPage) -> int:
    key: int = FIELDS.unpack_from(page.data, -layout_of(page).size)[KEY]
    return key


def as_messages(page: WaitingPage, data: bytearray) -> list[Message]:
    """`data` is a part of the page."""
    messages, has_sizes = [], page.has_sizes
    for fields in layout_of(page).iter_unpack(data):
        key, payload, born_ms, wall_ms, visible_ms, size = fields if has_sizes else (*fields, 0)
        message = Message(key, page.lane, payload, key, born_ms, wall_ms, visible_ms)
        message.size = size
        messages.append(message)
    return messages


def after(pages: list[WaitingPage], key: int) -> Iterator[tuple[int, int, Message]]:
    """The messages with higher keys, each with the number of its page and its offset there."""
    start = bisect_right(pages, key, key=lambda page: FIELDS.unpack_from(page.data)[KEY])
    for number in range(max(start - 1, 0), len(pages)):
        data = pages[number].data
        offsets = range(0, len(data), layout_of(pages[number]).size)
        passed = bisect_right(offsets, key, key=lambda at: FIELDS.unpack_from(data, at)[KEY])
        for offset in offsets[passed:]:
            yield number, offset, message_at(pages[number], offset)
