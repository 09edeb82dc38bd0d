"""Reads request bodies, within limits on size, time and the memory that all of them take."""

import asyncio

from aiohttp import web
from aiohttp.http import HttpProcessingError

from quorumq.node.sqs.errors import Kind, SqsError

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

    async def read(self, request: web.BaseRequest) -> bytes:
        """Give the body to `release` when the request is over."""
        _check_size(request.content_length or 0)
        if request.headers.get("Content-Encoding", "identity") != "identity":
            raise SqsError(Kind.MALFORMED, "The request must not have a Content-Encoding.")
        chunks: list[bytes] = []
        try:
            if request.content.is_eof():  # as a rule it came with the headers
                self._take(chunks, request.content.read_nowait())
            else:
                await self._read_slowly(request, chunks)
            if request.content.total_bytes > LARGE_BYTES:
                # Decoded back to back, several would keep the node from its peers for too long.
                async with self._turnstile:
                    await asyncio.sleep(0.001)
        except BaseException:
            self._held_bytes -= sum(map(len, chunks))
            raise
        return b"".join(chunks)

    def release(self, body: bytes) -> None:
        self._held_bytes -= len(body)

    async def _read_slowly(self, request: web.BaseRequest, chunks: list[bytes]) -> None:
        if request.headers.get("Expect", "").lower() == "100-continue" and request.transport:
            request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        loop = asyncio.get_running_loop()
        deadline = loop.time() + BODY_S_MAX
        try:
            async with asyncio.timeout(SILENCE_S_MAX) as timeout:
                async for chunk in request.content.iter_any():
                    self._take(chunks, chunk)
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

    def _take(self, chunks: list[bytes], chunk: bytes) -> None:
        chunks.append(chunk)
        self._held_bytes += len(chunk)
        if self._held_bytes > HELD_BYTES_MAX and sum(map(len, chunks)) > SMALL_BYTES:
            raise SqsError(Kind.UNAVAILABLE, "This node has too many large requests under way.")


def _check_size(size: int) -> None:
    if size > REQUEST_BYTES_MAX:
        raise SqsError(Kind.TOO_LARGE, f"A request can be at most {REQUEST_BYTES_MAX} bytes long.")
