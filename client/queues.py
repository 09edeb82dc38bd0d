"""The async client: SQS's actions on queues and messages, and the way to topics."""

import json
import math
from collections.abc import Mapping
from datetime import datetime
from typing import Any, Self, Unpack

from quorumq.client.batching import Batcher
from quorumq.client.consumer import Consumer, ConsumerOptions
from quorumq.client.delays import DELAY_S_MAX, how_to_allow, seconds_until
from quorumq.client.errors import Refused
from quorumq.client.messages import (
    COUNT_NAMES,
    TRACE_HEADER,
    AttributeValue,
    Counts,
    Handler,
    Message,
    Sent,
    attributes_to_wire,
    content_entry,
)
from quorumq.client.parameters import as_text, given
from quorumq.client.topics import TOPICS, Topic, pages
from quorumq.client.transport import Transport, arguments_of

_ALL = ["All"]


class Client:
    @arguments_of(Transport.__init__)
    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        self._transport = Transport(*arguments, **keywords)
        self.endpoints = [str(url) for url in self._transport.endpoints]
        self._queues: dict[str, Queue] = {}  # one for each URL, so that its callers share batches
        self._topics: dict[str, Topic] = {}  # likewise, by ARN

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Finish the calls that wait for a batch, and close the connections."""
        try:
            for queue in list(self._queues.values()):
                await queue._flush()
            for topic in list(self._topics.values()):
                await topic._flush()
        finally:
            await self._transport.close()

    async def call(self, action: str, /, **parameters: Any) -> dict[str, Any]:
        """Any SQS action, with SQS's own names for its parameters and results."""
        return await self._transport.call(action, parameters)

    async def create_queue(self, name: str, **attributes: object) -> "Queue":
        """Create it unless it exists. A name that ends in .fifo makes a FIFO queue."""
        if name.endswith(".fifo"):
            attributes.setdefault("FifoQueue", True)
        answer = await self.call("CreateQueue", QueueName=name, Attributes=as_text(attributes))
        return self._queue_at(answer["QueueUrl"])

    async def queue(self, name: str) -> "Queue":
        """An existing queue, by its name or URL."""
        if "://" in name:
            return self._queue_at(name)
        try:
            return self._queue_at((await self.call("GetQueueUrl", QueueName=name))["QueueUrl"])
        except Refused as error:
            if error.code.endswith(("NonExistentQueue", "QueueDoesNotExist")):
                raise Refused(error.code, f"There is no queue named {name!r}.") from None
            raise

    async def list_queues(self, prefix: str = "") -> list[str]:
        """The names of the queues that start with `prefix`."""
        request: dict[str, Any] = {"QueueNamePrefix": prefix} if prefix else {}
        names = []
        while True:
            page = await self.call("ListQueues", MaxResults=1000, **request)
            names += [url.rpartition("/")[2] for url in page.get("QueueUrls", ())]
            if not page.get("NextToken"):
                return names
            request["NextToken"] = page["NextToken"]

    async def create_topic(self, name: str, **attributes: object) -> Topic:
        """Create it unless it exists. A name that ends in .fifo makes a FIFO topic."""
        if name.endswith(".fifo"):
            attributes.setdefault("FifoTopic", True)
        answer = await self.call(f"{TOPICS}CreateTopic", Name=name, Attributes=as_text(attributes))
        return self._topic_at(answer["TopicArn"])

    async def topic(self, name: str) -> Topic:
        """An existing topic, by its name or ARN."""
        arn = name
        if not name.startswith("arn:"):
            cluster = await self.call("QuorumQ.DescribeCluster")
            arn = f"arn:aws:sns:{cluster['Region']}:{cluster['AccountId']}:{name}"
        try:
            answer = await self.call(f"{TOPICS}GetTopicAttributes", TopicArn=arn)
        except Refused as error:
            if error.code == "NotFound":
                raise Refused(error.code, f"There is no topic named {name!r}.") from None
            raise
        return self._topic_at(answer["Attributes"]["TopicArn"])

    async def list_topics(self, prefix: str = "") -> list[str]:
        """The names of the topics that start with `prefix`."""
        found = await pages(self._transport, "ListTopics", "Topics")
        names = (each["TopicArn"].rpartition(":")[2] for each in found)
        return [name for name in names if name.startswith(prefix)]

    def _topic_at(self, arn: str) -> Topic:
        if arn not in self._topics:
            self._topics[arn] = Topic(self._transport, arn)
        return self._topics[arn]

    def _queue_at(self, url: str) -> "Queue":
        if url not in self._queues:
            self._queues[url] = Queue(self._transport, url)
        return self._queues[url]


