"""Drives a RabbitMQ quorum queue, or a fanout exchange with several."""

import struct
from urllib.parse import SplitResult

from quorumq.chaos.bench.drivers.driver import BrokerDriver, Received, Refused

_FRAME_HEAD = struct.Struct(">BxxI")
_EXCHANGE = b"bench"


def _short(text: bytes) -> bytes:
    return bytes([len(text)]) + text


def _named(name: bytes) -> bytes:
    """A method on a queue or an exchange starts with a reserved short, and then the name."""
    return b"\0\0" + _short(name)


class Amqp(BrokerDriver):
    """The few AMQP 0-9-1 frames a quorum queue needs, without a client library's cost."""

    MAX_BODY = 131072 - 8
    ACK, NACK, DELIVER = (60, 80), (60, 120), (60, 60)
    # These are nack, return, cancel, connection.close and channel.close.
    FAILURES = NACK, (60, 50), (60, 30), (10, 50), (20, 40)

    async def connect(self, url: SplitResult) -> None:
        self.arrived: Received = []
        self.pending: list[int] = []  # publishes that are not yet confirmed
        self.tag = b""  # of the delivery that is being read
        self.parts: list[bytes] = []  # of its body
        self.published, self.consuming = 0, False
        self.queues = [b"bench%d" % n for n in range(self.load.copies)]
        # The default exchange has no name, and routes by a queue's.
        exchange, key = (_EXCHANGE, b"") if self.load.fanout else (b"", self.queues[0])
        self.publish = self.method(60, 40, _named(exchange) + _short(key) + b"\x01")  # mandatory
        header = struct.pack(">HHQHB", 60, 0, self.load.size, 0x1000, 2)  # persistent
        self.publish += self.frame(2, header)  # every body has the same size
        self.ack = self.method(*self.ACK, bytes(8) + b"\x01")  # for all up to a tag
        await super().connect(url)
        await self.rpc(b"AMQP\0\0\x09\x01")
        await self.rpc(self.method(10, 11, b"\0\0\0\0\x05PLAIN\0\0\0\x0c\0guest\0guest\x05en_US"))
        tune = self.method(10, 31, struct.pack(">HIH", 1, self.MAX_BODY + 8, 0))
        await self.rpc(tune + self.method(10, 40, b"\x01/\0\0"))  # connection.open
        await self.rpc(self.method(20, 10, b"\0"))  # channel.open
        await self.rpc(self.method(85, 10, b"\0"))  # confirm.select

    @staticmethod
    def frame(kind: int, payload: bytes, channel: int = 1) -> bytes:
        return b"%b%b\xce" % (struct.pack(">BHI", kind, channel, len(payload)), payload)

    def method(self, group: int, number: int, fields: bytes) -> bytes:
        return self.frame(1, struct.pack(">HH", group, number) + fields, channel=int(group != 10))

    async def rpc(self, data: bytes) -> None:
        self.answered = False
        self.write(data)
        while not self.answered:
            await self.news()

    def data_received(self, data: bytes) -> None:
        buffer, at = self.buffer + data, 0
        while at + 8 <= len(buffer):
            kind, size = _FRAME_HEAD.unpack_from(buffer, at)
            if (end := at + 8 + size) > len(buffer):
                break
            self.on_frame(kind, buffer[at + 7 : end - 1])
            at = end
        self.buffer = buffer[at:]
        self.wake()

    def on_frame(self, kind: int, payload: bytes) -> None:
        if kind == 2:
            self.missing = int.from_bytes(payload[4:12])
        elif kind == 3:
            self.parts.append(payload)
            self.missing -= len(payload)
            if not self.missing:
                self.arrived.append((b"".join(self.parts), self.tag))
                self.parts.clear()
        elif kind == 1:
            method = struct.unpack_from(">HH", payload)
            if method == self.DELIVER:
                self.tag = payload[5 + payload[4] :][:8]
            elif method == self.ACK:
                tag, multiple = struct.unpack_from(">QB", payload, 4)
                self.pending = [t for t in self.pending if (t > tag if multiple else t != tag)]
            elif method in self.FAILURES:
                self.wake(Refused(method, payload[4:120] if method != self.NACK else "nack"))
            else:
                self.answered = True

    async def create(self) -> None:
        await self.destroy()
        durable = b"\x02"
        table = b"\x0cx-queue-typeS\0\0\0\x06quorum\x1bx-quorum-initial-group-sizeI\0\0\0\x03"
        settings = durable + len(table).to_bytes(4) + table
        for queue in self.queues:
            await self.rpc(self.method(50, 10, _named(queue) + settings))  # queue.declare
        if self.load.fanout:
            exchange = _named(_EXCHANGE) + _short(b"fanout") + durable + bytes(4)
            await self.rpc(self.method(40, 10, exchange))  # exchange.declare
            for queue in self.queues:
                binding = _named(queue) + _short(_EXCHANGE) + bytes(6)
                await self.rpc(self.method(50, 20, binding))  # queue.bind

    async def destroy(self) -> None:
        await self.rpc(self.method(40, 20, _named(_EXCHANGE) + b"\0"))  # exchange.delete
        for queue in self.queues:
            await self.rpc(self.method(50, 40, _named(queue) + b"\0"))  # queue.delete

    async def send(self, bodies: list[bytes]) -> None:
        frames = []
        for body in bodies:
            frames.append(self.publish)
            for at in range(0, len(body), self.MAX_BODY):
                frames.append(self.frame(3, body[at : at + self.MAX_BODY]))
            self.published += 1
            self.pending.append(self.published)
        self.write(b"".join(frames))
        while self.pending or self.error:
            await self.news()

    async def receive(self) -> Received:
        if not self.consuming:
            await self.rpc(self.method(60, 10, struct.pack(">IHB", 0, self.per_call, 0)))  # qos
            queue = _named(self.queues[self.queue_number % len(self.queues)])
            await self.rpc(self.method(60, 20, queue + bytes(6)))  # consume, with manual acks
            self.consuming = True
        while not self.arrived:
            await self.news()
        arrived, self.arrived = self.arrived, []
        return arrived

    async def delete(self, messages: Received) -> None:
        self.write(self.ack[:11] + messages[-1][1] + self.ack[19:])  # AMQP has no reply to an ack
