"""Reads the lines that `quorumq salvage` and `quorumq peek --json` print."""

from typing import Annotated

import msgspec

from quorumq.client.errors import Refused
from quorumq.client.messages import MESSAGE_BYTES_MAX, Typed

LINE_BYTES_MAX = 8 * MESSAGE_BYTES_MAX  # escaping can make a message six times as long


class _Attribute(msgspec.Struct, rename="pascal"):
    data_type: str
    string_value: str = ""
    binary_value: bytes = b""


class JsonLine(msgspec.Struct, rename="pascal"):
    body: Annotated[str, msgspec.Meta(min_length=1)]
    queue: str | None = None
    attributes: dict[str, str] = {}
    message_attributes: dict[str, _Attribute] = {}

    @property
    def group(self) -> str | None:
        return self.attributes.get("MessageGroupId")

    @property
    def typed_attributes(self) -> dict[str, Typed]:
        return {
            name: Typed(each.data_type, each.binary_value or each.string_value)
            for name, each in self.message_attributes.items()
        }


def read_line(text: str, queue_name: str) -> JsonLine:
    try:
        line = msgspec.json.decode(text, type=JsonLine)
    except (msgspec.DecodeError, RecursionError) as error:
        reason = f"It is not a message as `salvage` and `peek --json` print them: {error}."
        raise Refused("InvalidParameterValue", reason) from None
    if line.queue not in (None, queue_name):  # or a whole folder's queues would end up in one
        reason = f"It belongs to the queue {line.queue[:100]}. Use `salvage --queue {queue_name}`."
        raise Refused("InvalidParameterValue", reason)
    return line
