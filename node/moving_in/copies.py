"""Turns the messages that the source has given into entries of SendMessageBatch."""

import hashlib
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import msgspec

from quorumq.node.front.base import content
from quorumq.node.front.base.parameters import AttributeValue
from quorumq.node.front.errors import ApiError
from quorumq.node.front.sqs import messages

Wire = dict[str, Any]


class Copy(NamedTuple):
    message_id: str  # at the source
    entry: Wire
    size: int


def copies_of(
    messages: Iterable[Wire], is_fifo: bool, size_max: int
) -> tuple[list[Copy], dict[str, str]]:
    """Also, by id, why a message cannot come. It is found here, so that its group waits for it."""
    copies, refusals, blocked_groups = [], {}, set()
    for message in messages:
        message_id, entry = message["MessageId"], _entry_for(message, is_fifo)
        if entry.get("MessageGroupId") in blocked_groups:
            continue
        try:
            size = _checked_size(entry)
        except ApiError as error:
            refusals[message_id] = error.message
        else:
            if size <= size_max:
                copies.append(Copy(message_id, entry, size))
                continue
            refusals[message_id] = f"It has {size:,} bytes, and the queue takes {size_max:,}."
        if is_fifo:
            blocked_groups.add(entry["MessageGroupId"])
    return copies, refusals


def in_batches(copies: Iterable[Copy], count_max: int, bytes_max: int) -> Iterator[list[Copy]]:
    batch: list[Copy] = []
    for copy in copies:
        is_full = (
            len(batch) >= count_max or sum(each.size for each in batch) + copy.size > bytes_max
        )
        if batch and is_full:
            yield batch
            batch = []
        batch.append(copy)
    if batch:
        yield batch


def _entry_for(message: Wire, is_to_fifo: bool) -> Wire:
    system = message.get("Attributes", {})
    entry = {"MessageBody": message["Body"]}
    entry["MessageAttributes"] = {
        name: {field: value for field, value in attribute.items() if value}
        for name, attribute in message.get("MessageAttributes", {}).items()
    }
    if trace := system.get(content.TRACE_HEADER):
        header = {"DataType": "String", "StringValue": trace}
        entry["MessageSystemAttributes"] = {content.TRACE_HEADER: header}
    if is_to_fifo:
        entry["MessageGroupId"] = system.get("MessageGroupId", "default")
        digest = hashlib.sha256(message["MessageId"].encode()).hexdigest()
        return entry | {"MessageDeduplicationId": f"migrated-{digest}"}
    group = {"MessageGroupId": system["MessageGroupId"]} if system.get("MessageGroupId") else {}
    return entry | group | {"DelaySeconds": 0}  # it has served its delay at the source


def _checked_size(entry: Wire) -> int:
    given = msgspec.convert(entry["MessageAttributes"], dict[str, AttributeValue])
    body = messages.body_bytes(entry["MessageBody"])
    return len(body) + content.attributes_size(messages.checked_attributes(given))
