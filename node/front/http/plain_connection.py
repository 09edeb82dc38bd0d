"""A client's connection, for as long as its requests are plain ones that arrive promptly.

At the first that is not, aiohttp gets the connection and the bytes not yet used, for good.
"""

import asyncio
import contextlib
import time
from collections.abc import Callable
from email.utils import formatdate
from functools import lru_cache
from http import HTTPStatus
from typing import cast

from quorumq.node.front.endpoint import Endpoint
from quorumq.node.front.http.large_answers import LargeAnswer
from quorumq.node.front.http.plain_request import BODY_BYTES_MAX, HEAD_BYTES_MAX, read_head

ARRIVAL_S_MAX = 1.0


class PlainConnection(asyncio.Protocol):
    def __init__(
        self,
        endpoint: Endpoint,
        admit: Callable[["PlainConnection"], bool],
        on_verified: Callable[[], None],
        aiohttp_protocol: Callable[[], asyncio.Protocol],
        idle_s_max: float,
    ) -> None:
        self.leaving = False  # the next answer is the last
        self._busy = False
        self._endpoint, self._admit, self._aiohttp_protocol = endpoint, admit, aiohttp_protocol
        self._on_verified, self._idle_s_max = on_verified, idle_s_max
        self._loop = asyncio.get_running_loop()
        self._buffer = b""
        self._news: asyncio.Future[None] | None = None
        self._reading = self._has_room = True

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.task = self._loop.create_task(self._serve())
        self._answered_at = self._loop.time()
        self._idle_timer = self._loop.call_later(self._idle_s_max, self._close_if_idle)
        self.task.add_done_callback(self._end)
        if not self._admit(self):
            self.task.cancel()

    def connection_lost(self, exc: Exception | None) -> None:
        self.task.cancel()  # a long poll whose client has gone must take nothing

    def data_received(self, data: bytes) -> None:
        self._buffer += data
        if len(self._buffer) > HEAD_BYTES_MAX + BODY_BYTES_MAX:
            self._reading = False
            self.transport.pause_reading()
        self._wake()

    def pause_writing(self) -> None:
        self._has_room = False

    def resume_writing(self) -> None:
        self._has_room = True
        self._wake()

    async def close(self, seconds: float) -> None:
        """Give a request that is under way this long to finish."""
        if self._busy:
            await asyncio.wait([self.task], timeout=seconds)
        if self.task.cancel():
            self.transport.close()

    async def _serve(self) -> None:
        while True:
            while self._busy or not (self._buffer and self._has_room):
                await self._wait()
            self._busy = True
            start = self._buffer.find(b"\r\n\r\n", 0, HEAD_BYTES_MAX) + 4
            request = read_head(self._buffer[: start - 4], self.transport) if start > 4 else None
            end = start + request.content_length if request else 0
            if not (request and (len(self._buffer) >= end or await self._arrives(end))):
                self._hand_over()
                return
            request.body, self._buffer = self._buffer[start:end], self._buffer[end:]
            status, headers, content = await self._endpoint.answer(request, None, self._on_verified)
            if isinstance(content, bytes):
                answer = self._head(status, headers, len(content)) + content
                # Answers come in bursts. Written between them, each costs the next its CPU caches.
                self._loop.call_soon(self._send, answer, self.leaving)
                del answer
            else:
                await self._send_large(self._head(status, headers, content.size), content)
            del request, headers, content

    def _head(self, status: int, headers: dict[str, str], size: int) -> bytes:
        if self.leaving:
            headers["Connection"] = "close"
        lines = "".join([f"{name}: {value}\r\n" for name, value in headers.items()])
        return f"{_opening(status, int(time.time()))}{lines}Content-Length: {size}\r\n\r\n".encode()

    async def _send_large(self, head: bytes, answer: LargeAnswer) -> None:
        is_last = self.leaving
        if not self.transport.is_closing():
            self.transport.write(head)
        with contextlib.suppress(ConnectionResetError):  # `connection_lost` is about to end this
            await answer.send(self.transport, self._write_piece)
        self._send(b"", is_last)

    async def _write_piece(self, piece: bytes) -> None:
        self.transport.write(piece)
        while not self._has_room:
            await self._wait()

    def _send(self, data: bytes, is_last: bool) -> None:
        if not self.transport.is_closing():
            self.transport.write(data)
        self._busy, self._answered_at = False, self._loop.time()
        if is_last:
            self._buffer = b""
            self.transport.close()
        elif self._buffer:
            self._wake()

    async def _arrives(self, size: int) -> bool:
        """Some clients write the body apart from the head."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(ARRIVAL_S_MAX):
                while len(self._buffer) < size:
                    await self._wait()
        return len(self._buffer) >= size

    def _wait(self) -> asyncio.Future[None]:
        if self._has_room:
            self._resume_reading()
        self._news = self._loop.create_future()
        return self._news

    def _wake(self) -> None:
        if self._news and not self._news.done():
            self._news.set_result(None)

    def _resume_reading(self) -> None:
        if not self._reading:
            self._reading = True
            self.transport.resume_reading()

    def _hand_over(self) -> None:
        if self.transport.is_closing():  # aiohttp might never be told
            return
        protocol = self._aiohttp_protocol()
        self._resume_reading()
        self.transport.set_protocol(protocol)
        protocol.connection_made(self.transport)
        protocol.data_received(self._buffer)

    def _end(self, task: asyncio.Task[None]) -> None:
        self._idle_timer.cancel()
        if not task.cancelled() and task.exception():
            self.transport.abort()
            task.result()

    def _close_if_idle(self) -> None:
        idle_s = 0 if self._busy else self._loop.time() - self._answered_at
        if idle_s >= self._idle_s_max:
            self.transport.abort()
        else:
            self._idle_timer = self._loop.call_later(self._idle_s_max - idle_s, self._close_if_idle)


@lru_cache(maxsize=8)
def _opening(status: int, second: int) -> str:
    date = formatdate(second, usegmt=True)  # SDKs correct their clocks by it
    return f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\nDate: {date}\r\n"
