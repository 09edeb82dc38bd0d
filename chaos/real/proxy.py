"""Stands between every two nodes, to hold back or delay what one sends to the other."""

import asyncio
import contextlib
from collections import defaultdict

from quorumq.chaos.harness.processes import HOST


class _Direction:
    def __init__(self) -> None:
        self.open = asyncio.Event()
        self.open.set()
        self.delay_s = 0.0


class PeerProxy:
    def __init__(self) -> None:
        self._directions: defaultdict[tuple[str, str], _Direction] = defaultdict(_Direction)
        self._servers: list[asyncio.Server] = []
        self._connections: set[asyncio.Task[None]] = set()

    async def listen(self, port: int, caller: str, called: str, called_port: int) -> None:
        def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            task = asyncio.create_task(self._relay(reader, writer, caller, called, called_port))
            self._connections.add(task)
            task.add_done_callback(self._connections.discard)

        self._servers.append(await asyncio.start_server(accept, HOST, port))

    def block(self, sender: str, receiver: str) -> None:
        """Silently, as a real partition does."""
        self._directions[sender, receiver].open.clear()

    def delay(self, sender: str, receiver: str, seconds: float) -> None:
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

    async def _relay(
        self,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
        caller: str,
        called: str,
        port: int,
    ) -> None:
        with contextlib.closing(writer), contextlib.suppress(OSError):
            far_reader, far_writer = await asyncio.open_connection(HOST, port)
            await asyncio.gather(
                self._pump(reader, far_writer, self._directions[caller, called]),
                self._pump(far_reader, writer, self._directions[called, caller]),
            )

    @staticmethod
    async def _pump(
        reader: asyncio.StreamReader, writer: asyncio.StreamWriter, direction: _Direction
    ) -> None:
        with contextlib.closing(writer):
            with contextlib.suppress(OSError):
                while data := await reader.read(1 << 20):
                    await direction.open.wait()
                    if direction.delay_s:
                        await asyncio.sleep(direction.delay_s)
                    writer.write(data)
                    await writer.drain()
            await direction.open.wait()  # nor does news of the end cross a partition
