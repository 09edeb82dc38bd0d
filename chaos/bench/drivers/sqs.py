"""Drives any SQS endpoint, in AWS JSON 1.0."""

import uuid
from typing import Any
from urllib.parse import SplitResult

import msgspec

from quorumq.chaos.bench.drivers.aws_http import AwsHttp
from quorumq.chaos.bench.drivers.driver import POLL_S, SEQ_DIGITS, Received, Refused

ALTERED = b""  # stands for the body of a message whose attributes came back wrong


class _Attribute(msgspec.Struct, rename="pascal", gc=False):
    data_type: str
    string_value: str = ""


class _Message(msgspec.Struct, rename="pascal", gc=False):
    body: str
    receipt_handle: msgspec.Raw
    message_attributes: dict[str, _Attribute] | None = None


class _Answer(msgspec.Struct, rename="pascal", gc=False):
    messages: list[_Message] = []
    successful: list[msgspec.Raw] = []


_decode = msgspec.json.Decoder(_Answer).decode


class Sqs(AwsHttp):
    """An attribute's value is its message's number and then its name, so a mix-up would show."""

    async def connect(self, url: SplitResult) -> None:
        self.queues = [self.address(queue_url) for queue_url in self.load.queue_urls or [""]]
        self.queue = self.queues[self.queue_number % len(self.queues)]  # the one it consumes
        self.names = [f"attribute{n}" for n in range(self.load.attributes)]
        self.prepare()
        await super().connect(url)

    def address(self, queue_url: str) -> bytes:
        return b'{"QueueUrl":' + msgspec.json.encode(queue_url)

    def prepare(self) -> None:
        """Encode what is the same in every call. A # stands for the message's number."""
        self.poll = b'%b,"MaxNumberOfMessages":%d,"WaitTimeSeconds":%d%b}' % (
            self.queue,
            self.per_call,
            POLL_S,
            b',"MessageAttributeNames":["All"]' if self.names else b"",
        )
        attributes = {name: _Attribute("String", f"#{name}") for name in self.names}
        self.extras = (
            b',"MessageAttributes":' + msgspec.json.encode(attributes) if attributes else b""
        )
        if self.load.groups:
            self.extras += b',"MessageGroupId":"@","MessageDeduplicationId":"#"'

    async def ask(self, action: str, **parameters: object) -> Any:
        answer = await self.call(action.encode(), msgspec.json.encode(parameters))
        return msgspec.json.decode(answer or b"{}")

    async def create(self) -> None:
        attributes = {"VisibilityTimeout": str(self.load.visibility_s)}
        if self.load.groups:
            attributes["FifoQueue"] = "true"
        while len(self.load.queue_urls) < self.load.queues:
            name = f"bench-{uuid.uuid4().hex[:12]}{'.fifo' if self.load.groups else ''}"
            created = await self.ask("CreateQueue", QueueName=name, Attributes=attributes)
            self.load.queue_urls.append(created["QueueUrl"])

    async def destroy(self) -> None:
        while self.load.queue_urls:
            await self.ask("DeleteQueue", QueueUrl=self.load.queue_urls[-1])
            self.load.queue_urls.pop()

    def route(self, bodies: list[bytes]) -> tuple[int, bytes, bytes]:
        """A send's id, queue and group. They follow from its number, so a retry keeps them."""
        first = int(bodies[0][:SEQ_DIGITS])
        turn, queue = divmod(first // len(bodies), len(self.queues))
        return first, self.queues[queue], b"%d" % (turn % (self.load.groups or 1))

    async def send(self, bodies: list[bytes]) -> None:
        call_id, queue, group = self.route(bodies)
        if extras := self.extras.replace(b"@", group):
            field = b'"MessageBody":"%b"%b'
            fields = [field % (body, extras.replace(b"#", body[:SEQ_DIGITS])) for body in bodies]
        else:
            fields = [b'"MessageBody":"%b"' % body for body in bodies]
        await self.one_or_batch(b"SendMessage", fields, call_id, queue)

    async def receive(self) -> Received:
        messages = _decode(await self.call(b"ReceiveMessage", self.poll)).messages
        if self.names:
            return [(self._checked(each), each.receipt_handle) for each in messages]
        return [(each.body.encode(), each.receipt_handle) for each in messages]

    def _checked(self, message: _Message) -> bytes:
        number = message.body[:SEQ_DIGITS]
        sent = {name: _Attribute("String", number + name) for name in self.names}
        return message.body.encode() if message.message_attributes == sent else ALTERED

    async def delete(self, messages: Received) -> None:
        fields = [b'"ReceiptHandle":%b' % handle for _, handle in messages]
        await self.one_or_batch(b"DeleteMessage", fields)

    async def one_or_batch(
        self, action: bytes, fields: list[bytes], call_id: int | None = None, queue: bytes = b""
    ) -> None:
        queue = queue or self.queue
        if len(fields) == 1:
            await self.call(action, b"%b,%b}" % (queue, fields[0]), call_id)
            return
        entries = b",".join([b'{"Id":"%d",%b}' % pair for pair in enumerate(fields)])
        answer = await self.call(
            action + b"Batch", b'%b,"Entries":[%b]}' % (queue, entries), call_id
        )
        if len(_decode(answer).successful) != len(fields):
            raise Refused(f"{action.decode()}Batch: {answer[-160:]!r}")
