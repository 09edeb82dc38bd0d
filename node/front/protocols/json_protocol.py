"""AWS JSON 1.0, which SDKs have spoken since late 2023."""

import json
from typing import Any, TypeVar

import msgspec

from quorumq.node.front.errors import ApiError, Kind, printable, shown
from quorumq.node.front.http.messages import Body

# Long strings are cheap, but building a great many values or long numbers would hold up the loop.
STRUCTURE_BYTES_MAX = 32_768  # outside strings, and not counting white space

T = TypeVar("T")


class JsonCodec:
    content_type = "application/x-amz-json-1.0"
    tells_causes = False  # only the console gets more than AWS would say

    def __init__(self, target: str, prefix: str, body: Body) -> None:
        self.action = target.removeprefix(prefix) if "." in target else f"({target})"
        self._body = body

    def parameters(self, kind: type[T]) -> T:
        body = self._body
        if len(body) > STRUCTURE_BYTES_MAX and _has_too_much_structure(body):
            raise ApiError(
                Kind.MALFORMED, "The request has more JSON values than any action takes."
            )
        try:
            # Given bytes, msgspec would skip an unknown member without checking its UTF-8.
            return msgspec.json.decode(body if body.isascii() else body.decode(), type=kind)
        except (ValueError, RecursionError, msgspec.MsgspecError):
            pass  # it refuses a whole batch for one lone surrogate, so the slower parser decides
        try:
            return msgspec.convert(json.loads(body.decode() or "{}"), kind)
        except RecursionError:
            raise ApiError(Kind.MALFORMED, "The request's JSON is nested too deeply.") from None
        except (ValueError, msgspec.MsgspecError) as error:
            raise ApiError(Kind.MALFORMED, f"Cannot read the request: {shown(error)}") from None

    def success(self, result: dict[str, Any] | None, request_id: str) -> bytes:
        return msgspec.json.encode(result or {})

    def failure(self, error: ApiError, request_id: str) -> bytes:
        members: dict[str, object] = {"__type": error.kind.json_type, "message": error.message}
        if self.tells_causes and error.cause:
            parts = error.cause._asdict().items()
            members["cause"] = {name: printable(text) for name, text in parts}
        elif error.cause and (reason := printable(error.cause.reason)) not in error.message:
            # Some of SNS's words give no reason. Only our own client speaks JSON to it.
            members["message"] = f"{error.message}: {reason}"
        return msgspec.json.encode(members)


def _has_too_much_structure(body: Body) -> bool:
    # Without its escaped backslashes and quotes, every second part of it is a string.
    if b"\\" in body:
        body = body.replace(b"\\\\", b"").replace(b'\\"', b"")
    parts = body.split(b'"', STRUCTURE_BYTES_MAX)
    outside = b"".join(parts[::2]).translate(None, b" \t\r\n")
    return len(parts) - 1 + len(outside) > STRUCTURE_BYTES_MAX
