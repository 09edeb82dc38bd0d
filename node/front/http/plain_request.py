"""The one shape of request that SDKs send, read in a fraction of the time that aiohttp takes.

This refuses nothing. Whatever is not exactly of that shape is for aiohttp to read and judge.
"""

import re
from functools import lru_cache

from quorumq.node.front.http.messages import Client, Request

HEAD_BYTES_MAX = 4096
BODY_BYTES_MAX = 64 << 10

_HEAD = re.compile(
    rb"POST (/|/[0-9]{12}/[\w-]+(?:\.fifo)?) HTTP/1\.1((?:\r\n[\w-]++: [!-~][ -~]*+(?<! ))++)"
)
_HEADERS_MAX = 50
_REQUIRED = {"host", "content-length"}
_FOR_AIOHTTP = {"transfer-encoding", "content-encoding", "expect", "upgrade", "proxy-connection"}


def read_head(head: bytes, client: Client) -> tuple[Request, int] | None:
    """The request and the length of its body. `head` is all that comes before the empty line."""
    if not (match := _HEAD.fullmatch(head)):
        return None
    lines = match[2].decode()
    parts = lines.replace("\r\n", ": ").split(": ")
    if len(parts) != 1 + 2 * lines.count("\n"):  # a value was split too
        return None
    if not (names := _plain_names(*parts[1::2])):
        return None
    headers = dict(zip(names, parts[2::2], strict=True))
    length = headers["content-length"]
    if not (length.isdigit() and len(length) < 9 and int(length) <= BODY_BYTES_MAX):
        return None
    if headers.get("connection", "keep-alive").lower() != "keep-alive":
        return None
    return Request(client, "POST", headers["host"], match[1].decode(), "", headers), int(length)


@lru_cache(maxsize=256)
def _plain_names(*names: str) -> list[str] | None:
    lowered = [name.lower() for name in names]
    distinct = set(lowered)
    plain = len(distinct) == len(names) <= _HEADERS_MAX and distinct.isdisjoint(_FOR_AIOHTTP)
    return lowered if plain and distinct >= _REQUIRED else None
