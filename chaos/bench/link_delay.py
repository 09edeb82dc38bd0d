"""Puts a cluster's nodes some milliseconds apart, each way, with a proxy on their peer links.

The proxy is a process of its own, so that a busy load generator does not add to the delay.
"""

import asyncio
import contextlib
import selectors
import socket
import subprocess
import sys
from collections import deque
from collections.abc import Iterator
from functools import partial
from typing import cast

from quorumq.chaos.harness.processes import HOST, Cluster


@contextlib.contextmanager
def delayed_links(cluster: Cluster, delay_ms: float) -> Iterator[None]:
    """Enter this before the nodes start."""
    with contextlib.ExitStack() as stack:
        doors = {n: stack.enter_context(socket.create_server((HOST, 0))) for n in cluster.nodes}
        listed = ",".join(f"{n.name}={HOST}:{door.getsockname()[1]}" for n, door in doors.items())
        for node in cluster.nodes:
            node.flags[node.flags.index("--cluster") + 1] = listed
        routes = [f"{door.fileno()}:{node.peer_port}" for node, door in doors.items()]
        command = [sys.executable, "-P", "-m", __name__, str(delay_ms), *routes]
        descriptors = [door.fileno() for door in doors.values()]
        proxy = stack.enter_context(subprocess.Popen(command, pass_fds=descriptors))
        stack.callback(proxy.kill)
        yield


class _End(asyncio.Protocol):
    """What it reads is written at the far end after the delay. Many reads can be on their way."""

    far: "_End"

    def __init__(self, delay_s: float) -> None:
        self._delay_s, self._loop = delay_s, asyncio.get_running_loop()
        self._on_the_way: deque[bytes] = deque()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.transport.pause_reading()  # until the far end is connected too

    def data_received(self, data: bytes) -> None:
        self._on_the_way.append(data)
        self._loop.call_later(self._delay_s, self._arrive)

    def connection_lost(self, exc: Exception | None) -> None:
        self.data_received(b"")

    def pause_writing(self) -> None:
        self.far.transport.pause_reading()

    def resume_writing(self) -> None:
        self.far.transport.resume_reading()

    def _arrive(self) -> None:
        if not (data := self._on_the_way.popleft()):
            self.far.transport.close()
        elif not self.far.transport.is_closing():
            self.far.transport.write(data)


async def _relay(door: socket.socket, port: int, delay_s: float) -> None:
    loop = asyncio.get_running_loop()
    door.setblocking(False)
    while True:
        caller, _ = await loop.sock_accept(door)
        try:
            called = socket.create_connection((HOST, port))
        except OSError:
            caller.close()
            continue
        ends = _End(delay_s), _End(delay_s)
        ends[0].far, ends[1].far = ends[1], ends[0]
        for end, connection in zip(ends, (caller, called), strict=True):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            await loop.create_connection(partial(_same, end), sock=connection)
        for end in ends:
            end.transport.resume_reading()


def _same(end: _End) -> _End:
    return end


async def _serve(delay_ms: str, *routes: str) -> None:
    pairs = [map(int, route.split(":")) for route in routes]
    delay_s = float(delay_ms) / 1000
    await asyncio.gather(*(_relay(socket.socket(fileno=fd), port, delay_s) for fd, port in pairs))


if __name__ == "__main__":
    # select() waits to the microsecond, where epoll and uvloop round to whole milliseconds.
    with contextlib.suppress(KeyboardInterrupt):
        asyncio.SelectorEventLoop(selectors.SelectSelector()).run_until_complete(
            _serve(*sys.argv[1:])
        )
