"""Drives NATS JetStream. It needs the package nats-py."""

import importlib
import uuid
from contextlib import suppress
from typing import Any
from urllib.parse import SplitResult

import msgspec

from quorumq.chaos.bench.drivers.driver import POLL_S, SEQ_DIGITS, BrokerDriver, Received, Refused


class Nats(BrokerDriver):
    """JetStream work queue, through nats-py's core calls (no task or timer per message)."""

    async def connect(self, url: SplitResult) -> None:
        nats = importlib.import_module("nats")

        async def ignore(_: Exception) -> None: ...

        async def closed() -> None:
            self.connection_lost(None)

        self.nc, self.failure = nats.NATS(), nats.errors.Error
        self.inbox = "_INBOX." + uuid.uuid4().hex
        self.arrived: Received = []
        self.replies: list[bytes] = []
        self.pulled = 0  # messages the open pull request may still bring
        try:
            await self.nc.connect(
                url.geturl(), allow_reconnect=False, error_cb=ignore, closed_cb=closed
            )
            await self.nc.subscribe(self.inbox + ".reply", cb=self.on_reply)
            await self.nc.subscribe(self.inbox + ".pull", cb=self.on_pull)
        except self.failure as error:
            raise Refused(error) from error

    async def on_reply(self, message: Any) -> None:
        self.replies.append(message.data)
        self.wake(Refused(message.headers) if message.headers else None)

    async def on_pull(self, message: Any) -> None:
        if message.reply:
            self.arrived.append((message.data, message.reply))
            self.pulled -= 1
            self.wake()
        else:  # a status line; 408 is the normal end of a long poll
            self.pulled = 0
            self.wake(None if message.headers["Status"] == "408" else Refused(message.headers))

    async def publish(self, subject: str, data: bytes, reply: str, headers: Any = None) -> None:
        try:
            await self.nc.publish(subject, data, self.inbox + reply, headers)
        except self.failure as error:
            raise Refused(error) from error

    async def confirm(self, count: int) -> None:
        while len(self.replies) < count or self.error:
            await self.news()
        replies, self.replies = self.replies, []
        for reply in replies:
            if b'"error"' in reply:
                raise Refused(reply[:200])

    async def api(self, subject: str, request: dict[str, Any] | None = None) -> None:
        body = msgspec.json.encode(request) if request else b""
        await self.publish(f"$JS.API.{subject}", body, ".reply")
        await self.confirm(1)

    async def create(self) -> None:
        with suppress(Refused):
            await self.destroy()
        stream = {"name": "bench", "retention": "workqueue", "storage": "file", "num_replicas": 3}
        await self.api("STREAM.CREATE.bench", stream | {"subjects": ["bench"]})
        ack_wait_ns = self.load.visibility_s * 10**9
        config = {"durable_name": "all", "ack_policy": "explicit", "ack_wait": ack_wait_ns}
        consumer = {"stream_name": "bench", "config": config}
        await self.api("CONSUMER.DURABLE.CREATE.bench.all", consumer)

    async def destroy(self) -> None:
        await self.api("STREAM.DELETE.bench")

    async def send(self, bodies: list[bytes]) -> None:
        dedupe = self.load.is_failover  # it has a cost, and only then are sends retried
        for body in bodies:
            headers = {"Nats-Msg-Id": body[:SEQ_DIGITS].decode()} if dedupe else None
            await self.publish("bench", body, ".reply", headers)
        await self.confirm(len(bodies))

    async def receive(self) -> Received:
        if not self.pulled and not self.arrived:
            self.pulled = self.per_call
            request = b'{"batch":%d,"expires":%d}' % (self.per_call, POLL_S * 10**9)
            await self.publish("$JS.API.CONSUMER.MSG.NEXT.bench.all", request, ".pull")
        while (self.pulled and not self.arrived) or self.error:
            await self.news()
        arrived, self.arrived = self.arrived, []
        return arrived

    async def delete(self, messages: Received) -> None:
        for _, subject in messages:
            await self.publish(subject, b"+ACK", ".reply")
        await self.confirm(len(messages))

    def close(self) -> None:
        if hasattr(self, "nc"):
            closing = self.loop.create_task(self.nc.close())
            closing.add_done_callback(lambda task: task.cancelled() or task.exception())
