"""AWS JSON 1.0, which SDKs have spoken since late 2023."""

import json
from typing import Any, TypeVar

import msgspec

from quorumq.node.sqs.errors import Kind, SqsError, shown

CONTENT_TYPE = "application/x-amz-json-1.0"
_TARGET_PREFIX = "AmazonSQS."
# A message can hold a million of these as text. Millions more could only be tiny values, and
# building them would hold up the loop.
_PUNCTUATION_MAX = 1_100_000

T = TypeVar("T")


class JsonRequest:
    def __init__(self, target: str, body: bytes) -> None:
        self.action = target.removeprefix(_TARGET_PREFIX) if "." in target else f"({target})"
        self._body = body

    def parameters(self, kind: type[T]) -> T:
        body = self._body
        if len(body) > _PUNCTUATION_MAX and sum(map(body.count, b",[{")) > _PUNCTUATION_MAX:
            raise SqsError(
                Kind.MALFORMED, "The request has more JSON values than any action takes."
            )
        try:
            # Not msgspec's parser: it would refuse a whole batch for one lone surrogate.
            return msgspec.convert(json.loads(body.decode() or "{}"), kind)
        except RecursionError:
            raise SqsError(Kind.MALFORMED, "The request's JSON is nested too deeply.") from None
        except ValueError as error:
            raise SqsError(Kind.MALFORMED, f"Cannot read the request: {shown(error)}") from None

    def success(self, result: dict[str, Any] | None, request_id: str) -> tuple[bytes, str]:
        return msgspec.json.encode(result or {}), CONTENT_TYPE

    @staticmethod
    def failure(error: SqsError, request_id: str) -> tuple[bytes, str]:
        document = {"__type": error.kind.json_type, "message": error.message}
        return msgspec.json.encode(document), CONTENT_TYPE
