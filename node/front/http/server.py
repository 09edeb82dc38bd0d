"""The HTTP server: its limits, and which requests go to the pages beside the API."""

import asyncio
import contextlib
import re
import socket
import ssl

from aiohttp import web

from quorumq.cluster import open_files
from quorumq.cluster.acceptor import Acceptor, Connection
from quorumq.node.front.access.pages import PageAccess
from quorumq.node.front.driver import Driver
from quorumq.node.front.endpoint import Endpoint
from quorumq.node.front.http.aiohttp_connection import (
    AiohttpConnection,
    Handler,
    answer_api_request,
    connection_of,
)
from quorumq.node.front.http.intake import Intake, Reader
from quorumq.node.front.http.large_answers import LargeAnswers
from quorumq.node.front.http.plain_connection import PlainConnection, Serving
from quorumq.node.front.http.shared_counts import SharedCounts
from quorumq.node.front.http.tls import TlsReader

CONNECTIONS_MAX = 20_000
STRANGERS_MIN = 32
# What a connection can take beside its request's body and a large answer.
CONNECTION_BYTES, TLS_CONNECTION_BYTES = 32 << 10, 112 << 10
IDLE_S_MAX = 120  # also the time that a client has for its headers
LEAVE_S = 0.3


def _any_id(path: str) -> str:
    """A page whose path has an id in it is listed with {} in its place."""
    return re.sub("[0-9a-f]{32}", "{}", path, count=1)


def _is_a_visit(request: web.BaseRequest) -> bool:
    """Has someone typed the node's address into a browser?"""
    wants_a_page = "text/html" in request.headers.get("Accept", "")
    return wants_a_page and request.method == "GET" and request.path_qs == "/"


class HttpServer:
    def __init__(
        self,
        driver: Driver,
        endpoint: Endpoint,
        large_answers: LargeAnswers,
        access: PageAccess,
        counts: SharedCounts,
        tls: ssl.SSLContext | None,
        connection_bytes: int,
    ) -> None:
        """`connection_bytes` is the node's memory for all of its clients' connections."""
        self.pages: dict[str, Handler] = {}  # by path
        self._access, self._tls = access, tls
        self._intake = Intake(driver.when_caught_up)
        # With cancellation, a long poll whose client has gone takes nothing.
        self._aiohttp = web.Server(self._handle, handler_cancellation=True)
        in_memory = connection_bytes // (TLS_CONNECTION_BYTES if tls else CONNECTION_BYTES)
        clients_max = min(CONNECTIONS_MAX, open_files.for_clients(), in_memory)
        self._acceptor: Acceptor = Acceptor(
            clients_max,
            max(clients_max // 8, STRANGERS_MIN),
            self._new_protocol,
            (counts.connections, counts.trusted),
        )
        self.serving = Serving(
            driver,
            endpoint,
            large_answers,
            lambda accepted: AiohttpConnection(self._aiohttp, accepted, IDLE_S_MAX),
            self._acceptor.has_room_for,
            IDLE_S_MAX,
        )

    def listen(self, listening: socket.socket) -> None:
        listening.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)  # connections inherit it
        self._acceptor.listen(listening, None)

    def _new_protocol(self, accepted: Connection) -> Reader:
        plain = PlainConnection(self.serving, accepted)
        return (
            TlsReader(self._intake, plain, self._tls) if self._tls else Reader(self._intake, plain)
        )

    async def close(self, seconds: float) -> None:
        """Take no more requests, and give those under way this long to finish."""
        self._acceptor.close()
        # A busy client is told to leave with its next answer. Closing its connection under it
        # could catch a request on its way, which not every client retries.
        self.serving.is_closing = True
        if self.serving.plain or self._aiohttp.connections:
            await asyncio.sleep(min(seconds, LEAVE_S))
        self._aiohttp.pre_shutdown()
        await asyncio.gather(self._aiohttp.shutdown(seconds), self._close_plain(seconds))

    async def _close_plain(self, seconds: float) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                for connection in [each for each in self.serving.plain if not each.job]:
                    connection.transport.close()
                while any(each.job for each in self.serving.plain):
                    await asyncio.sleep(0.01)
        for connection in list(self.serving.plain):
            connection.transport.close()

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        url = request.rel_url
        if (path := self.serving.endpoint.addressing.without_prefix(url.raw_path)) != url.raw_path:
            request = request.clone(rel_url=url.with_path(path, encoded=True, keep_query=True))
        if page := self.pages.get(request.path) or self.pages.get(_any_id(request.path)):
            if self._access.would_let_in(request):  # it is for the page to refuse a stranger
                connection_of(request).trust()
            response = await page(request)
        elif _is_a_visit(request):
            console = f"{self.serving.endpoint.addressing.path_prefix}/console"
            response = web.Response(status=302, headers={"Location": console})
        else:
            response = await answer_api_request(self.serving, request)
        # One that there is no room for has still been given its page, so that health checks pass.
        if self.serving.is_closing or not self._acceptor.has_room_for(connection_of(request)):
            response.force_close()
        return response
