"""SQS's rules for a message's attributes, and their digests."""

import re
from functools import lru_cache

from quorumq.node.front.base.content import (
    FIFO_ID,
    TRACE_BYTES_MAX,
    TRACE_HEADER,
    allowed_bytes,
    is_number,
    md5,
    why_not_allowed,
)
from quorumq.node.front.base.parameters import AttributeValue
from quorumq.node.front.errors import ApiError, Kind, invalid, shown
from quorumq.node.queues import limits
from quorumq.node.sealing.keyring import Attributes

_NAME_PART = "[A-Za-z0-9_\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u024f-]+"
_ATTRIBUTE_NAME = re.compile(rf"(?!(?i:aws|amazon)\.){_NAME_PART}(\.{_NAME_PART})*")
_DATA_TYPE = re.compile(r"(String|Number|Binary)(\..+)?", re.DOTALL)


def body_bytes(body: str) -> bytes:
    if (encoded := allowed_bytes(body)) is None:
        raise ApiError(Kind.MESSAGE_CONTENTS, why_not_allowed(body))
    return encoded


def attributes_md5(attributes: Attributes) -> str:
    parts: list[bytes] = []
    for name, (data_type, value) in sorted(attributes.items()):
        parts += _digest_prefix(name, data_type), len(value).to_bytes(4), value
    return md5(b"".join(parts))


@lru_cache(maxsize=1024)  # applications use few names, again and again
def _digest_prefix(name: str, data_type: str) -> bytes:
    sized = [len(text).to_bytes(4) + text for text in (name.encode(), data_type.encode())]
    return b"".join(sized) + (b"\2" if data_type.startswith("Binary") else b"\1")


def check_fifo_id(parameter: str, value: str | None) -> None:
    if value is not None and not FIFO_ID.fullmatch(value):
        rule = f"{parameter} can only include alphanumeric and punctuation characters. 1 to 128 in"
        raise invalid(parameter, value, rule + " length")


def checked_attributes(given: dict[str, AttributeValue]) -> Attributes:
    if len(given) > limits.MESSAGE_ATTRIBUTES_MAX:
        raise ApiError(
            Kind.PARAMETER_VALUE,
            f"Number of message attributes [{len(given)}] exceeds the allowed maximum "
            f"[{limits.MESSAGE_ATTRIBUTES_MAX}].",
        )
    return {name: _checked_value(name, value) for name, value in given.items()}


def checked_system_attributes(given: dict[str, AttributeValue]) -> Attributes:
    for name, value in given.items():
        if name != TRACE_HEADER or value.data_type != "String":
            reason = f"Only {TRACE_HEADER}, of type String, can be sent"
            raise invalid("MessageSystemAttributes", name, reason)
        if len(value.string_value or "") > TRACE_BYTES_MAX:
            raise _bad_attribute(name, f"must be at most {TRACE_BYTES_MAX} characters long")
    return {name: _checked_value(name, value) for name, value in given.items()}


def select_attributes(attributes: Attributes, patterns: list[str]) -> Attributes:
    if not {"All", "*"}.isdisjoint(patterns):
        return attributes
    prefixes = tuple(pattern[:-2] for pattern in patterns if pattern.endswith(".*"))
    return {
        name: value
        for name, value in attributes.items()
        if name in patterns or name.startswith(prefixes)
    }


def as_wire(attributes: Attributes) -> dict[str, dict[str, str | bytes]]:
    return {
        name: {"BinaryValue": value, "DataType": data_type}
        if data_type.startswith("Binary")
        else {"StringValue": value.decode(), "DataType": data_type}
        for name, (data_type, value) in attributes.items()
    }


@lru_cache(maxsize=1024)
def _base_type(name: str, data_type: str) -> str:
    """Check an attribute's name and type, and return the type without its label."""
    if len(name) > 256 or not _ATTRIBUTE_NAME.fullmatch(name):
        raise _bad_attribute(
            name,
            "must be named with 1 to 256 letters, digits, hyphens, underscores and single "
            "inner periods, and not start with 'AWS.' or 'Amazon.'",
        )
    match = _DATA_TYPE.fullmatch(data_type)
    if not match or len(data_type) > 256 or allowed_bytes(data_type) is None:
        raise _bad_attribute(
            name,
            f"has the type '{shown(data_type)}', but must have String, Number or Binary, with an "
            "optional .label, in at most 256 characters",
        )
    return match[1]


def _checked_value(name: str, given: AttributeValue) -> tuple[str, bytes]:
    base_type = _base_type(name, data_type := given.data_type or "")
    if given.string_list_values or given.binary_list_values:
        raise _bad_attribute(name, "has a list of values, which SQS does not support")
    binary = base_type == "Binary"
    if not (given.binary_value if binary else given.string_value):
        raise _bad_attribute(name, f"must contain a non-empty value of type '{base_type}'")
    if given.binary_value and given.string_value:
        raise _bad_attribute(name, "must not have both a StringValue and a BinaryValue")
    value = given.binary_value or allowed_bytes(given.string_value or "")
    if value is None:
        raise _bad_attribute(name, "contains a character that is not allowed in a message")
    if base_type == "Number" and not is_number(given.string_value or ""):
        raise _bad_attribute(name, "must be a number of at most 38 digits, from 1e-128 to 1e126")
    return data_type, value


def _bad_attribute(name: str, problem: str) -> ApiError:
    """Never quotes the value, which is part of the message."""
    return ApiError(Kind.PARAMETER_VALUE, f"Message attribute '{shown(name)}' {problem}.")
