"""Stands between every two nodes, to hold back or delay what one sends to the other."""

import asyncio
import contextlib
from collections import defaultdict

from quorumq.chaos.harness.processes import HOST, NodeProcess


class _Direction:
    def __init__(self) -> None:
        self.open = asyncio.Event()
        self.open.set()
        self.delay_s = 0.0

    async def carry(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer):
            with contextlib.suppress(OSError):
                while data := await reader.read(1 << 20):
                    await self.open.wait()
                    if self.delay_s:
                        await asyncio.sleep(self.delay_s)
                    writer.write(data)
                    await writer.drain()
            await self.open.wait()  # a partition also holds back the end of a connection


class PeerProxy:
    def __init__(self) -> None:
        self._directions: defaultdict[tuple[NodeProcess, NodeProcess], _Direction] = defaultdict(
            _Direction
        )
        self._servers: list[asyncio.Server] = []
        self._connections: set[asyncio.Task[None]] = set()

    async def listen(self, port: int, caller: NodeProcess, called: NodeProcess) -> None:
        async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            with contextlib.closing(writer), contextlib.suppress(OSError):
                far_reader, far_writer = await asyncio.open_connection(HOST, called.peer_port)
                await asyncio.gather(
                    self._directions[caller, called].carry(reader, far_writer),
                    self._directions[called, caller].carry(far_reader, writer),
                )

        def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            task = asyncio.create_task(relay(reader, writer))
            self._connections.add(task)
            task.add_done_callback(self._connections.discard)

        self._servers.append(await asyncio.start_server(accept, HOST, port))

    def block(self, sender: NodeProcess, receiver: NodeProcess) -> None:
        """The connections stay open and fall silent, as in a real partition."""
        self._directions[sender, receiver].open.clear()

    def delay(self, sender: NodeProcess, receiver: NodeProcess, seconds: float) -> None:
        self._directions[sender, receiver].delay_s = seconds

    def heal(self) -> None:
        for direction in self._directions.values():
            direction.open.set()
            direction.delay_s = 0

    async def close(self) -> None:
        for server in self._servers:
            server.close()
        for task in self._connections:
            task.cancel()
        await asyncio.gather(*self._connections, return_exceptions=True)
