"""Makes and sends large answers, within limits on time and the memory that all of them take.

A front makes large answers one at a time, and only while those that the node's clients have yet to
read leave room. While one waits for room, clients that lag are cut off, so they keep nobody out for
long. Small answers and parked long polls never come here.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable

from quorumq.node.front.http.messages import Response
from quorumq.node.front.http.shared_counts import SharedCounts
from quorumq.node.queues.replies import Done
from quorumq.node.seam import Delivered, Failed

UNSENT_BYTES_MAX = 64 << 20  # for a node; the last answer to be let in comes on top
MAKING_BYTES = 24 << 20  # what an answer counts as until it is made, so at most three are at once
SILENCE_S_MAX = 30
# These two apply while another answer waits for room.
CROWDED_SILENCE_S_MAX = 2
CROWDED_SENDING_S_MAX = 30

_PIECE_BYTES = 32 << 10
_BUFFERED_BYTES_MAX = 16 << 10
_REST_S_PER_BYTE = 0.002 / (1 << 20)  # after making an answer, the loop is left to everyone else
_ROOM_CHECK_S = 0.002
_LAG_CHECK_S = 0.05
_NOT_IN_LINE = 1 << 62  # subtracted from the time, so that 0 comes after every front that waits


class _Sending:
    def __init__(self, transport: asyncio.Transport, is_crowded: Callable[[], bool]) -> None:
        self._transport, self._is_crowded = transport, is_crowded
        self._began_at = self.moved_at = time.monotonic()
        self._watch()

    def end(self) -> None:
        self._timer.cancel()

    def _watch(self) -> None:
        now = time.monotonic()
        silent_s, sending_s = now - self.moved_at, now - self._began_at
        lags = silent_s > CROWDED_SILENCE_S_MAX or sending_s > CROWDED_SENDING_S_MAX
        if silent_s > SILENCE_S_MAX or (lags and self._is_crowded()):
            self._transport.abort()  # losing its connection cancels a request
        else:
            self._timer = asyncio.get_running_loop().call_later(_LAG_CHECK_S, self._watch)


class LargeAnswers:
    def __init__(
        self,
        take_back: Callable[[Delivered | None], None],
        counts: SharedCounts,
        buffer_bytes: int = UNSENT_BYTES_MAX,
    ) -> None:
        self._bytes_max = min(buffer_bytes, UNSENT_BYTES_MAX)
        self._slot = asyncio.Lock()
        self._take_back = take_back
        self._bytes, self._place = counts.answer_bytes, counts.place_in_line

    async def take_slot(self) -> None:
        """Of the fronts that wait for room, the one that has waited longest goes first."""
        await self._slot.acquire()
        self._place.own = time.monotonic_ns() - _NOT_IN_LINE
        try:
            while self._bytes.total >= self._bytes_max or not self._place.own_is_least:
                await asyncio.sleep(_ROOM_CHECK_S)
            self._bytes.own += MAKING_BYTES
        except asyncio.CancelledError:
            self._slot.release()
            raise
        finally:
            self._place.own = 0

    def free_slot(self) -> None:
        self._bytes.own -= MAKING_BYTES
        self._slot.release()

    async def send(
        self,
        response: Response,
        transport: asyncio.Transport,
        write: Callable[[bytes], Awaitable[None]],
    ) -> None:
        """`write` returns once the transport has room again.

        The content goes in pieces, because a TLS transport takes one write of any size, and then
        reports neither that it holds the bytes nor how the client gets on.
        """
        size, sending = len(response.content), _Sending(transport, self._is_crowded)
        self._bytes.own += size
        try:
            if not transport.is_closing():
                transport.set_write_buffer_limits(_BUFFERED_BYTES_MAX)  # TLS would allow far more
            for start in range(0, size, _PIECE_BYTES):
                if transport.is_closing():
                    raise ConnectionResetError
                if start + _PIECE_BYTES >= size:
                    response.leased = None  # from here on, the client may have all of it
                await write(response.content[start : start + _PIECE_BYTES])
                sending.moved_at = time.monotonic()
        finally:
            sending.end()
            self._bytes.own -= size
            self._take_back(response.leased)
            response.content, response.leased = b"", None

    def _is_crowded(self) -> bool:
        return self._place.total != 0 and self._bytes.total >= self._bytes_max


class AnswerSlot:
    """One request's permission to make a large answer. Call `end`, even if `wait` has failed."""

    def __init__(self, answers: LargeAnswers) -> None:
        self._answers = answers
        self._is_held = False

    async def wait(
        self, timeout_s: float, patience_s: float, lose_patience: Callable[[], None]
    ) -> Done | Failed:
        """If it takes longer than `patience_s`, it calls `lose_patience` and goes on waiting."""
        impatience = asyncio.get_running_loop().call_later(patience_s, lose_patience)
        try:
            async with asyncio.timeout(timeout_s):
                await self._answers.take_slot()
                self._is_held = True
        except TimeoutError:
            return Failed("This node has too many large answers under way")
        finally:
            impatience.cancel()
        return Done()

    def end(self, answer_bytes: int) -> None:
        if self._is_held:
            self._is_held = False
            rest_s = answer_bytes * _REST_S_PER_BYTE
            asyncio.get_running_loop().call_later(rest_s, self._answers.free_slot)
