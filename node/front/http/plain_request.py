"""The one shape of request that SDKs send, read in a fraction of the time that aiohttp takes.

This refuses nothing. Whatever is not exactly of that shape is for aiohttp to read and judge.
"""

import re
from functools import lru_cache

from quorumq.node.front.access.addressing import Addressing
from quorumq.node.front.http.messages import Client, Request

HEAD_BYTES_MAX = 4096
BODY_BYTES_MAX = 64 << 10

_REQUEST_LINE = re.compile(r"POST (/[!-~]*) HTTP/1\.1")
_PATH = re.compile(r"/|/[0-9]{12}/[\w-]+(?:\.fifo)?", re.ASCII)
_NAME = re.compile(r"[\w-]+", re.ASCII)
_HEADERS_MAX = 50
_FOR_AIOHTTP = {"transfer-encoding", "content-encoding", "expect", "upgrade", "proxy-connection"}


class _NotPlain(Exception):
    pass


def read_head(head: bytes, client: Client, addressing: Addressing) -> tuple[Request, int] | None:
    """The request and the length of its body. `head` is all that comes before the empty line."""
    first, *lines = head.decode("latin-1").split("\r\n")
    try:
        path, headers = _path_in(first, addressing), dict(map(_header_in, lines))
        host, length = headers["host"], int(headers["content-length"])
    except (_NotPlain, KeyError):
        return None
    if not len(headers) == len(lines) <= _HEADERS_MAX:
        return None
    return Request(client, "POST", host, path, "", headers), length


@lru_cache(maxsize=256)
def _path_in(line: str, addressing: Addressing) -> str:
    match = _REQUEST_LINE.fullmatch(line)
    if not (match and _PATH.fullmatch(path := addressing.without_prefix(match[1]))):
        raise _NotPlain
    return path


@lru_cache(maxsize=1024)  # most lines are the same in request after request
def _header_in(line: str) -> tuple[str, str]:
    name, _, value = line.partition(": ")
    name = _plain_name(name)
    is_plain = value.isascii() and value.isprintable() and value.strip() == value != ""
    if name == "content-length":
        is_plain = is_plain and value.isdigit() and len(value) < 9 and int(value) <= BODY_BYTES_MAX
    if not is_plain or (name == "connection" and value.lower() != "keep-alive"):
        raise _NotPlain
    return name, value


@lru_cache(maxsize=256)
def _plain_name(name: str) -> str:
    if not _NAME.fullmatch(name) or name.lower() in _FOR_AIOHTTP:
        raise _NotPlain
    return name.lower()
