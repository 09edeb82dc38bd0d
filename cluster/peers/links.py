"""One connection to each peer, under mutual TLS, carrying length-prefixed MessagePack.

A node dials every peer that it knows and has no link to, since a newcomer is known to nobody.
Each side opens with a `Hello`. If both have dialled, the call of the first by name is kept.
"""

import asyncio
import logging
import socket
import ssl
from collections.abc import Mapping
from typing import Protocol, cast

import msgspec

from quorumq.cluster.acceptor import Acceptor, Connection
from quorumq.cluster.peers.address import Address
from quorumq.cluster.peers.messages import Hello, Message, Ping
from quorumq.cluster.peers.secret import Secrets, server_context

FRAME_BYTES_MAX = 16 << 20
BUFFER_BYTES_FULL = 4 << 20
ACCEPTED_LINKS_MAX = 16
STRANGERS_MAX = 256
REDIAL_S = 0.1
REDIAL_SECOND_S = 0.3  # the node whose name sorts second waits longer, so that calls seldom cross
REDIAL_REFUSED_S = 2.0
PING_S = 1.0
SILENT_PINGS_MAX = 5
NAMESAKES_TO_REPORT = 10  # calls under the name of a linked peer, but with another id

logger = logging.getLogger(__name__)
_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Message).decode


class Listener(Protocol):
    def addresses(self) -> Mapping[str, Address]: ...
    def hello(self) -> Hello: ...
    def ping(self) -> Ping: ...
    def objection(self, hello: Hello) -> str | None: ...
    def opened(self, hello: Hello) -> None: ...
    def closed(self, hello: Hello) -> None: ...
    def received(self, hello: Hello, message: Message) -> None: ...


class _Link(asyncio.Protocol):
    def __init__(self, links: "Links", accepted: Connection | None = None) -> None:
        self.dialled = accepted is None
        self.peer: Hello | None = None
        self.has_room = True
        self.refused = False
        self.silent_pings = self.namesakes = 0
        self.ended = asyncio.Event()
        self._links, self._accepted = links, accepted
        self._buffer = bytearray()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        if self._accepted:
            self._accepted.trust()  # the handshake has shown that it holds the secret
        self._transport = cast(asyncio.Transport, transport)
        self._transport.set_write_buffer_limits(BUFFER_BYTES_FULL)
        self._links.connections.add(self)
        self.send(self._links.listener.hello())
        self.send(self._links.listener.ping())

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
        """Nothing is delivered after this. Forwarding relies on that to apply a command once."""
        if not self.ended.is_set():
            self.ended.set()
            self._links.forget(self)
            self._transport.abort()


class Links:
    def __init__(self, name: str, secrets: Secrets, listener: Listener) -> None:
        self.listener = listener
        self.connections: set[_Link] = set()
        self._name, self._secrets = name, secrets
        self._client_contexts = [secret.tls_context(server_side=False) for secret in secrets]
        self._by_id: dict[int, _Link] = {}
        self._complaints: dict[str, str] = {}

    @property
    def hellos(self) -> dict[str, Hello]:
        return {link.peer.name: link.peer for link in self._by_id.values() if link.peer}

    def send(self, peer: int, message: Message) -> None:
        link = self._by_id.get(peer)
        if link and link.peer and message.since <= link.peer.wire_version:
            link.send(message)

    def has_room(self, peer: int) -> bool:
        return peer in self._by_id and self._by_id[peer].has_room

    def close_all(self) -> None:
        for link in list(self.connections):
            link.close()

    def ping_all(self) -> None:
        for link in self.connections:
            if link.has_room:
                link.send(self.listener.ping())

    async def run(self, listening: socket.socket) -> None:
        acceptor = Acceptor(
            ACCEPTED_LINKS_MAX, STRANGERS_MAX, lambda accepted: _Link(self, accepted)
        )
        acceptor.listen(listening, server_context(self._secrets))
        dialling: dict[str, asyncio.Task[None]] = {}
        try:
            async with asyncio.TaskGroup() as tasks:
                while True:
                    for name in self.listener.addresses().keys() - {self._name}:
                        if name not in dialling or dialling[name].done():
                            dialling[name] = tasks.create_task(self._keep_linked(name))
                    await asyncio.sleep(PING_S)
                    self._close_silent()
                    self.ping_all()
        finally:
            acceptor.close()
            self.close_all()

    def greet(self, link: _Link, hello: Hello) -> None:
        """Accept or refuse a new link, so that at most one remains for each id and name."""
        objection = self.listener.objection(hello)
        for other in list(self._by_id.values()):
            assert other.peer
            if other.peer.node_id == hello.node_id:
                if other.dialled != link.dialled and other.dialled == (self._name < hello.name):
                    link.close()
                    return
            elif other.peer.name != hello.name:
                continue
            elif other.silent_pings <= 2:
                other.namesakes += 1
                if other.namesakes < NAMESAKES_TO_REPORT:  # the old link may be about to close
                    link.close()
                    return
                objection = objection or f"Two nodes answer to the name {hello.name!r}."
            if not objection:
                other.close()
        if objection:
            self._complain(hello.name, objection)
            link.refused = True
            link.close()
            return
        self._complaints.pop(hello.name, None)
        link.peer = hello
        self._by_id[hello.node_id] = link
        self.listener.opened(hello)

    def forget(self, link: _Link) -> None:
        self.connections.discard(link)
        if link.peer:
            del self._by_id[link.peer.node_id]
            self.listener.closed(link.peer)

    async def _keep_linked(self, name: str) -> None:
        """The address is looked up for each call, so a peer is found again when it moves."""
        while address := self.listener.addresses().get(name):
            pause_s = REDIAL_S if self._name < name else REDIAL_SECOND_S
            try:
                hello = self.hellos.get(name)
                link = self._by_id[hello.node_id] if hello else await self._dial(address)
                await link.ended.wait()
                pause_s = REDIAL_REFUSED_S if link.refused else pause_s
            except ssl.SSLCertVerificationError:
                pause_s = REDIAL_REFUSED_S
                if name not in self.hellos:  # while secrets rotate, its own call may have worked
                    self._complain(
                        name,
                        f"Node {name!r} at {address} does not have this node's cluster secret. "
                        "Give every node the same QUORUMQ_CLUSTER_SECRET.",
                    )
            except OSError:
                pass  # it is down, or not up yet
            await asyncio.sleep(pause_s)

    async def _dial(self, address: Address, secret: int = 0) -> _Link:
        try:
            async with asyncio.timeout(SILENT_PINGS_MAX * PING_S):
                _, link = await asyncio.get_running_loop().create_connection(
                    lambda: _Link(self),
                    address.host,
                    address.port,
                    ssl=self._client_contexts[secret],
                    server_hostname=self._secrets[secret].label,
                )
        except ssl.SSLCertVerificationError:
            if secret + 1 == len(self._secrets):
                raise
            return await self._dial(address, secret + 1)
        return link

    def _close_silent(self) -> None:
        """TCP would take minutes to notice a connection that has died."""
        for link in list(self.connections):
            link.silent_pings += 1
            if link.silent_pings > SILENT_PINGS_MAX:
                link.close()

    def _complain(self, name: str, complaint: str) -> None:
        if self._complaints.get(name) != complaint:
            self._complaints[name] = complaint
            logger.error("%s", complaint)
