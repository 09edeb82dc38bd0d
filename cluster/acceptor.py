"""Accepts a port's connections, and never holds more descriptors than the port's share.

A connection counts from `accept` until its descriptor is closed. It is a stranger until its
protocol trusts it, because it has shown a key or the cluster secret. Some room is always left for
strangers, and when that is full, the oldest make way. So whoever holds connections open without
a secret keeps nobody out.

Several processes may accept on one port. The limits then hold for all of them together, and the one
with the fewest connections goes first, because clients keep theirs open for hours.

The loop's own servers cannot do this. They accept without limit, and say nothing of a connection
until its TLS handshake is over.
"""

import asyncio
import contextlib
import logging
import math
import socket
import ssl
from collections import OrderedDict
from collections.abc import Callable
from itertools import islice

from quorumq.cluster import open_files
from quorumq.cluster.shared_count import SharedCount

HANDSHAKE_S_MAX = 10.0
BATCH = 16  # how many connections one pass of the loop accepts, or closes to make room
REST_S = 0.02  # after making room, so that a flood cannot push a newcomer out before it has spoken
YIELD_S = 0.002  # how long a newcomer is left to a process that has fewer connections
LEFTOVERS_MAX = 4  # how many of those that it has not taken by then are accepted anyway
WARN_EVERY_S = 60

logger = logging.getLogger(__name__)


class Connection(socket.socket):
    """A socket that reports its end, whichever protocol has it by then."""

    def __init__(self, acceptor: "Acceptor", descriptor: int) -> None:
        super().__init__(fileno=descriptor)
        self._acceptor = acceptor
        self._is_trusted = False

    def trust(self) -> None:
        """Keep this connection from being closed to make room, unless too many are trusted."""
        if not self._is_trusted:
            self._is_trusted = self._acceptor.promote(self)

    def close(self) -> None:
        self._acceptor.forget(self)
        super().close()

    def detach(self) -> int:
        """uvloop calls this in place of `close`, once it has closed the descriptor itself."""
        self._acceptor.forget(self)
        return super().detach()


class Acceptor:
    def __init__(
        self,
        trusted_max: int,
        strangers_max: int,
        new_protocol: Callable[[Connection], asyncio.BaseProtocol],
        counts: tuple[SharedCount, SharedCount] | None = None,
    ) -> None:
        """`counts` are of the open connections and the trusted ones, if the port is shared."""
        self._open_count, self._trusted_count = counts or (SharedCount(), SharedCount())
        self._trusted_max, self._new_protocol = trusted_max, new_protocol
        self._open_max = trusted_max + min(strangers_max, open_files.for_strangers())
        self._loop = asyncio.get_running_loop()
        self._listening: dict[socket.socket, ssl.SSLContext | None] = {}
        self._open: set[Connection] = set()  # also those that were told to close and have not yet
        self._trusted: set[Connection] = set()
        self._strangers: OrderedDict[Connection, None] = OrderedDict()  # the oldest first
        self._handshakes: set[asyncio.Task[None]] = set()
        self._warned_at: dict[str, float] = {}  # by the warning's text

    @property
    def is_full(self) -> bool:
        return self._trusted_count.total >= self._trusted_max

    def has_room_for(self, connection: Connection) -> bool:
        if connection in self._trusted or not self.is_full:
            return True
        self._warn_rarely(
            "New clients get a 503, since %d are connected. That is the most that this node's "
            "memory_limit_bytes and its limit on open files allow.",
            self._trusted_max,
        )
        return False

    def listen(self, listening: socket.socket, tls: ssl.SSLContext | None) -> None:
        listening.setblocking(False)
        self._listening[listening] = tls
        self._watch(listening)

    def close(self) -> None:
        """Accept no more connections. Those that are open are closed by their protocols."""
        while self._listening:
            listening, _ = self._listening.popitem()
            self._loop.remove_reader(listening)
            listening.close()

    def promote(self, connection: Connection) -> bool:
        if self.is_full or connection not in self._strangers:
            return False
        del self._strangers[connection]
        self._trusted.add(connection)
        self._update_counts()
        return True

    def forget(self, connection: Connection) -> None:
        self._open.discard(connection)
        self._trusted.discard(connection)
        self._strangers.pop(connection, None)
        self._update_counts()

    def _update_counts(self) -> None:
        self._open_count.own, self._trusted_count.own = len(self._open), len(self._trusted)

    def _watch(self, listening: socket.socket) -> None:
        if listening in self._listening:
            self._loop.add_reader(listening, self._take_turn, listening)

    def _take_turn(self, listening: socket.socket) -> None:
        if self._open_count.total >= self._open_max:
            self._make_room(listening, f"it has {self._open_count.total} already")
        elif self._open_count.own_is_least:
            self._accept(listening, 0)
        else:
            self._loop.remove_reader(listening)
            self._loop.call_later(YIELD_S, self._take_leftovers, listening)

    def _take_leftovers(self, listening: socket.socket) -> None:
        """The process with the fewest may be busy, frozen or still starting."""
        if listening in self._listening:
            self._watch(listening)
            self._accept(listening, LEFTOVERS_MAX)

    def _accept(self, listening: socket.socket, out_of_turn_max: int) -> None:
        for count in range(min(self._open_max - self._open_count.total, BATCH)):
            if count >= out_of_turn_max and not self._open_count.own_is_least:
                return
            try:
                connection = Connection(self, listening.accept()[0].detach())
            except (BlockingIOError, ConnectionAbortedError):
                return
            except OSError as error:  # the whole machine may be out of files or memory
                self._make_room(listening, str(error))
                return
            self._open.add(connection)
            self._strangers[connection] = None
            self._update_counts()
            task = self._loop.create_task(self._shake_hands(connection, self._listening[listening]))
            self._handshakes.add(task)
            task.add_done_callback(self._handshakes.discard)

    async def _shake_hands(self, connection: Connection, tls: ssl.SSLContext | None) -> None:
        try:
            connection.setblocking(False)
            await self._loop.connect_accepted_socket(
                lambda: self._new_protocol(connection),
                connection,
                ssl=tls,
                ssl_handshake_timeout=HANDSHAKE_S_MAX if tls else None,
            )
        except OSError:
            connection.close()

    def _make_room(self, listening: socket.socket, reason: str) -> None:
        """Close the oldest strangers, and rest. Newcomers wait in the kernel's queue meanwhile."""
        for connection in list(islice(self._strangers, BATCH)):
            del self._strangers[connection]
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)  # its transport sees the end, and closes it
        self._loop.remove_reader(listening)
        self._loop.call_later(REST_S, self._watch, listening)
        self._warn_rarely(
            "Port %d has no room for a connection: %s. Closing the oldest that have not "
            "authenticated.",
            listening.getsockname()[1],
            reason,
        )

    def _warn_rarely(self, text: str, *values: object) -> None:
        if self._loop.time() > self._warned_at.get(text, -math.inf) + WARN_EVERY_S:
            self._warned_at[text] = self._loop.time()
            logger.warning(text, *values)
