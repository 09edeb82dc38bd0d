"""Carries the front's calls to the replicated log, each with a deadline of its own."""

import asyncio
import contextlib

from quorumq.cluster.forwarding import NoResult
from quorumq.cluster.host import Host
from quorumq.node.queues.commands import Call, InstallKeys, Unreceive
from quorumq.node.queues.machine import encode_call
from quorumq.node.queues.state import QueueState
from quorumq.node.replicated import ReplicatedQueues
from quorumq.node.sqs.backend import HOLD_S, Answer, Delivered, Unavailable
from quorumq.node.sqs.keyring import Keyring


class Broker:
    def __init__(self, host: Host, queues: ReplicatedQueues, wrapping_key: bytes) -> None:
        self._host, self._queues, self._wrapping_key = host, queues, wrapping_key
        self._loop = asyncio.get_running_loop()
        self._keyring: Keyring | None = None

    @property
    def state(self) -> QueueState:
        return self._queues.state

    async def keyring(self) -> Keyring:
        if self._keyring is None:
            if not self.state.ledger.header.wrapped_keys:
                await self.call(Call(InstallKeys("", Keyring.generate(self._wrapping_key))))
            self._keyring = Keyring(self.state.ledger.header.wrapped_keys, self._wrapping_key)
        return self._keyring

    async def call(self, call: Call, timeout_s: float = HOLD_S) -> Answer | None:
        if not self._host.joined.is_set():
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._host.joined.wait(), timeout_s)
            if not self._host.joined.is_set():
                raise Unavailable("This node has not yet met the rest of its cluster")

        future: asyncio.Future[object] = self._loop.create_future()

        def on_result(result: object) -> None:
            if future.done():
                self._take_back(call, result)
            else:
                future.set_result(result)

        def on_deadline() -> None:
            self._host.abandon(request)
            on_result(NoResult.UNKNOWN)

        request = self._host.submit(encode_call(call), on_result)
        timer = self._loop.call_later(timeout_s, on_deadline)
        try:
            result = await future
        except asyncio.CancelledError:  # the client has gone
            if future.cancelled():
                self._host.abandon(request)
            else:
                self._take_back(call, future.result())
            raise
        finally:
            timer.cancel()
        if result is NoResult.UNKNOWN:
            raise Unavailable("This node could not reach a leader with a majority in time")
        return None if result is NoResult.NOT_APPLIED else result  # type: ignore[return-value]

    def _take_back(self, call: Call, result: object) -> None:
        if isinstance(result, Delivered) and result.deliveries:
            receipts = [delivery.receipt(result.queue_id) for delivery in result.deliveries]
            undo = Call(Unreceive(call.command.queue, receipts))
            self._host.submit(encode_call(undo), lambda _: None)
