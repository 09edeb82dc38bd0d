"""A client's TLS, moved a record at a time.

A TLS connection keeps buffers as large as its largest read and its largest write for as long as it
is open. Left alone, each client that has once sent a large message would hold almost a MiB.
"""

import asyncio
import ssl
from collections.abc import Iterable
from typing import Any

from uvloop.loop import SSLProtocol  # type: ignore[attr-defined]

from quorumq.cluster import acceptor
from quorumq.node.front.http.intake import Intake, Reader

RECORD_BYTES = 16 << 10


class TlsReader(Reader):
    """The loop would put its TLS protocol straight on the socket, with no place for a reader."""

    def __init__(self, intake: Intake, protocol: asyncio.Protocol, context: ssl.SSLContext) -> None:
        self._tls = SSLProtocol(
            asyncio.get_running_loop(),
            protocol,
            context,
            waiter=None,
            server_side=True,
            ssl_handshake_timeout=acceptor.HANDSHAKE_S_MAX,
        )
        super().__init__(intake, self._tls)

    def _whole_buffer(self) -> memoryview:
        buffer: memoryview = self._tls.get_buffer(RECORD_BYTES)
        return buffer[:RECORD_BYTES]

    def _pass_on(self, size: int) -> None:
        self._tls.buffer_updated(size)


class TlsTransport:
    """Stands in for the transport that the loop's TLS protocol gives to ours."""

    def __init__(self, transport: Any) -> None:
        transport.set_read_buffer_limits(RECORD_BYTES)  # what it reads while ours has paused
        self._transport = transport
        self.is_closing, self.is_reading = transport.is_closing, transport.is_reading

    def write(self, data: bytes) -> None:
        for start in range(0, len(data), RECORD_BYTES):
            self._transport.write(data[start : start + RECORD_BYTES])

    def writelines(self, pieces: Iterable[bytes]) -> None:
        self.write(b"".join(pieces))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)
