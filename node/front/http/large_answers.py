"""Makes and sends large answers, within limits on time and the memory that all of them take.

Large answers are made one at a time, and only while those that clients have yet to read leave
room. The one whose turn it is cuts off clients that lag, so they keep nobody out for long. Small
answers and parked long polls never come here.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable

from quorumq.node.front.http.messages import Response
from quorumq.node.queues.replies import Done
from quorumq.node.seam import Delivered, Failed

UNSENT_BYTES_MAX = 64 << 20  # the answer that is being made comes on top
SILENCE_S_MAX = 30
# These two apply while another answer waits for room.
CROWDED_SILENCE_S_MAX = 2
CROWDED_SENDING_S_MAX = 30

_PIECE_BYTES = 128 << 10
_BUFFERED_BYTES_MAX = 64 << 10
_REST_S_PER_BYTE = 0.002 / (1 << 20)  # after making an answer, the loop is left to everyone else
_ROOM_CHECK_S = 0.01


class _Sending:
    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._began_at = self.moved_at = time.monotonic()
        self._watch_silence()

    def cut_off_if_lagging(self) -> None:
        now = time.monotonic()
        is_silent = now > self.moved_at + CROWDED_SILENCE_S_MAX
        if is_silent or now > self._began_at + CROWDED_SENDING_S_MAX:
            self._transport.abort()  # losing its connection cancels a request

    def end(self) -> None:
        self._timer.cancel()

    def _watch_silence(self) -> None:
        left_s = self.moved_at + SILENCE_S_MAX - time.monotonic()
        if left_s > 0:
            self._timer = asyncio.get_running_loop().call_later(left_s, self._watch_silence)
        else:
            self._transport.abort()


class LargeAnswers:
    def __init__(self, take_back: Callable[[Delivered | None], None]) -> None:
        self.turn = asyncio.Lock()
        self._take_back = take_back
        self._unsent_bytes = 0
        self._being_sent: set[_Sending] = set()

    async def make_room(self) -> None:
        while self._unsent_bytes >= UNSENT_BYTES_MAX:
            for sending in list(self._being_sent):
                sending.cut_off_if_lagging()
            await asyncio.sleep(_ROOM_CHECK_S)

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
        size, sending = len(response.content), _Sending(transport)
        self._unsent_bytes += size
        self._being_sent.add(sending)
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
            self._being_sent.remove(sending)
            self._unsent_bytes -= size
            self._take_back(response.leased)
            response.content, response.leased = b"", None


class Turn:
    """One request's turn to make a large answer. Call `end`, even if `wait` has failed."""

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
                self._is_held = await self._answers.turn.acquire()
                await self._answers.make_room()
        except TimeoutError:
            return Failed("This node has too many large answers under way")
        finally:
            impatience.cancel()
        return Done()

    def end(self, answer_bytes: int) -> None:
        if self._is_held:
            self._is_held = False
            rest_s = answer_bytes * _REST_S_PER_BYTE
            asyncio.get_running_loop().call_later(rest_s, self._answers.turn.release)
