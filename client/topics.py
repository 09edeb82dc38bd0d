"""Topics: publishing, and the queues that are subscribed."""

import json
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from quorumq.client.batching import Batcher
from quorumq.client.dead_letters import LINK, DeadLetterLink
from quorumq.client.errors import Refused
from quorumq.client.messages import AttributeValue, Sent, content_entry
from quorumq.client.paging import all_pages
from quorumq.client.parameters import as_text, given
from quorumq.client.queues import Queue
from quorumq.client.transport import Transport

TOPICS = "QuorumQTopics."  # before the name of an SNS action, which quorumq also serves in JSON
_BATCH_BYTES_MAX = 262_144  # a topic's default limit, which holds for a whole batch too

Scope = Literal["MessageAttributes", "MessageBody"]
Filter = Mapping[str, object] | str


class Subscription(NamedTuple):
    arn: str
    queue: str  # its name
    attributes: dict[str, str]


class Topic:
    def __init__(self, transport: Transport, arn: str) -> None:
        self.arn, self.name = arn, arn.rpartition(":")[2]
        self.fifo = self.name.endswith(".fifo")
        self._transport = transport
        self._publishes = Batcher(
            transport,
            f"{TOPICS}PublishBatch",
            {"TopicArn": arn},
            "PublishBatchRequestEntries",
            _BATCH_BYTES_MAX,
        )

    def __repr__(self) -> str:
        return f"<Topic {self.arn}>"

    async def publish(
        self,
        body: str,
        *,
        attributes: Mapping[str, AttributeValue] | None = None,
        subject: str | None = None,
        group_id: str | None = None,
        deduplication_id: str | None = None,
        trace_header: str | None = None,
    ) -> Sent:
        """Once this returns, the copy of every subscription that matched is stored."""
        entry, size = content_entry(body, attributes)
        if self.fifo and group_id is None:
            raise Refused("InvalidParameter", f"A message for {self.name} needs a group_id.")
        entry["Message"] = entry.pop("MessageBody")
        entry |= given(
            Subject=subject,
            MessageGroupId=group_id,
            MessageDeduplicationId=deduplication_id,
            QuorumQTraceHeader=trace_header,
        )
        result = await self._publishes.submit(entry, size, group_id if self.fifo else None)
        return Sent(result["MessageId"], result.get("SequenceNumber"))

    async def subscribe(
        self,
        queue: Queue,
        *,
        raw: bool = False,
        filter: Filter | None = None,
        scope: Scope = "MessageAttributes",
        dead_letter_queue: Queue | None = None,
    ) -> str:
        """Return the subscription's ARN. If it exists with other settings, this is refused."""
        if isinstance(queue, str) or isinstance(dead_letter_queue, str):
            raise TypeError("Give a queue, such as `await client.queue(name)`, and not its name.")
        link = DeadLetterLink(await dead_letter_queue.arn()).as_text() if dead_letter_queue else ""
        attributes = {
            "RawMessageDelivery": raw,
            "FilterPolicy": filter if isinstance(filter, str) else json.dumps(dict(filter or {})),
            "FilterPolicyScope": scope,
            LINK: link,
        }
        answer = await self._call(
            "Subscribe", Protocol="sqs", Endpoint=await queue.arn(), Attributes=as_text(attributes)
        )
        return str(answer["SubscriptionArn"])

    async def subscriptions(self) -> list[Subscription]:
        found = []
        for queue, arn in (await self._subscription_arns()).items():
            try:
                answer = await self._on_subscription("GetSubscriptionAttributes", arn)
                found.append(Subscription(arn, queue, answer["Attributes"]))
            except Refused as error:
                if error.code != "NotFound":  # it may have ended since it was listed
                    raise
        return found

    async def unsubscribe(self, queue: Queue | str) -> None:
        """A name will do, since a subscription outlives its queue. A repeat does nothing."""
        name = queue if isinstance(queue, str) else queue.name
        if arn := (await self._subscription_arns()).get(name):
            await self._on_subscription("Unsubscribe", arn)

    async def attributes(self) -> dict[str, str]:
        return dict((await self._call("GetTopicAttributes"))["Attributes"])

    async def tags(self) -> dict[str, str]:
        request = {"ResourceArn": self.arn}
        answer = await self._transport.call(f"{TOPICS}ListTagsForResource", request)
        return {tag["Key"]: tag["Value"] for tag in answer["Tags"]}

    async def delete(self) -> None:
        """Its subscriptions go with it. Their queues and messages stay."""
        await self._call("DeleteTopic")

    async def _subscription_arns(self) -> dict[str, str]:
        """By the queue's name."""
        action = f"{TOPICS}ListSubscriptionsByTopic"
        found = await all_pages(self._transport, action, "Subscriptions", TopicArn=self.arn)
        return {each["Endpoint"].rpartition(":")[2]: each["SubscriptionArn"] for each in found}

    async def _call(self, action: str, **parameters: object) -> dict[str, Any]:
        return await self._transport.call(TOPICS + action, {"TopicArn": self.arn, **parameters})

    async def _on_subscription(self, action: str, arn: str) -> dict[str, Any]:
        return await self._transport.call(TOPICS + action, {"SubscriptionArn": arn})

    async def _flush(self) -> None:
        await self._publishes.flush()


def tag_list(tags: Mapping[str, str]) -> list[dict[str, str]]:
    return [{"Key": key, "Value": value} for key, value in tags.items()]
