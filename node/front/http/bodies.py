"""Reads request bodies, within limits on size, time and the memory that all of them take.

A signature covers the body, so a body that is still arriving may be anybody's. It keeps its memory
only until a later body needs that. Stalled uploads therefore keep nobody out, and a body that has
arrived and been verified is never dropped.
"""

import asyncio
import hashlib
from collections import OrderedDict

from aiohttp import web
from aiohttp.http import HttpProcessingError

from quorumq.node.front.errors import ApiError, Kind
from quorumq.node.front.http.messages import Body

REQUEST_BYTES_MAX = 8 << 20  # escaping can make a message of 1 MiB six times as long
HELD_BYTES_MAX = 256 << 20  # for a node, whose fronts have equal shares
SMALL_BYTES = 4096  # receives and deletes fit, so consumers get in however many senders wait
LARGE_BYTES = 16 << 10  # a larger body waits until quicker requests have been served
BODY_S_MAX = 30
SILENCE_S_MAX = 10


class _Upload:
    """A body that did not come with its headers."""

    def __init__(self) -> None:
        self.body = bytearray()
        self.digest = hashlib.sha256()  # taken piece by piece, or it would stall the loop
        self.timeout = asyncio.timeout(SILENCE_S_MAX)
        self.dropped = False

    def drop(self) -> None:
        """Free the memory now, and wake the reader to say so."""
        self.body.clear()
        self.dropped = True
        if not self.timeout.expired():
            self.timeout.reschedule(0)


def share_of_one_front(fronts: int, buffer_bytes: int) -> int:
    """However little memory the node has, a front can hold a request of any size."""
    return min(HELD_BYTES_MAX // fronts, max(buffer_bytes // fronts, REQUEST_BYTES_MAX))


class Bodies:
    def __init__(self, held_bytes_max: int) -> None:
        self._held_bytes, self._held_bytes_max = 0, held_bytes_max
        self._droppable: OrderedDict[_Upload, None] = OrderedDict()  # the oldest first

    def hold(self, size: int) -> None:
        """Count a body that has arrived. Call `release` when its request is over."""
        self._hold(size, None)

    def release(self, size: int) -> None:
        self._held_bytes -= size

    async def read(self, request: web.BaseRequest) -> tuple[Body, str]:
        """The body, and its SHA-256 if it came in pieces. It counts only while it arrives."""
        _check_size(request.content_length or 0)
        if request.headers.get("content-encoding", "identity") != "identity":
            raise ApiError(Kind.MALFORMED, "The request must not have a Content-Encoding.")
        if request.content.is_eof():  # as a rule it came with the headers
            return request.content.read_nowait(), ""
        if request.headers.get("expect", "").lower() == "100-continue" and request.transport:
            request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        upload = _Upload()
        try:
            await self._receive(request, upload)
        finally:
            self._held_bytes -= len(upload.body)
            self._droppable.pop(upload, None)
        return upload.body, upload.digest.hexdigest()

    async def _receive(self, request: web.BaseRequest, upload: _Upload) -> None:
        loop = asyncio.get_running_loop()
        deadline = loop.time() + BODY_S_MAX
        try:
            async with upload.timeout:
                while (chunk := await request.content.readany()) and not upload.dropped:
                    _check_size(request.content.total_bytes)
                    self._hold(len(chunk), upload)
                    upload.body += chunk
                    upload.digest.update(chunk)
                    if len(upload.body) > SMALL_BYTES:
                        self._droppable.setdefault(upload)
                    upload.timeout.reschedule(min(loop.time() + SILENCE_S_MAX, deadline))
        except TimeoutError:
            if not upload.dropped:
                raise ApiError(
                    Kind.TOO_SLOW,
                    f"The request's body must arrive within {BODY_S_MAX} seconds, with no pause "
                    f"of {SILENCE_S_MAX}.",
                ) from None
        except (HttpProcessingError, web.RequestPayloadError):
            raise ApiError(Kind.MALFORMED, "The request's body is not valid HTTP.") from None
        if upload.dropped:
            raise no_room()

    def _hold(self, size: int, upload: _Upload | None) -> None:
        while self._held_bytes + size > self._held_bytes_max:
            if size + (len(upload.body) if upload else 0) <= SMALL_BYTES:
                break
            oldest = next(iter(self._droppable), None)
            if oldest is None or oldest is upload:
                raise no_room()
            del self._droppable[oldest]
            self._held_bytes -= len(oldest.body)
            oldest.drop()
        self._held_bytes += size


def no_room() -> ApiError:
    return ApiError(Kind.UNAVAILABLE, "This node has too many large requests under way.")


def _check_size(size: int) -> None:
    if size > REQUEST_BYTES_MAX:
        raise ApiError(Kind.TOO_LARGE, f"A request can be at most {REQUEST_BYTES_MAX} bytes long.")
