"""Carries calls to the replicated log, each with a deadline of its own."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

from quorumq.cluster.raft.forwarding import NoResult, Request
from quorumq.node.queues.commands import Call, Unreceive
from quorumq.node.queues.machine import encode_call
from quorumq.node.seam import Answer, Delivered, Unavailable

DEADLINE_STEP_S = 0.1  # deadlines are rounded up to this, so that many calls share a timer


class ReplicatedLog(Protocol):
    taking_part: asyncio.Event

    def submit(self, command: bytes, on_result: Callable[[object], None]) -> Request: ...
    def abandon(self, request: Request) -> None: ...


class Calls:
    def __init__(self, log: ReplicatedLog) -> None:
        self._log = log
        self._loop = asyncio.get_running_loop()
        self._open: dict[int, dict[Request, bool]] = {}  # by deadline: is each a long poll?

    async def call(self, call: Call, timeout_s: float, long_poll: bool) -> Answer | None:
        deadline = self._loop.time() + timeout_s
        while not self._log.taking_part.is_set():
            try:
                await asyncio.wait_for(self._log.taking_part.wait(), deadline - self._loop.time())
            except TimeoutError:
                raise Unavailable("This node is not taking part in a cluster yet") from None

        future: asyncio.Future[Answer | NoResult] = self._loop.create_future()
        request = self._log.submit(encode_call(call), partial(self._settle, call, future))
        step = int(deadline / DEADLINE_STEP_S) + 1
        if (due_together := self._open.get(step)) is None:
            due_together = self._open[step] = {}
            self._loop.call_at(step * DEADLINE_STEP_S, self._time_out, step)
        due_together[request] = long_poll
        try:
            result = await future
        except asyncio.CancelledError:  # the client has gone
            if future.cancelled():
                self._log.abandon(request)
            else:
                self.take_back(call.command.queue, future.result())
            raise
        finally:
            del due_together[request]
        if not isinstance(result, NoResult):
            return result
        if result is NoResult.UNKNOWN:
            raise Unavailable("This node could not reach a leader with a majority in time")
        return None

    def take_back(self, queue_name: str, result: object) -> None:
        if isinstance(result, Delivered) and result.deliveries and self._log.taking_part.is_set():
            receipts = [delivery.receipt(result.queue_id) for delivery in result.deliveries]
            self._log.submit(encode_call(Call(Unreceive(queue_name, receipts))), lambda _: None)

    def end_long_polls(self) -> None:
        for requests in self._open.values():
            for request, long_poll in requests.items():
                if long_poll:
                    self._give_up(request, NoResult.NOT_APPLIED)

    def _time_out(self, step: int) -> None:
        for request in self._open.pop(step):
            self._give_up(request, NoResult.UNKNOWN)

    def _give_up(self, request: Request, result: NoResult) -> None:
        self._log.abandon(request)
        request.on_result(result)

    def _settle(self, call: Call, future: asyncio.Future[Any], result: object) -> None:
        if future.done():
            self.take_back(call.command.queue, result)
        else:
            future.set_result(result)
