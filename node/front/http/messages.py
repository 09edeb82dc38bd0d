"""A request and its response, whichever of the two HTTP readers has the connection."""

import asyncio
from typing import Self

from aiohttp import web
from msgspec import Struct

from quorumq.node.seam import Delivered

Body = bytes | bytearray


class Client(Struct, frozen=True):
    """The other end of a connection."""

    ip: str
    uses_tls: bool

    @classmethod
    def of(cls, transport: asyncio.BaseTransport | web.BaseRequest) -> Self:
        peer = transport.get_extra_info("peername")
        return cls(peer[0] if peer else "::", bool(transport.get_extra_info("sslcontext")))


class Request(Struct):
    client: Client
    method: str
    host: str  # from the request line if that has a whole URL, or else from the header
    path: str  # without the prefix of --public-url; like the query, it has its escapes
    query: str
    headers: dict[str, str]  # by name in lower case, with a repeated one joined by commas
    body: Body = b""
    body_sha256: str = ""  # the endpoint fills it in, unless the reader has
    polling_since_s: float = 0  # a long poll that must begin again does not wait any longer for it

    @classmethod
    def from_aiohttp(cls, http: web.BaseRequest) -> Self:
        """Its body is yet to be read."""
        headers = {name.lower(): ",".join(http.headers.getall(name)) for name in http.headers}
        target, _, query = http.raw_path.partition("?")
        host = "".join(target.split("/")[2:3]) if not target.startswith("/") else ""
        path = http.rel_url.raw_path
        return cls(Client.of(http), http.method, host or http.host, path, query, headers)


class Response(Struct):
    status: int
    content: bytes
    headers: dict[str, str]  # none holds any of the caller's text
    leased: Delivered | None = None  # to take back, if the client does not get the content
    is_large: bool = False  # then it must be sent through `LargeAnswers`
