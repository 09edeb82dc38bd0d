"""A client's connection once aiohttp has it: for every request that is not a plain one."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from functools import partial

from aiohttp import web
from aiohttp.http_exceptions import LineTooLong
from aiohttp.web_protocol import RequestHandler

from quorumq.cluster.acceptor import Connection
from quorumq.node.front.driver import Driver, Steps
from quorumq.node.front.errors import ApiError, Kind
from quorumq.node.front.http.large_answers import LargeAnswers
from quorumq.node.front.http.messages import Request, Response
from quorumq.node.front.http.plain_connection import Serving
from quorumq.node.keys.rights import AccessKey

Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]

# aiohttp logs the requests that it cannot parse, with their secrets and bodies.
_silent = logging.Logger("aiohttp", logging.CRITICAL + 1)


class AiohttpConnection(RequestHandler):
    def __init__(self, server: web.Server, accepted: Connection, idle_s_max: float) -> None:
        super().__init__(
            server,
            loop=asyncio.get_running_loop(),
            access_log=_silent,
            logger=_silent,
            auto_decompress=False,
            keepalive_timeout=idle_s_max,
            max_line_size=65536,  # a GET can carry a message
            read_bufsize=128 << 10,
        )
        self.accepted, self._idle_s_max = accepted, idle_s_max
        self._unread_timer: asyncio.TimerHandle | None = None

    def resume_reading(self, resume_parser: bool = True) -> None:
        """aiohttp calls this after every piece of a body, which would end the intake's pauses."""
        if self._reading_paused:
            super().resume_reading(resume_parser)
        elif resume_parser:
            self.data_received(b"")  # it may have stopped amid pipelined requests

    def pause_writing(self) -> None:
        """aiohttp would wait for ever for a client that does not read."""
        super().pause_writing()
        if self.transport:
            self._unread_timer = self._loop.call_later(self._idle_s_max, self.transport.abort)

    def resume_writing(self) -> None:
        super().resume_writing()
        self._cancel_unread_timer()

    def connection_lost(self, exc: BaseException | None) -> None:
        super().connection_lost(exc)
        self._cancel_unread_timer()

    def _cancel_unread_timer(self) -> None:
        if self._unread_timer:
            self._unread_timer.cancel()

    def handle_error(
        self,
        request: web.BaseRequest,
        status: int = 500,
        exc: BaseException | None = None,
        message: str | None = None,
    ) -> web.StreamResponse:
        """aiohttp's own message quotes the request, which may hold a secret or a body."""
        too_long = isinstance(exc, LineTooLong)
        cause = "has too long a URL or header" if too_long else "is not valid HTTP"
        return super().handle_error(request, status, exc, f"The request {cause}.\n")


class _LargeResponse(web.StreamResponse):
    def __init__(
        self, response: Response, answers: LargeAnswers, transport: asyncio.Transport
    ) -> None:
        super().__init__(headers=response.headers)
        self.content_length = len(response.content)
        self._send = partial(answers.send, response, transport)

    async def write_eof(self, data: bytes = b"") -> None:
        await self._send(self.write)
        await super().write_eof(data)


def connection_of(http: web.BaseRequest) -> Connection:
    assert isinstance(http.protocol, AiohttpConnection)
    return http.protocol.accepted


async def _run(driver: Driver, steps: Steps[Response]) -> Response:
    answered: asyncio.Future[Response] = asyncio.get_running_loop().create_future()
    job = driver.start(steps, answered.set_result)
    try:
        return await asyncio.shield(answered)
    except asyncio.CancelledError:  # the client has gone
        driver.cancel(job)
        driver.take_back(answered.result().leased if answered.done() else None)
        raise


async def answer_api_request(
    serving: Serving, http: web.BaseRequest, signed_in: AccessKey | None = None
) -> web.StreamResponse:
    endpoint, request, began = serving.endpoint, Request.from_aiohttp(http), time.monotonic()
    accepted = connection_of(http)
    try:
        if not serving.has_room_for(accepted):
            message = "This node has as many connections as its memory and open files allow."
            raise ApiError(Kind.UNAVAILABLE, message)
        endpoint.check_head(request, signed_in)
        request.body, request.body_sha256 = await endpoint.bodies.read(http)
    except ApiError as error:
        response = endpoint.refuse(request, error, began)
        if not http.content.exception():
            http.content.read_nowait()  # or aiohttp keeps it until the connection's next request
    else:
        response = await _run(serving.driver, endpoint.answer(request, accepted.trust, signed_in))
    if http.transport is None or http.transport.is_closing():
        serving.driver.take_back(response.leased)
        return web.Response(status=Kind.UNAVAILABLE.status)  # nobody is left to read it
    if response.is_large:
        return _LargeResponse(response, serving.large_answers, http.transport)
    return web.Response(status=response.status, body=response.content, headers=response.headers)
