"""A client's connection, for as long as its requests are plain ones that arrive promptly.

At the first that is not, aiohttp gets the connection and the bytes not yet used, for good.
"""

import asyncio
import contextlib
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from email.utils import formatdate
from functools import lru_cache
from http import HTTPStatus
from typing import cast

from quorumq.cluster.acceptor import Connection
from quorumq.node.front.driver import Driver, Job
from quorumq.node.front.endpoint import Endpoint
from quorumq.node.front.http import intake
from quorumq.node.front.http.bodies import SMALL_BYTES
from quorumq.node.front.http.large_answers import LargeAnswers
from quorumq.node.front.http.messages import Client, Response
from quorumq.node.front.http.plain_request import BODY_BYTES_MAX, HEAD_BYTES_MAX, read_head
from quorumq.node.front.http.tls import TlsTransport

ARRIVAL_S_MAX = 1.0
HALF_ARRIVED_MAX = 128  # the limit on bodies counts a half of one only once aiohttp has it
_BUFFERED_BYTES_MAX = HEAD_BYTES_MAX + BODY_BYTES_MAX


@dataclass
class Serving:
    """What all of a server's connections share."""

    driver: Driver
    endpoint: Endpoint
    large_answers: LargeAnswers
    aiohttp_protocol: Callable[[Connection], asyncio.Protocol]
    has_room_for: Callable[[Connection], bool]
    idle_s_max: float
    is_closing: bool = False  # then each connection's next answer is its last
    plain: set["PlainConnection"] = field(default_factory=set)
    half_arrived: set["PlainConnection"] = field(default_factory=set)


class PlainConnection(asyncio.Protocol):
    def __init__(self, serving: Serving, accepted: Connection) -> None:
        self.job: Job | None = None  # from a request's arrival until its answer is written
        self._serving, self._accepted = serving, accepted
        self._loop = asyncio.get_running_loop()
        self._buffer = b""
        self._has_room = asyncio.Event()
        self._has_room.set()
        self._arrival_timer: asyncio.TimerHandle | None = None
        self._large_send: asyncio.Task[None] | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._client = Client.of(transport)
        self.transport = cast(
            asyncio.Transport, TlsTransport(transport) if self._client.uses_tls else transport
        )
        self._answered_at = time.monotonic()
        self._close_if_idle()
        self._serving.plain.add(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self._leave()
        self._has_room.set()  # a large answer then finds that it cannot go on
        if self.job:
            self._serving.driver.cancel(self.job)  # so that a long poll takes nothing

    def data_received(self, data: bytes) -> None:
        self._buffer += data
        self._read_next()

    def pause_writing(self) -> None:
        self._has_room.clear()

    def resume_writing(self) -> None:
        self._has_room.set()
        self._loop.call_soon(self._read_next)

    def _read_next(self) -> None:
        if self.transport.is_closing() or self not in self._serving.plain:
            return
        buffer = self._buffer
        if self.job or not self._has_room.is_set():
            self._set_reading(len(buffer) <= _BUFFERED_BYTES_MAX)
            return
        self._set_reading(True)
        if not buffer:
            return
        if not self._serving.has_room_for(self._accepted):
            self._hand_over()  # to be refused
            return
        start = buffer.find(b"\r\n\r\n", 0, HEAD_BYTES_MAX) + 4
        addressing = self._serving.endpoint.addressing
        if not (start > 4 and (head := read_head(buffer[: start - 4], self._client, addressing))):
            self._hand_over()
            return
        request, end = head[0], start + head[1]
        if len(buffer) < end:  # some clients write the body apart from the head
            self._await_body(len(buffer) - start)
            return
        if self._arrival_timer:
            self._stop_awaiting_body()
        request.body, self._buffer = buffer[start:end], buffer[end:]
        steps = self._serving.endpoint.answer(request, self._accepted.trust)
        self.job = self._serving.driver.start(steps, self._respond)

    def _await_body(self, arrived_bytes: int) -> None:
        if self._arrival_timer is None:
            self._arrival_timer = self._loop.call_later(ARRIVAL_S_MAX, self._hand_over)
        if arrived_bytes > SMALL_BYTES:
            self._serving.half_arrived.add(self)
            if len(self._serving.half_arrived) > HALF_ARRIVED_MAX:
                self._hand_over()

    def _stop_awaiting_body(self) -> None:
        self._serving.half_arrived.discard(self)
        if self._arrival_timer:
            self._arrival_timer.cancel()
            self._arrival_timer = None

    def _respond(self, response: Response) -> None:
        if self.transport.is_closing():
            self._serving.driver.take_back(response.leased)
            self._finish(is_last=True)
            return
        if is_last := self._serving.is_closing:
            response.headers["Connection"] = "close"
        lines = "".join([f"{name}: {value}\r\n" for name, value in response.headers.items()])
        opening, size = _opening(response.status, int(time.time())), len(response.content)
        head = f"{opening}{lines}Content-Length: {size}\r\n\r\n".encode()
        if response.is_large:
            self.transport.write(head)
            self._large_send = self._loop.create_task(self._send_large(response, is_last))
        else:
            self.transport.write(head + response.content)
            self._finish(is_last)

    async def _send_large(self, response: Response, is_last: bool) -> None:
        async def write(piece: bytes) -> None:
            self.transport.write(piece)
            await self._has_room.wait()

        with contextlib.suppress(ConnectionResetError):
            await self._serving.large_answers.send(response, self.transport, write)
        self._finish(is_last)

    def _finish(self, is_last: bool) -> None:
        self.job, self._answered_at = None, time.monotonic()
        if is_last:
            self.transport.close()
        elif self._buffer:
            self._read_next()

    def _set_reading(self, is_reading: bool) -> None:
        if is_reading == self.transport.is_reading():
            return
        if is_reading:
            self.transport.resume_reading()
        else:
            self.transport.pause_reading()

    def _hand_over(self) -> None:
        if self.transport.is_closing():  # aiohttp might never be told of the end
            return
        self._leave()
        protocol = self._serving.aiohttp_protocol(self._accepted)
        intake.set_protocol(self.transport, protocol)
        protocol.connection_made(self.transport)
        protocol.data_received(self._buffer)
        self._buffer = b""

    def _leave(self) -> None:
        self._serving.plain.discard(self)
        self._idle_timer.cancel()
        self._stop_awaiting_body()

    def _close_if_idle(self) -> None:
        idle_s = 0 if self.job else time.monotonic() - self._answered_at
        if (left_s := self._serving.idle_s_max - idle_s) > 0:
            self._idle_timer = self._loop.call_later(left_s, self._close_if_idle)
        else:
            self.transport.abort()


@lru_cache(maxsize=8)
def _opening(status: int, second: int) -> str:
    date = formatdate(second, usegmt=True)  # SDKs correct their clocks by it
    return f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\nDate: {date}\r\n"
