"""The HTTP server: its limits, and which requests go to the admin pages."""

import asyncio
import contextlib
import logging
import socket
import ssl
from collections.abc import Mapping
from typing import cast

from aiohttp import web
from aiohttp.http_exceptions import LineTooLong
from aiohttp.web_protocol import RequestHandler

from quorumq.cluster import open_files
from quorumq.cluster.acceptor import Acceptor, Connection
from quorumq.node.admin.pages import Page
from quorumq.node.front.access.pages import PageAccess
from quorumq.node.front.endpoint import Endpoint
from quorumq.node.front.http.plain_connection import PlainConnection

CONNECTIONS_MAX = 20_000
IDLE_S_MAX = 120  # also the time that a client has for its headers
LEAVE_S = 0.3
_TOO_MANY = (
    b"HTTP/1.1 503 Too Many Connections\r\nx-amzn-query-error: ServiceUnavailable;Receiver\r\n"
    b"x-amz-retry-after: 1000\r\nConnection: close\r\nContent-Length: 0\r\n\r\n"
)

# aiohttp logs the requests that it cannot parse, with their secrets and bodies.
_silent = logging.Logger("aiohttp", logging.CRITICAL + 1)


class _DiscreetHandler(RequestHandler):
    accepted: Connection
    _unread_timer: asyncio.TimerHandle | None = None

    def pause_writing(self) -> None:
        """aiohttp would wait for ever for a client that does not read."""
        super().pause_writing()
        if self.transport:
            self._unread_timer = self._loop.call_later(IDLE_S_MAX, self.transport.abort)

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


class _DiscreetServer(web.Server):
    def handler_for(self, accepted: Connection) -> RequestHandler:
        handler = _DiscreetHandler(self, loop=self._loop, **self._kwargs)
        handler.accepted = accepted
        return handler


class HttpServer:
    def __init__(self, endpoint: Endpoint, pages: Mapping[str, Page], access: PageAccess) -> None:
        self._endpoint, self._pages, self._access = endpoint, pages, access
        self._closing = False
        self._plain: set[PlainConnection] = set()
        self._server = _DiscreetServer(
            self._handle,
            handler_cancellation=True,  # a long poll whose client has gone must take nothing
            access_log=None,
            logger=_silent,
            auto_decompress=False,
            keepalive_timeout=IDLE_S_MAX,
            max_line_size=65536,  # a GET can carry a message
        )
        self._acceptor = Acceptor(min(CONNECTIONS_MAX, open_files.for_clients()), self._protocol)

    def listen(self, listening: socket.socket, tls: ssl.SSLContext | None) -> None:
        listening.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)  # connections inherit it
        self._acceptor.listen(listening, tls)

    async def close(self, seconds: float) -> None:
        """Take no more requests, and give those under way this long to finish."""
        self._acceptor.close()
        self._closing = True
        # A busy client is told to leave with its next answer. Closing its connection under it
        # could catch a request on its way, which not every client retries.
        for connection in self._plain:
            connection.leaving = True
        if self._plain or self._server.connections:
            await asyncio.sleep(min(seconds, LEAVE_S))
        self._server.pre_shutdown()
        await asyncio.gather(
            self._server.shutdown(seconds), *(each.close(seconds) for each in self._plain)
        )

    def _protocol(self, accepted: Connection) -> PlainConnection:
        return PlainConnection(
            self._endpoint,
            self._admit,
            accepted.trust,
            lambda: self._server.handler_for(accepted),
            IDLE_S_MAX,
        )

    def _admit(self, connection: PlainConnection) -> bool:
        if self._acceptor.is_full:
            connection.transport.write(_TOO_MANY)
            connection.transport.close()
            return False
        connection.leaving = self._closing
        self._plain.add(connection)
        connection.task.add_done_callback(lambda _: self._plain.remove(connection))
        return True

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        accepted = cast(_DiscreetHandler, request.protocol).accepted
        if page := self._pages.get(request.path):
            with contextlib.suppress(web.HTTPException):  # it is for the page to refuse a stranger
                self._access.anyone(request)
                accepted.trust()
            response = await page(request)
        else:
            response = await self._endpoint.handle(request, on_verified=accepted.trust)
        if self._closing:
            response.force_close()
        return response