class Queue:
    def __init__(self, transport: Transport, url: str) -> None:
        self.url, self.name = url, url.rpartition("/")[2]
        self.fifo = self.name.endswith(".fifo")
        self._transport = transport
        self._sends = Batcher(transport, "SendMessageBatch", {"QueueUrl": url})
        self._deletes = Batcher(transport, "DeleteMessageBatch", {"QueueUrl": url})
        self._changes = Batcher(transport, "ChangeMessageVisibilityBatch", {"QueueUrl": url})

    def __repr__(self) -> str:
        return f"<Queue {self.url}>"

    async def send(
        self,
        body: str,
        *,
        attributes: Mapping[str, AttributeValue] | None = None,
        delay_s: float | None = None,
        at: datetime | None = None,
        group_id: str | None = None,
        deduplication_id: str | None = None,
        trace_header: str | None = None,
    ) -> Sent:
        """Hide it for `delay_s`, or until `at`. A time without a zone is local."""
        if at is not None:
            if delay_s is not None:
                raise ValueError("Give either delay_s or at, and not both.")
            delay_s = seconds_until(at)
        delay_s = None if delay_s is None else math.ceil(delay_s)
        entry, size = content_entry(body, attributes)
        if self.fifo and group_id is None:
            raise Refused("MissingParameter", f"A message for {self.name} needs a group_id.")
        entry |= given(
            DelaySeconds=delay_s, MessageGroupId=group_id, MessageDeduplicationId=deduplication_id
        )
        if trace_header:
            entry["MessageSystemAttributes"] = attributes_to_wire({TRACE_HEADER: trace_header})
        try:
            result = await self._sends.submit(entry, size, group_id if self.fifo else None)
        except Refused as error:
            if delay_s and delay_s > DELAY_S_MAX and "DelaySeconds" in str(error):
                reason = f"{error.message} {how_to_allow(self.name, delay_s)}"
                raise Refused(error.code, reason, error.after_retry) from None
            raise
        return Sent(result["MessageId"], result.get("SequenceNumber"))

    async def receive(
        self, count: int = 1, *, wait_s: int = 20, visibility_s: int | None = None
    ) -> list[Message]:
        """Up to `count` messages, as soon as there is one; none after `wait_s`."""
        answer = await self._call(
            "ReceiveMessage",
            MaxNumberOfMessages=count,
            WaitTimeSeconds=wait_s,
            VisibilityTimeout=visibility_s,
            MessageSystemAttributeNames=_ALL,
            MessageAttributeNames=_ALL,
        )
        return [Message.from_wire(wire, self.name) for wire in answer.get("Messages", ())]

    async def delete(self, message: Message) -> None:
        await self._deletes.submit({"ReceiptHandle": message.receipt_handle})

    async def change_visibility(self, message: Message, timeout_s: int) -> None:
        """Hide it for `timeout_s` from now. 0 releases it."""
        await self._change(message, VisibilityTimeout=timeout_s)

    async def give_back(self, message: Message) -> None:
        """Release it untried, so that this receive does not count toward the dead-letter queue.

        A server that does not know the reason ignores it, and still releases the message.
        """
        await self._change(message, VisibilityTimeout=0, QuorumQReason="Unstarted")

    def consumer(self, **options: Unpack[ConsumerOptions]) -> Consumer:
        """For `async with queue.consumer() as messages: async for message in messages: ...`."""
        return Consumer(self, **options)

    async def consume(
        self, handler: Handler, concurrency: int = 1, **options: Unpack[ConsumerOptions]
    ) -> None:
        """Call `handler` with each message, until cancelled. Its exceptions mean "try again"."""
        async with self.consumer(**options) as consumer:
            await consumer.run(handler, concurrency)

    async def attributes(self, *names: str) -> dict[str, str]:
        answer = await self._call("GetQueueAttributes", AttributeNames=names or _ALL)
        return dict(answer.get("Attributes", {}))

    async def set_attributes(self, /, **attributes: object) -> None:
        await self._call("SetQueueAttributes", Attributes=as_text(attributes))

    async def counts(self) -> Counts:
        attributes = await self.attributes(*COUNT_NAMES)
        return Counts(*(int(attributes[name]) for name in COUNT_NAMES))

    async def arn(self) -> str:
        return (await self.attributes("QueueArn"))["QueueArn"]

    async def set_dead_letter_queue(self, target: "Queue", max_receives: int = 5) -> None:
        await self.set_attributes(RedrivePolicy=redrive_policy(await target.arn(), max_receives))

    async def redrive(self, to: "Queue | None" = None, *, per_second: int | None = None) -> str:
        """Start moving these dead letters back, or to `to`. Returns the move task's handle."""
        request = given(
            SourceArn=await self.arn(),
            DestinationArn=await to.arn() if to else None,
            MaxNumberOfMessagesPerSecond=per_second,
        )
        return str((await self._transport.call("StartMessageMoveTask", request))["TaskHandle"])

    async def purge(self) -> None:
        await self._call("PurgeQueue")

    async def delete_queue(self) -> None:
        await self._call("DeleteQueue")

    async def _call(self, action: str, **parameters: Any) -> dict[str, Any]:
        return await self._transport.call(action, given(QueueUrl=self.url, **parameters))

    async def _change(self, message: Message, **fields: object) -> None:
        handle = message.receipt_handle
        # Each handle has its own lane, or a slow renewal could arrive after a release and undo it.
        await self._changes.submit({"ReceiptHandle": handle, **fields}, lane=handle)

    async def _flush(self) -> None:
        for batcher in self._sends, self._deletes, self._changes:
            await batcher.flush()


def redrive_policy(target_arn: str, max_receives: int) -> str:
    return json.dumps({"deadLetterTargetArn": target_arn, "maxReceiveCount": max_receives})
