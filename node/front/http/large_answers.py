"""Makes and sends large answers, within limits on time and the memory that all of them take.

Large answers are made one at a time, and only while those that clients have yet to read leave
room. The one whose turn it is cuts off clients that lag, so they keep nobody out for long. Small
answers and parked long polls never come here.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable

from quorumq.node.seam import Unavailable

UNSENT_BYTES_MAX = 64 << 20  # the answer that is being made comes on top
SILENCE_S_MAX = 30
# These two apply while another answer waits for room.
CROWDED_SILENCE_S_MAX = 2
CROWDED_SENDING_S_MAX = 30

_PIECE_BYTES = 128 << 10
_BUFFERED_BYTES_MAX = 64 << 10
_REST_S_PER_BYTE = 0.002 / (1 << 20)  # after making an answer, the loop is left to everyone else
_ROOM_CHECK_S = 0.01


class Answers:
    """What all of a node's large answers share."""

    def __init__(self) -> None:
        self.turn = asyncio.Lock()
        self.unsent_bytes = 0
        self.being_sent: set[_Sending] = set()

    async def make_room(self) -> None:
        while self.unsent_bytes >= UNSENT_BYTES_MAX:
            for sending in list(self.being_sent):
                sending.cut_off_if_lagging()
            await asyncio.sleep(_ROOM_CHECK_S)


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


class LargeAnswer:
    """Its steps are `wait_for_turn`, `fill`, `end_turn` and `send`."""

    def __init__(self, answers: Answers) -> None:
        self.undo: Callable[[], None] | None = None  # for when the client does not get it
        self._answers = answers
        self._has_turn = False
        self._content = b""

    @property
    def size(self) -> int:
        return len(self._content)

    async def wait_for_turn(self, timeout_s: float) -> None:
        """Call `end_turn` afterwards, even if this fails."""
        try:
            async with asyncio.timeout(timeout_s):
                self._has_turn = await self._answers.turn.acquire()
                await self._answers.make_room()
        except TimeoutError:
            raise Unavailable("This node has too many large answers under way") from None

    def fill(self, content: bytes) -> None:
        self._content = content

    def end_turn(self) -> None:
        if self._has_turn:
            self._has_turn = False
            rest_s = self.size * _REST_S_PER_BYTE
            asyncio.get_running_loop().call_later(rest_s, self._answers.turn.release)

    def take_back(self) -> None:
        undo, self.undo = self.undo, None
        if undo:
            undo()

    async def send(
        self, transport: asyncio.Transport, write: Callable[[bytes], Awaitable[None]]
    ) -> None:
        """`write` returns once the transport has room again.

        It goes in pieces, because a TLS transport takes one write of any size, and then reports
        neither that it holds the bytes nor how the client gets on.
        """
        answers, size, sending = self._answers, self.size, _Sending(transport)
        answers.unsent_bytes += size
        answers.being_sent.add(sending)
        try:
            if not transport.is_closing():
                transport.set_write_buffer_limits(_BUFFERED_BYTES_MAX)  # TLS would allow far more
            for start in range(0, size, _PIECE_BYTES):
                if transport.is_closing():
                    raise ConnectionResetError
                if start + _PIECE_BYTES >= size:
                    self.undo = None  # from here on, the client may have all of it
                await write(self._content[start : start + _PIECE_BYTES])
                sending.moved_at = time.monotonic()
        finally:
            sending.end()
            answers.being_sent.remove(sending)
            answers.unsent_bytes -= size
            self._content = b""
            self.take_back()
