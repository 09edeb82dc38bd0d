"""Reads request bodies, within limits on size, time and the memory that all of them take."""

import asyncio

from aiohttp import web
from aiohttp.http import HttpProcessingError

from quorumq.node.sqs.errors import Kind, SqsError
from quorumq.node.sqs.plain_request import HttpRequest, PlainRequest

REQUEST_BYTES_MAX = 8 << 20  # escaping can make a message of 1 MiB six times as long
HELD_BYTES_MAX = 256 << 20
SMALL_BYTES = 4096  # receives and deletes fit, so consumers get in however many senders wait
LARGE_BYTES = 256 << 10
BODY_S_MAX = 30
SILENCE_S_MAX = 10


class Bodies:
    def __init__(self) -> None:
        self._held_bytes = 0
        self._turnstile = asyncio.Lock()

    async def read(self, request: HttpRequest) -> bytes:
        """Give the body to `release` when the request is over."""
        if isinstance(request, PlainRequest):
            self._hold(len(request.body), 0)
            return request.body
        _check_size(request.content_length or 0)
        if request.headers.get("content-encoding", "identity") != "identity":
            raise SqsError(Kind.MALFORMED, "The request must not have a Content-Encoding.")
        body = bytearray()
        try:
            if request.content.is_eof():  # as a rule it came with the headers
                self._add(body, request.content.read_nowait())
            else:
                await self._read_slowly(request, body)
            if request.content.total_bytes > LARGE_BYTES:
                # Decoded back to back, several would keep the node from its peers for too long.
                async with self._turnstile:
                    await asyncio.sleep(0.001)
        except BaseException:
            self._held_bytes -= len(body)
            raise
        return bytes(body)

    def release(self, body: bytes) -> None:
        self._held_bytes -= len(body)

    async def _read_slowly(self, request: web.BaseRequest, body: bytearray) -> None:
        if request.headers.get("expect", "").lower() == "100-continue" and request.transport:
            request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        loop = asyncio.get_running_loop()
        deadline = loop.time() + BODY_S_MAX
        try:
            async with asyncio.timeout(SILENCE_S_MAX) as timeout:
                async for chunk in request.content.iter_any():
                    self._add(body, chunk)
                    _check_size(request.content.total_bytes)
                    timeout.reschedule(min(loop.time() + SILENCE_S_MAX, deadline))
        except TimeoutError:
            raise SqsError(
                Kind.TOO_SLOW,
                f"The request's body must arrive within {BODY_S_MAX} seconds, with no pause of "
                f"{SILENCE_S_MAX}.",
            ) from None
        except (HttpProcessingError, web.RequestPayloadError):
            raise SqsError(Kind.MALFORMED, "The request's body is not valid HTTP.") from None

    def _add(self, body: bytearray, chunk: bytes) -> None:
        self._hold(len(chunk), len(body))
        body += chunk

    def _hold(self, size: int, so_far: int) -> None:
        if self._held_bytes + size > HELD_BYTES_MAX and so_far + size > SMALL_BYTES:
            raise SqsError(Kind.UNAVAILABLE, "This node has too many large requests under way.")
        self._held_bytes += size


def _check_size(size: int) -> None:
    if size > REQUEST_BYTES_MAX:
        raise SqsError(Kind.TOO_LARGE, f"A request can be at most {REQUEST_BYTES_MAX} bytes long.")
