"""Queues and topics that are made for one purpose, and the calls that the errands share."""

import contextlib
import secrets
from collections.abc import AsyncIterator
from typing import Any

from quorumq.client.dead_letters import DeadLetterLink
from quorumq.client.errors import QuorumqError
from quorumq.client.messages import COUNT_NAMES
from quorumq.client.transport import Transport

Json = dict[str, Any]


def arn_of(name: str, service: str = "sqs") -> str:
    return f"arn:aws:{service}:us-east-1:000000000000:{name}"


def dead_letters_to(queue: str, max_receives: int | None = None) -> str:
    return DeadLetterLink(arn_of(queue), max_receives).as_text()


class Scratch:
    def __init__(self, transport: Transport, purpose: str) -> None:
        self.transport, self._prefix = transport, f"quorumq-chaos-{purpose}"
        self._queues: list[str] = []
        self._topics: list[str] = []

    def new_name(self, is_fifo: bool = False) -> str:
        name = f"{self._prefix}-{secrets.token_hex(6)}"
        return f"{name}.fifo" if is_fifo else name

    async def new_queue(self, **attributes: str) -> str:
        self._queues.append(name := self.new_name("FifoQueue" in attributes))
        await self.transport.call("CreateQueue", {"QueueName": name, "Attributes": attributes})
        return name

    async def new_topic(self, **attributes: str) -> str:
        self._topics.append(name := self.new_name("FifoTopic" in attributes))
        await self.on_topic("CreateTopic", name, Name=name, Attributes=attributes)
        return name

    async def subscribe(self, topic: str, queue: str, **attributes: str) -> None:
        subscription = {"Protocol": "sqs", "Endpoint": arn_of(queue), "Attributes": attributes}
        await self.on_topic("Subscribe", topic, **subscription)

    async def remove_all(self) -> None:
        """What a fault keeps it from removing stays behind."""
        for topic in self._topics:
            with contextlib.suppress(QuorumqError):
                await self.on_topic("DeleteTopic", topic)
        for queue in self._queues:
            with contextlib.suppress(QuorumqError):
                await self.on_queue("DeleteQueue", queue)

    async def send(self, queue: str, body: str, **parameters: object) -> None:
        await self.on_queue("SendMessage", queue, MessageBody=body, **parameters)

    async def receive(self, queue: str, visibility_s: int) -> list[Json]:
        options = {"MaxNumberOfMessages": 10, "VisibilityTimeout": visibility_s}
        answer = await self.on_queue("ReceiveMessage", queue, WaitTimeSeconds=1, **options)
        return list(answer.get("Messages", ()))

    async def drain(self, queue: str) -> list[str]:
        """Return the bodies in the order of their first delivery."""
        bodies: dict[str, None] = {}
        while await self.size(queue):
            for message in await self.receive(queue, visibility_s=2):
                bodies[message["Body"]] = None
                entry = {"Id": "1", "ReceiptHandle": message["ReceiptHandle"]}
                # Unlike a single delete, a batch does not fail if the lease has run out.
                await self.on_queue("DeleteMessageBatch", queue, Entries=[entry])
        return list(bodies)

    async def peek(self, queue: str, **terms: object) -> AsyncIterator[Json]:
        page: Json = {"Next": "0"}
        while "Next" in page:
            page = await self.on_queue("QuorumQ.PeekMessages", queue, After=page["Next"], **terms)
            for message in page["Messages"]:
                yield message

    async def size(self, queue: str) -> int:
        answer = await self.on_queue("GetQueueAttributes", queue, AttributeNames=COUNT_NAMES)
        return sum(int(answer["Attributes"][name]) for name in COUNT_NAMES)

    async def on_queue(self, action: str, queue: str, **parameters: object) -> Json:
        return await self.transport.call(action, {"QueueUrl": queue, **parameters})

    async def on_topic(self, action: str, topic: str, **parameters: object) -> Json:
        request = {"TopicArn": arn_of(topic, "sns"), **parameters}
        return await self.transport.call(f"QuorumQTopics.{action}", request)
