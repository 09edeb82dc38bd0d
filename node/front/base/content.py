"""The rules for what a message holds, as far as SQS and SNS share them."""

import hashlib
import re
from decimal import Decimal

from quorumq.node.front.errors import invalid
from quorumq.node.sealing.keyring import Attributes

TRACE_HEADER = "AWSTraceHeader"
TRACE_BYTES_MAX = 8192

_NOT_CONTROLS = b"\t\n\r" + bytes(range(0x20, 0x100))
_FORBIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_NUMBER = re.compile(r"[+-]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][+-]?[0-9]{1,6})?")
FIFO_ID = re.compile("[!-~]{1,128}")


def allowed_bytes(text: str) -> bytes | None:
    """The text in UTF-8, or None if XML could not carry it. Ten times faster than a regex."""
    try:
        encoded = text.encode()
    except UnicodeEncodeError:
        return None
    forbidden = encoded.translate(None, _NOT_CONTROLS) or "\ufffe" in text or "\uffff" in text
    return None if forbidden else encoded


def md5(data: bytes) -> str:
    return hashlib.md5(data, usedforsecurity=False).hexdigest()


def attributes_size(attributes: Attributes) -> int:
    size = 0
    for name, (data_type, value) in attributes.items():
        size += len((name + data_type).encode()) + len(value)
    return size


def trace_in(headers: dict[str, str]) -> str:
    if not (trace := headers.get("x-amzn-trace-id", "")).isprintable():
        raise invalid("X-Amzn-Trace-Id", trace, "It must be printable text")
    return trace


def why_not_allowed(body: str) -> str:
    """For a body of which `allowed_bytes` has given None."""
    character = ord(next(_FORBIDDEN.finditer(body))[0])
    return (
        f"Invalid binary character '#x{character:X}' was found in the message body, the set of "
        "allowed characters is #x9 | #xA | #xD | #x20 to #xD7FF | #xE000 to #xFFFD | #x10000 to "
        "#x10FFFF"
    )


def is_number(text: str) -> bool:
    if len(text) <= 38 and text.isascii() and text.isdigit():
        return True
    if len(text) > 1000 or not _NUMBER.fullmatch(text):
        return False
    number = Decimal(text).copy_abs()
    digits = "".join(map(str, number.as_tuple().digits)).strip("0")
    return not digits or (len(digits) <= 38 and Decimal("1e-128") <= number <= Decimal("1e126"))
