"""What the benchmark's drivers share. They are lean, as they share the cores with the servers."""

import asyncio
import functools
import os
import ssl
from dataclasses import dataclass, field
from typing import Any, Protocol, cast
from urllib.parse import SplitResult

from quorumq.client.transport import Credentials

SEQ_DIGITS = 12  # every body starts with its sequence number
POLL_SECONDS = 1

Received = list[tuple[bytes, Any]]  # each body, and what the driver needs to delete it


@dataclass
class Load:
    urls: list[SplitResult]
    workload: str
    seconds: float = 8
    conns: int = 64
    size: int = 1024
    rate: float = 200  # sends a second, in the paced workloads
    groups: int = 0  # with any, the queue is FIFO
    credentials: Credentials | None = None  # with none, requests are not signed
    region: str = "us-east-1"
    visibility: int = 30
    pids: list[int] = field(default_factory=list)  # of the servers, to count their CPU time
    queue_url: str = ""


class Refused(Exception):
    """The server answered, but not with success."""


class Driver(Protocol):
    """One connection. `per_call` is 1 or 10."""

    def __init__(self, load: Load, per_call: int) -> None: ...
    async def connect(self, url: SplitResult) -> None: ...
    async def create(self) -> None: ...
    async def destroy(self) -> None: ...
    async def send(self, bodies: list[bytes]) -> None: ...
    async def receive(self) -> Received: ...
    async def delete(self, messages: Received) -> None: ...
    def close(self) -> None: ...


@functools.cache
def _tls() -> ssl.SSLContext:
    return ssl.create_default_context(cafile=os.environ.get("AWS_CA_BUNDLE"))


class Link(asyncio.Protocol):
    """A socket, its input, and one task waiting for news."""

    def __init__(self, load: Load, per_call: int) -> None:
        self.load, self.per_call = load, per_call
        self.loop = asyncio.get_running_loop()
        self.transport: asyncio.Transport | None = None
        self.buffer = b""
        self.waiter: asyncio.Future[None] | None = None
        self.error: Exception | None = None

    async def connect(self, url: SplitResult) -> None:
        self.url, self.buffer, self.error = url, b"", None
        secure = url.scheme == "https"
        await self.loop.create_connection(
            lambda: self,
            url.hostname or "",
            url.port or (443 if secure else 80),
            ssl=_tls() if secure else None,
        )

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def connection_lost(self, exc: Exception | None) -> None:
        self.wake(ConnectionResetError("connection closed"))

    def data_received(self, data: bytes) -> None:
        self.buffer += data
        self.wake()

    def write(self, data: bytes) -> None:
        if self.transport is None or self.transport.is_closing():
            raise ConnectionResetError("connection closed")
        self.transport.write(data)

    def wake(self, error: Exception | None = None) -> None:
        self.error = self.error or error
        if self.waiter and not self.waiter.done():
            self.waiter.set_result(None)

    def news(self) -> asyncio.Future[None]:
        if self.error:
            raise self.error
        self.waiter = self.loop.create_future()
        return self.waiter

    def close(self) -> None:
        if self.transport:
            self.transport.set_protocol(asyncio.Protocol())  # no late callbacks
            self.transport.abort()
            self.transport = None
