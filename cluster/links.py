"""One connection to each peer, under mutual TLS, carrying length-prefixed MessagePack.

Of two nodes, the one whose name sorts first dials. Each side opens with a `Hello`.
"""

import asyncio
import logging
import socket
import ssl
from collections.abc import Mapping
from typing import Protocol, cast

import msgspec

from quorumq.cluster.address import Address
from quorumq.cluster.messages import Hello, Message, Ping
from quorumq.cluster.secret import ClusterSecret

FRAME_BYTES_MAX = 16 << 20
BUFFER_BYTES_FULL = 4 << 20
REDIAL_S = 0.1
REDIAL_REFUSED_S = 2.0
PING_S = 1.0
SILENT_PINGS_MAX = 5

logger = logging.getLogger(__name__)
_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Message).decode


class Listener(Protocol):
    def hello(self) -> Hello: ...
    def objection(self, hello: Hello) -> str | None: ...
    def opened(self, hello: Hello) -> None: ...
    def closed(self, hello: Hello) -> None: ...
    def received(self, hello: Hello, message: Message) -> None: ...


class _Link(asyncio.Protocol):
    def __init__(self, links: "Links") -> None:
        self.peer: Hello | None = None
        self.has_room = True
        self.refused = False
        self.silent_pings = 0
        self.ended = asyncio.Event()
        self._links = links
        self._buffer = bytearray()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._transport.set_write_buffer_limits(BUFFER_BYTES_FULL)
        self._links.connections.add(self)
        self.send(self._links.listener.hello())

    def connection_lost(self, exc: Exception | None) -> None:
        self.close()

    def pause_writing(self) -> None:
        self.has_room = False

    def resume_writing(self) -> None:
        self.has_room = True

    def data_received(self, data: bytes) -> None:
        self.silent_pings = 0
        buffer = self._buffer
        buffer += data
        while len(buffer) >= 4 and not self.ended.is_set():
            end = 4 + int.from_bytes(buffer[:4])
            if end > FRAME_BYTES_MAX:
                self.close()
            if len(buffer) < end:
                return
            frame = buffer[4:end]
            del buffer[:end]
            if self.peer:
                self._links.listener.received(self.peer, _decode(frame))
            else:
                self._links.greet(self, msgspec.msgpack.decode(frame, type=Hello))

    def send(self, message: Hello | Message) -> None:
        if not self._transport.is_closing():
            frame = _encode(message)
            self._transport.write(len(frame).to_bytes(4) + frame)

    def close(self) -> None:
        """Nothing is delivered after this, which forwarding relies on."""
        if not self.ended.is_set():
            self.ended.set()
            self._links.forget(self)
            self._transport.abort()


class Links:
    def __init__(
        self, name: str, listed: Mapping[str, Address], secret: ClusterSecret, listener: Listener
    ) -> None:
        self.listener = listener
        self.connections: set[_Link] = set()
        self._name, self._listed, self._secret = name, listed, secret
        self._by_id: dict[int, _Link] = {}
        self._complaints: dict[str, str] = {}

    @property
    def hellos(self) -> dict[str, Hello]:
        return {link.peer.name: link.peer for link in self._by_id.values() if link.peer}

    def send(self, peer: int, message: Message) -> None:
        if link := self._by_id.get(peer):
            link.send(message)

    def has_room(self, peer: int) -> bool:
        return peer in self._by_id and self._by_id[peer].has_room

    def close_all(self) -> None:
        for link in list(self.connections):
            link.close()

    async def run(self, listening: socket.socket) -> None:
        server = await asyncio.get_running_loop().create_server(
            lambda: _Link(self),
            sock=listening,
            ssl=self._secret.tls_context(server_side=True),
            ssl_handshake_timeout=SILENT_PINGS_MAX * PING_S,
        )
        context = self._secret.tls_context(server_side=False)
        try:
            async with asyncio.TaskGroup() as tasks:
                for name in self._listed.keys() - {self._name}:
                    tasks.create_task(self._dial(name, context))
                await self._ping()
        finally:
            server.close()
            self.close_all()

    def greet(self, link: _Link, hello: Hello) -> None:
        if objection := self.listener.objection(hello):
            self._complain(hello.name, objection)
            link.refused = True
            link.close()
            return
        for other in list(self._by_id.values()):
            if other.peer and (
                other.peer.name == hello.name or other.peer.node_id == hello.node_id
            ):
                other.close()
        self._complaints.pop(hello.name, None)
        link.peer = hello
        self._by_id[hello.node_id] = link
        self.listener.opened(hello)

    def forget(self, link: _Link) -> None:
        self.connections.discard(link)
        if link.peer:
            del self._by_id[link.peer.node_id]
            self.listener.closed(link.peer)

    async def _dial(self, name: str, context: ssl.SSLContext) -> None:
        """Keep the link up. The side that does not dial only probes, to spot a wrong secret."""
        loop, address = asyncio.get_running_loop(), self._listed[name]
        dials = self._name < name
        while True:
            pause_s = REDIAL_S if dials else REDIAL_REFUSED_S
            try:
                async with asyncio.timeout(SILENT_PINGS_MAX * PING_S):
                    if dials or name not in self.hellos:
                        transport, link = await loop.create_connection(
                            lambda: _Link(self) if dials else asyncio.Protocol(),
                            address.host,
                            address.port,
                            ssl=context,
                        )
                        if not dials:
                            transport.abort()
                if dials and isinstance(link, _Link):
                    await link.ended.wait()
                    pause_s = REDIAL_REFUSED_S if link.refused else REDIAL_S
            except ssl.SSLCertVerificationError:
                pause_s = REDIAL_REFUSED_S
                self._complain(
                    name,
                    f"Node {name!r} at {address} does not have this node's cluster secret. "
                    "Give every node the same QUORUMQ_CLUSTER_SECRET.",
                )
            except OSError:
                pass  # it is down, or not up yet
            await asyncio.sleep(pause_s)

    async def _ping(self) -> None:
        """Replace a connection that has died silently: TCP would take minutes to notice."""
        while True:
            await asyncio.sleep(PING_S)
            for link in list(self.connections):
                link.silent_pings += 1
                if link.silent_pings > SILENT_PINGS_MAX:
                    link.close()
                elif link.has_room:
                    link.send(Ping())

    def _complain(self, name: str, complaint: str) -> None:
        if self._complaints.get(name) != complaint:
            self._complaints[name] = complaint
            logger.error("%s", complaint)
