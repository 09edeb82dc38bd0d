"""Messages as lines of JSON: what `receive --json` writes, and what `send --json` reads."""

from typing import Annotated, NamedTuple

import msgspec

from quorumq.client.errors import Refused
from quorumq.client.messages import (
    MESSAGE_BYTES_MAX,
    TRACE_HEADER,
    AttributeValue,
    Message,
    Typed,
    attributes_to_wire,
)

JSON_LINE_BYTES_MAX = 8 * MESSAGE_BYTES_MAX  # escaping can make a message six times as long
_FIELDS = (
    "id",
    "body",
    "attributes",
    "sent_at",
    "first_received_at",
    "receive_count",
    "group_id",
    "deduplication_id",
    "sequence_number",
    "trace_header",
)

_Body = Annotated[str, msgspec.Meta(min_length=1)]


class Outgoing(NamedTuple):
    """What of a message is sent again."""

    body: str
    attributes: dict[str, AttributeValue]
    group_id: str | None = None
    trace_header: str | None = None


class _Attribute(msgspec.Struct, rename="pascal"):
    data_type: str
    string_value: str = ""
    binary_value: bytes = b""


class _Received(msgspec.Struct):
    body: _Body
    attributes: dict[str, str | int | float] = {}
    message_attributes: dict[str, _Attribute] | None = None
    group_id: str | None = None
    trace_header: str | None = None


class _Peeked(msgspec.Struct, rename="pascal"):
    """The form of `peek --json` and `salvage`, which is SQS's own."""

    body: _Body
    body_is_cut: bool = False
    queue: str | None = None
    attributes: dict[str, str] = {}
    message_attributes: dict[str, _Attribute] = {}


def as_json_line(message: Message) -> str:
    fields = {name: getattr(message, name) for name in _FIELDS}
    fields["message_attributes"] = attributes_to_wire(message.typed_attributes)
    return msgspec.json.encode(fields).decode()


def parse_json_line(text: str, queue_name: str | None) -> Outgoing:
    try:
        fields = msgspec.json.decode(text, type=dict[str, object])
        if "body" in fields:
            return _from_received(msgspec.convert(fields, _Received))
        return _from_peeked(msgspec.convert(fields, _Peeked), queue_name)
    except (msgspec.DecodeError, RecursionError) as error:
        writers = "`receive --json`, `peek --json` and `salvage`"
        raise _bad_line(f"It is not a message as {writers} print them: {error}.") from None


def _from_received(line: _Received) -> Outgoing:
    exact = line.message_attributes
    attributes = line.attributes if exact is None else _typed(exact)
    return Outgoing(line.body, dict(attributes), line.group_id, line.trace_header)


def _from_peeked(line: _Peeked, queue_name: str | None) -> Outgoing:
    # A salvaged folder may hold many queues.
    if queue_name and line.queue not in (None, queue_name):
        raise _bad_line(
            f"It belongs to the queue {line.queue[:100]}. Use `salvage --queue {queue_name}`."
        )
    if line.body_is_cut:
        raise _bad_line("It has only the start of its body.")
    group_id, trace_header = map(line.attributes.get, ("MessageGroupId", TRACE_HEADER))
    return Outgoing(line.body, _typed(line.message_attributes), group_id, trace_header)


def _typed(attributes: dict[str, _Attribute]) -> dict[str, AttributeValue]:
    return {
        name: Typed(each.data_type, each.binary_value or each.string_value)
        for name, each in attributes.items()
    }


def _bad_line(reason: str) -> Refused:
    return Refused("InvalidParameterValue", reason)
