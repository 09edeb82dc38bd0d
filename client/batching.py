"""Turns concurrent calls into batch requests, and gives each caller its own outcome.

A lone call goes at once. A batch under half full waits only while another request is under way,
and briefly: without that, concurrent callers drift apart until each request carries one or two.

Entries wait in lanes. A named lane is in at most one request at a time, which keeps its order.
"""

import asyncio
import itertools
from collections import deque
from typing import Any, NamedTuple

from quorumq.client.errors import Refused, Unreachable
from quorumq.client.messages import BATCH_ENTRIES_MAX, MESSAGE_BYTES_MAX
from quorumq.client.transport import THROTTLED, Transport

REQUESTS_MAX = 32
LINGER_S_MAX = 0.01

Fields = dict[str, Any]

CAUSED_BY_AN_ENTRY = (
    "InvalidParameterValue",
    "InvalidMessageContents",
    "MissingParameter",
    "BatchRequestTooLong",
    "MalformedInput",  # a field of the wrong type
    # These are SNS's codes.
    "InvalidParameter",
    "ParameterValueInvalid",
    "ValidationError",
)
# A full queue may never have room for a whole batch.
_SPLITS_A_BATCH = (*CAUSED_BY_AN_ENTRY, *THROTTLED)


class _Entry(NamedTuple):
    fields: Fields
    size: int
    outcome: asyncio.Future[Fields]


class Batcher:
    def __init__(
        self,
        transport: Transport,
        action: str,
        address: Fields,
        entries_name: str = "Entries",
        batch_bytes_max: int = MESSAGE_BYTES_MAX,
    ) -> None:
        """An entry of more than `batch_bytes_max` goes alone."""
        self._transport, self._action, self._address = transport, action, address
        self._entries_name, self._batch_bytes_max = entries_name, batch_bytes_max
        self._lanes: dict[str | None, deque[_Entry]] = {}
        self._ready: deque[str | None] = deque()  # lanes that have entries and may go now
        self._requests: set[asyncio.Task[None]] = set()
        self._scheduled = False
        self._linger: asyncio.TimerHandle | None = None

    def submit(
        self, fields: Fields, size: int = 0, lane: str | None = None
    ) -> asyncio.Future[Fields]:
        loop = asyncio.get_running_loop()
        if lane not in self._lanes:
            self._lanes[lane] = deque()
            self._ready.append(lane)
        entry = _Entry(fields, min(size, self._batch_bytes_max), loop.create_future())
        self._lanes[lane].append(entry)
        if not self._scheduled:
            self._scheduled = True
            loop.call_soon(self._dispatch)
        return entry.outcome

    async def flush(self) -> None:
        self._dispatch()
        while self._requests:
            await asyncio.wait(self._requests)

    def _dispatch(self, overdue: bool = False) -> None:
        self._scheduled = False
        while self._ready and len(self._requests) < REQUESTS_MAX:
            if self._requests and not (overdue or self._can_half_fill_a_batch()):
                loop = asyncio.get_running_loop()
                self._linger = self._linger or loop.call_later(LINGER_S_MAX, self._dispatch, True)
                return
            self._start_request()
        if self._linger:
            self._linger.cancel()
            self._linger = None

    def _can_half_fill_a_batch(self) -> bool:
        lanes = itertools.islice(self._ready, BATCH_ENTRIES_MAX)
        return sum(len(self._lanes[lane]) for lane in lanes) >= BATCH_ENTRIES_MAX // 2

    def _finished(self, request: asyncio.Task[None]) -> None:
        self._requests.discard(request)
        if not request.cancelled():
            self._dispatch()

    def _start_request(self) -> None:
        """Fill one batch from the ready lanes. The named ones are locked until it is answered."""
        batch: list[_Entry] = []
        locked, room = [], self._batch_bytes_max
        while self._ready and len(batch) < BATCH_ENTRIES_MAX:
            lane = self._ready[0]
            waiting = self._lanes[lane]
            if waiting and waiting[0].size > room:
                break
            while waiting and len(batch) < BATCH_ENTRIES_MAX and waiting[0].size <= room:
                entry = waiting.popleft()
                if not entry.outcome.cancelled():
                    batch.append(entry)
                    room -= entry.size
            self._ready.popleft()
            if lane is None:
                self._reopen(lane)
            else:
                locked.append(lane)
        request = asyncio.create_task(self._request(batch, locked))
        self._requests.add(request)
        request.add_done_callback(self._finished)

    def _reopen(self, lane: str | None) -> None:
        if self._lanes[lane]:
            self._ready.append(lane)
        else:
            del self._lanes[lane]

    async def _request(self, batch: list[_Entry], locked: list[str]) -> None:
        try:
            if batch:
                await self._send(batch)
        except Unreachable as error:
            # Waiting entries fail too. Sent later, they could leave a gap in a FIFO group.
            for waiting in self._lanes.values():
                batch += waiting
                waiting.clear()
            _fail(batch, error)
        except Exception as error:
            _fail(batch, error)
        finally:
            for lane in locked:
                self._reopen(lane)

    async def _send(self, batch: list[_Entry]) -> None:
        for number, entry in enumerate(batch):
            entry.fields["Id"] = str(number)
        request = self._address | {self._entries_name: [entry.fields for entry in batch]}
        try:
            answer = await self._transport.call(
                self._action, request, retries_throttled=len(batch) == 1
            )
        except (Refused, TypeError, UnicodeError) as error:
            whole_call = isinstance(error, Refused) and not error.code.endswith(_SPLITS_A_BATCH)
            if whole_call or len(batch) == 1:
                _fail(batch, error)
            else:  # nothing of the request was applied
                for entry in batch:
                    await self._send([entry])
            return
        for result in answer.get("Successful", ()):
            if not (outcome := batch[int(result["Id"])].outcome).done():
                outcome.set_result(result)
        for result in answer.get("Failed", ()):
            _fail([batch[int(result["Id"])]], Refused(result["Code"], result.get("Message", "")))
        _fail(batch, Unreachable(f"The answer to {self._action} left this entry out."))


def _fail(entries: list[_Entry], error: Exception) -> None:
    for entry in entries:
        if not entry.outcome.done():
            entry.outcome.set_exception(error)
