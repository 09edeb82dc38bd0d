"""Messages as callers see them, and their form on the wire."""

import base64
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any, NamedTuple, Self

from quorumq.client.errors import Refused

MESSAGE_BYTES_MAX = 1_048_576  # a whole batch has the same limit
BATCH_ENTRIES_MAX = 10
VISIBILITY_S_MAX = 43_200
TRACE_HEADER = "AWSTraceHeader"

COUNT_NAMES = [f"ApproximateNumberOfMessages{kind}" for kind in ("", "NotVisible", "Delayed")]

_FORBIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_FORBIDDEN_ASCII = bytes(set(range(32)) - set(b"\t\n\r"))


class Typed(NamedTuple):
    """An attribute's value with its SQS data type spelled out, such as `Binary.png`."""

    data_type: str
    value: str | bytes


AttributeValue = str | bytes | int | float | Decimal | Typed


class Sent(NamedTuple):
    id: str
    sequence_number: str | None = None


class Counts(NamedTuple):
    visible: int
    in_flight: int
    delayed: int

    @classmethod
    def of(cls, attributes: Mapping[str, str]) -> Self:
        return cls(*(int(attributes.get(name, 0)) for name in COUNT_NAMES))


@dataclass(slots=True)
class Message:
    body: str
    id: str = ""
    receipt_handle: str = field(default="", repr=False)
    attributes: dict[str, str | bytes | Decimal] = field(default_factory=dict)
    system_attributes: dict[str, str] = field(default_factory=dict, repr=False)
    # The same attributes as they were sent: with their types' labels, and numbers as their text.
    typed_attributes: dict[str, Typed] = field(default_factory=dict, repr=False)
    queue: str = ""  # the name of the one that it was received from

    @classmethod
    def from_wire(cls, wire: dict[str, Any], queue: str = "") -> Self:
        system = wire.get("Attributes", {})
        message = cls(
            body=wire["Body"],
            id=wire["MessageId"],
            receipt_handle=wire["ReceiptHandle"],
            attributes={},
            system_attributes=system,
            typed_attributes={},
            queue=queue,
        )
        for name, value in (wire.get("MessageAttributes") or {}).items():
            typed = message.typed_attributes[name] = _from_wire(value)
            is_number = typed.data_type.startswith("Number")
            message.attributes[name] = Decimal(value["StringValue"]) if is_number else typed.value
        return message

    @property
    def sent_at(self) -> datetime:
        return self._time("SentTimestamp")

    @property
    def first_received_at(self) -> datetime:
        return self._time("ApproximateFirstReceiveTimestamp")

    @property
    def receive_count(self) -> int:
        return int(self.system_attributes.get("ApproximateReceiveCount", 1))

    @property
    def group_id(self) -> str | None:
        return self.system_attributes.get("MessageGroupId")

    @property
    def deduplication_id(self) -> str | None:
        return self.system_attributes.get("MessageDeduplicationId")

    @property
    def sequence_number(self) -> str | None:
        return self.system_attributes.get("SequenceNumber")

    @property
    def trace_header(self) -> str | None:
        return self.system_attributes.get(TRACE_HEADER)

    def _time(self, name: str) -> datetime:
        return datetime.fromtimestamp(int(self.system_attributes[name]) / 1000, UTC)


Handler = Callable[[Message], object]


def content_entry(
    body: str, attributes: Mapping[str, AttributeValue] | None
) -> tuple[dict[str, Any], int]:
    """The start of a send entry, and its size as SQS counts it. Refuses what SQS would."""
    size = _checked_body_size(body)
    entry: dict[str, Any] = {"MessageBody": body}
    if attributes:
        wire = entry["MessageAttributes"] = {}
        for name, value in attributes.items():
            wire[name], value_size = _to_wire(name, value)
            size += len(name.encode()) + len(wire[name]["DataType"].encode()) + value_size
    if size > MESSAGE_BYTES_MAX:
        reason = f"The message has {size} bytes, and SQS takes at most {MESSAGE_BYTES_MAX}."
        raise Refused("InvalidParameterValue", reason)
    return entry, size


def attributes_to_wire(attributes: Mapping[str, AttributeValue]) -> dict[str, dict[str, str]]:
    return {name: _to_wire(name, value)[0] for name, value in attributes.items()}


def _checked_body_size(body: str) -> int:
    if not isinstance(body, str):
        raise TypeError(f"A message body is a str, not {type(body).__name__}. Encode it as text.")
    if not body:
        raise Refused("MissingParameter", "The message body is empty.")
    if body.isascii() and len(body.encode().translate(None, _FORBIDDEN_ASCII)) == len(body):
        return len(body)  # several times faster than the search below
    if found := _FORBIDDEN.search(body):
        reason = f"SQS does not allow U+{ord(found[0]):04X}, which is character {found.end()}."
        raise Refused("InvalidMessageContents", reason)
    return len(body.encode())


def _to_wire(name: str, value: AttributeValue) -> tuple[dict[str, str], int]:
    if isinstance(value, Typed):
        wire, size = _to_wire(name, value.value)
        return wire | {"DataType": value.data_type}, size
    if isinstance(value, bytes):
        return {"DataType": "Binary", "BinaryValue": base64.b64encode(value).decode()}, len(value)
    if isinstance(value, str):
        return {"DataType": "String", "StringValue": value}, len(value.encode())
    if isinstance(value, int | float | Decimal) and not isinstance(value, bool):
        return {"DataType": "Number", "StringValue": str(value)}, len(str(value))
    raise TypeError(f"Attribute {name!r} is a {type(value).__name__}, not text, bytes or a number.")


def _from_wire(value: dict[str, str]) -> Typed:
    if (data_type := value["DataType"]).startswith("Binary"):
        return Typed(data_type, base64.b64decode(value["BinaryValue"]))
    return Typed(data_type, value["StringValue"])
