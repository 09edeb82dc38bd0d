"""What the benchmark's drivers share. They are lean, as they share the cores with the servers."""

import asyncio
import functools
import os
import ssl
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, cast
from urllib.parse import SplitResult

from quorumq.client.transport import Credentials

SEQ_DIGITS = 12  # every body starts with its sequence number
POLL_S = 1

Received = list[tuple[bytes, Any]]  # each body, and what the driver needs to delete it


@dataclass
class Load:
    urls: list[SplitResult]
    workload: str
    seconds: float = 8
    conns: int = 64
    size: int = 1024
    rate: float = 200  # sends a second, in the paced workloads
    pollers: int = 1  # consumers, in the paced workloads
    groups: int = 0  # with any, the queue is FIFO
    queues: int = 1
    fanout: str = ""  # with "raw" or "envelope", a topic gives each message to all the queues
    attributes: int = 0  # on each message
    protocol: str = "json"
    like_boto3: bool = False  # requests then have all of its headers
    trust: ssl.SSLContext | None = None  # for HTTPS, in place of the usual authorities
    credentials: Credentials | None = None  # with none, requests are not signed
    region: str = "us-east-1"
    visibility_s: int = 30
    is_failover: bool = False  # sends then time out, and are retried
    # The processes whose CPU time is counted, by the start of that figure's name.
    pids: dict[str, list[int]] = field(default_factory=dict)
    queue_urls: list[str] = field(default_factory=list)
    topic_arn: str = ""
    subscription_arns: list[str] = field(default_factory=list)

    @property
    def copies(self) -> int:
        """How many times each message is delivered."""
        return self.queues if self.fanout else 1


class Refused(Exception):
    """The server answered, but not with success."""


@functools.cache
def _tls() -> ssl.SSLContext:
    return ssl.create_default_context(cafile=os.environ.get("AWS_CA_BUNDLE"))


class BrokerDriver(asyncio.Protocol, ABC):
    """One connection, used by one task. `per_call` is how many messages a receive asks for."""

    def __init__(self, load: Load, per_call: int, queue_number: int = 0) -> None:
        self.load, self.per_call, self.queue_number = load, per_call, queue_number
        self.loop = asyncio.get_running_loop()
        self.transport: asyncio.Transport | None = None
        self.buffer = b""
        self.waiter: asyncio.Future[None] | None = None
        self.error: Exception | None = None

    @abstractmethod
    async def create(self) -> None: ...
    @abstractmethod
    async def destroy(self) -> None: ...
    @abstractmethod
    async def send(self, bodies: list[bytes]) -> None: ...
    @abstractmethod
    async def receive(self) -> Received: ...
    @abstractmethod
    async def delete(self, messages: Received) -> None: ...

    async def connect(self, url: SplitResult) -> None:
        self.url, self.buffer, self.error = url, b"", None
        secure = url.scheme == "https"
        await self.loop.create_connection(
            lambda: self,
            url.hostname or "",
            url.port or (443 if secure else 80),
            ssl=(self.load.trust or _tls()) if secure else None,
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
        """Await this for the next input. It raises once the connection has failed."""
        if self.error:
            raise self.error
        self.waiter = self.loop.create_future()
        return self.waiter

    def close(self) -> None:
        if self.transport:
            self.transport.set_protocol(asyncio.Protocol())  # or callbacks would still reach us
            self.transport.abort()
            self.transport = None
