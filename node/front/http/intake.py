"""Reads from clients no faster than their requests are taken up.

One pass of the loop reads all that every socket has, and a body counts against its limit only some
passes later. So a crowd could fill the memory before anything refuses it. Here all connections
share a budget, which is renewed once the driver has caught up. When it is spent, a connection gets
one small read, which is enough for a receive or a delete, and the rest of its request waits in the
kernel for its turn.
"""

import asyncio
from collections import OrderedDict
from collections.abc import Callable
from itertools import islice
from typing import cast

from quorumq.node.front.http.bodies import SMALL_BYTES

BUDGET_BYTES = 2 << 20
TURN_BYTES = 256 << 10


class Intake:
    def __init__(self, when_caught_up: Callable[[Callable[[], None]], None]) -> None:
        self.buffer = memoryview(bytearray(TURN_BYTES))  # each read is copied out before the next
        self._when_caught_up = when_caught_up
        self._left_bytes = BUDGET_BYTES
        self._turns: dict[asyncio.Transport, int] = {}  # what these may read beside the budget
        self._line: OrderedDict[asyncio.Transport, None] = OrderedDict()
        self._is_renewing = False

    def lets_read(self, transport: asyncio.Transport) -> bool:
        return self._left_bytes > 0 or self._turns.get(transport, 0) > 0

    def spend(self, transport: asyncio.Transport, size: int) -> None:
        if transport in self._turns:
            self._turns[transport] -= size
        self._left_bytes -= size
        if self._left_bytes < BUDGET_BYTES // 2:  # early, so that steady traffic never waits
            self._renew_soon()

    def line_up(self, transport: asyncio.Transport) -> None:
        transport.pause_reading()
        self._line[transport] = None
        self._renew_soon()

    def _renew_soon(self) -> None:
        if not self._is_renewing:
            self._is_renewing = True
            self._when_caught_up(self._renew)

    def _renew(self) -> None:
        self._is_renewing, self._left_bytes = False, BUDGET_BYTES
        self._turns = dict.fromkeys(islice(self._line, BUDGET_BYTES // TURN_BYTES), TURN_BYTES)
        for transport in self._turns:
            del self._line[transport]
            transport.resume_reading()
        if self._line:
            self._renew_soon()


class Reader(asyncio.BufferedProtocol):
    """Stands between a socket and its protocol, and decides how much is read."""

    def __init__(self, intake: Intake, protocol: asyncio.Protocol) -> None:
        self.protocol, self._intake = protocol, intake

    def get_buffer(self, sizehint: int) -> memoryview:
        buffer = self._whole_buffer()
        return buffer if self._intake.lets_read(self._transport) else buffer[:SMALL_BYTES]

    def buffer_updated(self, nbytes: int) -> None:
        intake, transport = self._intake, self._transport
        was_cut_short = nbytes == SMALL_BYTES and not intake.lets_read(transport)
        intake.spend(transport, nbytes)
        self._pass_on(nbytes)
        if was_cut_short and transport.is_reading():  # unless the protocol has paused it
            intake.line_up(transport)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self.protocol.connection_made(transport)

    def connection_lost(self, exc: Exception | None) -> None:
        self.protocol.connection_lost(exc)

    def eof_received(self) -> bool | None:
        return self.protocol.eof_received()

    def pause_writing(self) -> None:
        self.protocol.pause_writing()

    def resume_writing(self) -> None:
        self.protocol.resume_writing()

    def _whole_buffer(self) -> memoryview:
        return self._intake.buffer

    def _pass_on(self, size: int) -> None:
        self.protocol.data_received(bytes(self._intake.buffer[:size]))


def set_protocol(transport: asyncio.Transport, protocol: asyncio.Protocol) -> None:
    """Give a connection another protocol, and leave its reader in place."""
    if isinstance(reader := transport.get_protocol(), Reader):
        reader.protocol = protocol
    else:  # under TLS, the reader is a layer further down
        transport.set_protocol(protocol)
