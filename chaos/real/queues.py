"""The workload's calls, over HTTP, on queues of the run's own."""

import contextlib
import hashlib
import json
import secrets
from random import Random
from typing import Any

from quorumq.chaos.harness.workload import RECEIVE_COUNT_MAX, VISIBILITY_S, Received
from quorumq.chaos.judge import controls
from quorumq.chaos.judge.history import SUBSCRIBERS, QueueRole
from quorumq.chaos.real.clients import Clients
from quorumq.client.dead_letters import DeadLetterLink
from quorumq.client.errors import QuorumqError, Refused
from quorumq.client.messages import COUNT_NAMES

_TAKES_ENVELOPES = SUBSCRIBERS[-1]


class HttpQueues:
    def __init__(self, clients: Clients, random: Random) -> None:
        # Each sticks to a node until that fails it, so together they keep every node in use.
        self._transports = [clients.new(attempt_s=1.5) for _ in range(8)]
        self._random = random
        self._prefix = f"quorumq-chaos-{secrets.token_hex(4)}"
        self._topic = ""
        self._urls: dict[QueueRole, str] = {}

    async def create(self) -> None:
        await self._create("parked", {})
        await self._create("standard", {})
        await self._create("fifo", {"FifoQueue": "true"})
        await self._create("paced", controls.ATTRIBUTES)
        await self._create("dead", {})
        dead = await self._call("GetQueueAttributes", "dead", AttributeNames=["QueueArn"])
        arn = dead["Attributes"]["QueueArn"]
        redrive = DeadLetterLink(arn, RECEIVE_COUNT_MAX)
        await self._create("source", {"RedrivePolicy": redrive.as_text()})
        for queue in SUBSCRIBERS:
            await self._create(queue, {})
        self._topic = (await self._on_topic("CreateTopic", Name=self._prefix))["TopicArn"]
        for queue in SUBSCRIBERS:
            raw = {"RawMessageDelivery": str(queue != _TAKES_ENVELOPES)}
            endpoint = arn.removesuffix("dead") + queue
            await self._on_topic("Subscribe", Protocol="sqs", Endpoint=endpoint, Attributes=raw)

    async def remove(self) -> None:
        with contextlib.suppress(QuorumqError):
            for queue in self._urls:
                await self._call("DeleteQueue", queue)
            await self._on_topic("DeleteTopic")

    async def close(self) -> None:
        for transport in self._transports:
            await transport.close()

    async def send(self, queue: QueueRole, bodies: list[str], group: str) -> list[str]:
        entries = [{"MessageBody": body} for body in bodies]
        if group:
            for entry in entries:
                digest = hashlib.sha256(entry["MessageBody"].encode()).hexdigest()
                entry |= {"MessageGroupId": group, "MessageDeduplicationId": digest}
        results = await self._batch("SendMessageBatch", queue, entries)
        if not all(results):
            raise Refused("Failed", "Not every message was taken.", after_retry=True)
        return [result["MessageId"] for result in results]

    async def publish(self, bodies: list[str]) -> None:
        entries = [{"Id": str(number), "Message": body} for number, body in enumerate(bodies)]
        await self._on_topic("PublishBatch", PublishBatchRequestEntries=entries)

    async def move_some(self, source: QueueRole, destination: QueueRole) -> None:
        seen = (await self._call("QuorumQ.PeekMessages", source, MaxResults=100))["Messages"]
        places = [{"Position": each["Position"]} for each in seen if self._random.random() < 0.8]
        if places:
            name = f"{self._prefix}-{destination}"
            await self._call("QuorumQ.MoveMessages", source, Messages=places, Destination=name)

    async def pause(self, queue: QueueRole, seconds: int) -> None:
        await self._call("QuorumQ.PauseQueue", queue, Seconds=seconds)

    async def resume(self, queue: QueueRole) -> None:
        await self._call("QuorumQ.ResumeQueue", queue)

    async def receive(self, queue: QueueRole, count: int) -> list[Received]:
        options = {"WaitTimeSeconds": 1, "MessageSystemAttributeNames": ["All"]}
        answer = await self._call("ReceiveMessage", queue, MaxNumberOfMessages=count, **options)
        return [
            Received(
                json.loads(message["Body"])["Message"]
                if queue == _TAKES_ENVELOPES
                else message["Body"],
                message["MessageId"],
                message["Attributes"].get("MessageGroupId", ""),
                int(message["Attributes"]["ApproximateReceiveCount"]),
                message["ReceiptHandle"],
            )
            for message in answer.get("Messages", ())
        ]

    async def delete(self, queue: QueueRole, handles: list[Any]) -> list[bool]:
        entries = [{"ReceiptHandle": handle} for handle in handles]
        return list(map(bool, await self._batch("DeleteMessageBatch", queue, entries)))

    async def change(self, queue: QueueRole, handles: list[Any], seconds: int) -> list[bool]:
        entries = [{"ReceiptHandle": handle, "VisibilityTimeout": seconds} for handle in handles]
        return list(map(bool, await self._batch("ChangeMessageVisibilityBatch", queue, entries)))

    async def size(self, queue: QueueRole) -> int:
        answer = await self._call("GetQueueAttributes", queue, AttributeNames=COUNT_NAMES)
        return sum(int(answer["Attributes"][name]) for name in COUNT_NAMES)

    async def _create(self, queue: QueueRole, attributes: dict[str, str]) -> None:
        request = {
            "QueueName": f"{self._prefix}.fifo" if queue == "fifo" else f"{self._prefix}-{queue}",
            "Attributes": attributes | {"VisibilityTimeout": str(VISIBILITY_S)},
        }
        self._urls[queue] = (await self._transports[0].call("CreateQueue", request))["QueueUrl"]

    async def _batch(
        self, action: str, queue: QueueRole, entries: list[dict[str, Any]]
    ) -> list[dict[str, Any]]:
        """Each entry's result, or an empty one where it failed."""
        numbered = [entry | {"Id": str(number)} for number, entry in enumerate(entries)]
        answer = await self._call(action, queue, Entries=numbered)
        results = {result["Id"]: result for result in answer.get("Successful", ())}
        return [results.get(entry["Id"], {}) for entry in numbered]

    async def _on_topic(self, action: str, **parameters: object) -> dict[str, Any]:
        transport = self._random.choice(self._transports)
        return await transport.call(
            f"QuorumQTopics.{action}", {"TopicArn": self._topic, **parameters}
        )

    async def _call(self, action: str, queue: QueueRole, **parameters: object) -> dict[str, Any]:
        transport = self._random.choice(self._transports)
        request = {"QueueUrl": self._urls[queue], **parameters}
        return await transport.call(action, request, retries_throttled=False)
