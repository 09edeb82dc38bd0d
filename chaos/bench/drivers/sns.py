"""Publishes to a topic in SNS's query protocol, and consumes its subscribed queues in SQS's JSON.

The benchmark's usual bodies are letters and digits, so `send` does not escape them.
"""

import uuid
from urllib.parse import quote, urlencode

import msgspec

from quorumq.chaos.bench.drivers.aws_http import FORM
from quorumq.chaos.bench.drivers.driver import SEQ_DIGITS, Received, Refused
from quorumq.chaos.bench.drivers.sqs import ALTERED, Sqs
from quorumq.chaos.bench.drivers.sqs_query import text_in

PUBLISH_BYTES_MAX = 256 << 10  # for one message or a whole batch, on a topic with default settings

_VERSION = "2010-03-31"
_ENTRY = b"&PublishBatchRequestEntries.member.%d.Id=%d"
_ENTRY += b"&PublishBatchRequestEntries.member.%d.Message=%b"


class _Envelope(msgspec.Struct, rename="pascal", gc=False):
    topic_arn: str
    message: str


_decode = msgspec.json.Decoder(_Envelope).decode


class Sns(Sqs):
    form_service = "sns"

    def prepare(self) -> None:
        super().prepare()
        self.topic = f"Version={_VERSION}&TopicArn={quote(self.load.topic_arn, safe='')}".encode()

    async def ask_sns(self, action: str, **parameters: str) -> bytes:
        form = urlencode({"Action": action, "Version": _VERSION} | parameters)
        return await self.call(FORM, form.encode())

    async def create(self) -> None:
        """What it has made is noted in the load, so a retry goes on from there."""
        await super().create()
        load = self.load
        if not load.topic_arn:
            created = await self.ask_sns("CreateTopic", Name=f"bench-{uuid.uuid4().hex[:12]}")
            load.topic_arn = text_in(created, b"TopicArn").decode()
        delivery = {
            "Attributes.entry.1.key": "RawMessageDelivery",
            "Attributes.entry.1.value": "true" if load.fanout == "raw" else "false",
        }
        for url in load.queue_urls[len(load.subscription_arns) :]:
            found = await self.ask("GetQueueAttributes", QueueUrl=url, AttributeNames=["QueueArn"])
            queue = {"Protocol": "sqs", "Endpoint": found["Attributes"]["QueueArn"]}
            answer = await self.ask_sns("Subscribe", TopicArn=load.topic_arn, **queue, **delivery)
            load.subscription_arns.append(text_in(answer, b"SubscriptionArn").decode())

    async def destroy(self) -> None:
        await self.ask_sns("DeleteTopic", TopicArn=self.load.topic_arn)
        await super().destroy()

    async def send(self, bodies: list[bytes]) -> None:
        await self.publish(bodies, call_id=int(bodies[0][:SEQ_DIGITS]))

    async def publish(self, escaped: list[bytes], call_id: int | None = None) -> None:
        if len(escaped) == 1:
            await self.call(FORM, b"Action=Publish&%b&Message=%b" % (self.topic, *escaped), call_id)
            return
        entries = b"".join([_ENTRY % (n, n, n, body) for n, body in enumerate(escaped, 1)])
        answer = await self.call(FORM, b"Action=PublishBatch&%b%b" % (self.topic, entries), call_id)
        if answer.count(b"<MessageId>") != len(escaped):
            raise Refused(f"PublishBatch: {answer[-160:]!r}")

    async def receive(self) -> Received:
        messages = await super().receive()
        if self.load.fanout == "raw":
            return messages
        return [(self._opened(envelope), handle) for envelope, handle in messages]

    def _opened(self, text: bytes) -> bytes:
        try:
            envelope = _decode(text)
        except msgspec.DecodeError:
            return ALTERED
        return envelope.message.encode() if envelope.topic_arn == self.load.topic_arn else ALTERED
