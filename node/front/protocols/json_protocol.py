"""AWS JSON 1.0, which SDKs have spoken since late 2023."""

import json
from typing import Any, TypeVar

import msgspec

from quorumq.node.front.errors import ApiError, Kind, shown

CONTENT_TYPE = "application/x-amz-json-1.0"
_TARGET_PREFIX = "AmazonSQS."
# Long strings are cheap, but building a great many values or long numbers would hold up the loop.
STRUCTURE_BYTES_MAX = 32_768  # outside strings, and not counting white space

T = TypeVar("T")


class JsonCodec:
    def __init__(self, target: str, body: bytes) -> None:
        self.action = target.removeprefix(_TARGET_PREFIX) if "." in target else f"({target})"
        self._body = body

    def parameters(self, kind: type[T]) -> T:
        body = self._body
        if len(body) > STRUCTURE_BYTES_MAX and _has_too_much_structure(body):
            raise ApiError(
                Kind.MALFORMED, "The request has more JSON values than any action takes."
            )
        try:
            return msgspec.json.decode(body, type=kind)
        except (ValueError, RecursionError, msgspec.MsgspecError):
            pass  # it refuses a whole batch for one lone surrogate, so the slower parser decides
        try:
            return msgspec.convert(json.loads(body.decode() or "{}"), kind)
        except RecursionError:
            raise ApiError(Kind.MALFORMED, "The request's JSON is nested too deeply.") from None
        except (ValueError, msgspec.MsgspecError) as error:
            raise ApiError(Kind.MALFORMED, f"Cannot read the request: {shown(error)}") from None

    def success(self, result: dict[str, Any] | None, request_id: str) -> tuple[bytes, str]:
        return msgspec.json.encode(result or {}), CONTENT_TYPE

    @staticmethod
    def failure(error: ApiError, request_id: str) -> tuple[bytes, str]:
        document = {"__type": error.kind.json_type, "message": error.message}
        return msgspec.json.encode(document), CONTENT_TYPE


def _has_too_much_structure(body: bytes) -> bool:
    # Without its escaped backslashes and quotes, every second part of it is a string.
    parts = body.replace(b"\\\\", b"").replace(b'\\"', b"").split(b'"', STRUCTURE_BYTES_MAX)
    outside = b"".join(parts[::2]).translate(None, b" \t\r\n")
    return len(parts) - 1 + len(outside) > STRUCTURE_BYTES_MAX
