"""The one shape of request that SDKs send, read in a fraction of the time that aiohttp takes.

This refuses nothing. Whatever is not exactly of that shape is for aiohttp to read and judge.
"""

import asyncio
import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, ClassVar

from aiohttp import web
from msgspec import Struct

HEAD_BYTES_MAX = 4096
BODY_BYTES_MAX = 64 << 10

_HEAD = re.compile(
    rb"POST (/|/[0-9]{12}/[\w-]+(?:\.fifo)?) HTTP/1\.1((?:\r\n[\w-]++: [!-~][ -~]*+(?<! ))++)"
)
_HEADERS_MAX = 50
_REQUIRED = {"host", "content-length"}
_FOR_AIOHTTP = {"transfer-encoding", "content-encoding", "expect", "upgrade", "proxy-connection"}


class Headers(dict[str, str]):
    """By name in lower case, which is therefore how the SQS endpoint asks for any header."""

    __slots__ = ()

    def getall(self, name: str, default: Sequence[str]) -> Sequence[str]:
        return [self[name.lower()]] if name.lower() in self else default


class PlainRequest(Struct):
    """With the attributes of aiohttp's request that the SQS endpoint reads."""

    method: ClassVar = "POST"
    path: str
    raw_path: str
    headers: Headers
    content_length: int
    get_extra_info: Callable[[str], Any]
    body: bytes = b""

    @property
    def host(self) -> str:
        return self.headers["host"]

    @property
    def scheme(self) -> str:
        return "https" if self.get_extra_info("sslcontext") else "http"

    @property
    def remote(self) -> str | None:
        peer = self.get_extra_info("peername")
        return str(peer[0]) if peer else None


HttpRequest = web.BaseRequest | PlainRequest


def read_head(head: bytes, transport: asyncio.Transport) -> PlainRequest | None:
    """`head` is all that comes before the empty line."""
    if not (match := _HEAD.fullmatch(head)):
        return None
    lines = match[2].decode()
    parts = lines.replace("\r\n", ": ").split(": ")
    if len(parts) != 1 + 2 * lines.count("\n"):  # a value was split too
        return None
    if not (names := _plain_names(*parts[1::2])):
        return None
    headers = Headers(zip(names, parts[2::2], strict=True))
    length = headers["content-length"]
    if not (length.isdigit() and len(length) < 9 and int(length) <= BODY_BYTES_MAX):
        return None
    if headers.get("connection", "keep-alive").lower() != "keep-alive":
        return None
    path = match[1].decode()
    return PlainRequest(path, path, headers, int(length), transport.get_extra_info)


@lru_cache(maxsize=256)
def _plain_names(*names: str) -> list[str] | None:
    lowered = [name.lower() for name in names]
    distinct = set(lowered)
    plain = len(distinct) == len(names) <= _HEADERS_MAX and distinct.isdisjoint(_FOR_AIOHTTP)
    return lowered if plain and distinct >= _REQUIRED else None
