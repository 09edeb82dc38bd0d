"""Carries calls to the replicated log, each with a deadline of its own."""

import asyncio
from collections.abc import Callable
from typing import Protocol, cast

from quorumq.cluster.forwarding import NoResult, Request
from quorumq.node.queues.commands import Call, Unreceive
from quorumq.node.queues.machine import encode_call
from quorumq.node.sqs.backend import Answer, Delivered, Unavailable


class ReplicatedLog(Protocol):
    taking_part: asyncio.Event

    def submit(self, command: bytes, on_result: Callable[[object], None]) -> Request: ...
    def abandon(self, request: Request) -> None: ...


class Calls:
    def __init__(self, log: ReplicatedLog) -> None:
        self._log = log
        self._loop = asyncio.get_running_loop()
        self._long_polls: dict[Request, Callable[[NoResult], None]] = {}

    async def call(self, call: Call, timeout_s: float, long_poll: bool) -> Answer | None:
        deadline = self._loop.time() + timeout_s
        while not self._log.taking_part.is_set():
            try:
                await asyncio.wait_for(self._log.taking_part.wait(), deadline - self._loop.time())
            except TimeoutError:
                raise Unavailable("This node is not taking part in a cluster yet") from None

        future: asyncio.Future[object] = self._loop.create_future()

        def on_result(result: object) -> None:
            if future.done():
                self._take_back(call, result)
            else:
                future.set_result(result)

        def give_up(result: NoResult) -> None:
            self._log.abandon(request)
            on_result(result)

        request = self._log.submit(encode_call(call), on_result)
        timer = self._loop.call_at(deadline, give_up, NoResult.UNKNOWN)
        if long_poll:
            self._long_polls[request] = give_up
        try:
            result = await future
        except asyncio.CancelledError:  # the client has gone
            if future.cancelled():
                self._log.abandon(request)
            else:
                self._take_back(call, future.result())
            raise
        finally:
            timer.cancel()
            self._long_polls.pop(request, None)
        if result is NoResult.UNKNOWN:
            raise Unavailable("This node could not reach a leader with a majority in time")
        return None if result is NoResult.NOT_APPLIED else cast(Answer, result)

    def end_long_polls(self) -> None:
        for give_up in list(self._long_polls.values()):
            give_up(NoResult.NOT_APPLIED)

    def _take_back(self, call: Call, result: object) -> None:
        if isinstance(result, Delivered) and result.deliveries and self._log.taking_part.is_set():
            receipts = [delivery.receipt(result.queue_id) for delivery in result.deliveries]
            undo = Call(Unreceive(call.command.queue, receipts))
            self._log.submit(encode_call(undo), lambda _: None)
