"""A queue: SQS's actions on it and on its messages."""

import math
import time
from collections.abc import Mapping
from datetime import datetime
from typing import Any, Unpack

from quorumq.client.batching import Batcher
from quorumq.client.consumer import Consumer, ConsumerOptions
from quorumq.client.dead_letters import MAX_RECEIVES_DEFAULT, DeadLetterLink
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
from quorumq.client.transport import Transport

_ALL = ["All"]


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
        result = await self._sends.submit(entry, size, group_id if self.fifo else None)
        return Sent(result["MessageId"], result.get("SequenceNumber"))

    async def receive(
        self, count: int = 1, *, wait_s: int = 20, visibility_s: int | None = None
    ) -> list[Message]:
        """Up to `count` messages, as soon as there is one; none after `wait_s`."""
        return (await self._receive(count, wait_s, visibility_s))[0]

    async def receive_at_once(self, count: int, *, visibility_s: int) -> tuple[list[Message], str]:
        """If there are none although some are ready, this also names the control in the way."""
        return await self._receive(count, 0, visibility_s, QuorumQExplain=True)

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
        return Counts.of(await self.attributes(*COUNT_NAMES))

    async def arn(self) -> str:
        return (await self.attributes("QueueArn"))["QueueArn"]

    async def set_dead_letter_queue(
        self, target: "Queue", max_receives: int = MAX_RECEIVES_DEFAULT
    ) -> None:
        link = DeadLetterLink(await target.arn(), max_receives)
        await self.set_attributes(RedrivePolicy=link.as_text())

    async def redrive(self, to: "Queue | None" = None, *, per_second: int | None = None) -> str:
        """Start moving these dead letters back, or to `to`. Returns the move task's handle."""
        request = given(
            SourceArn=await self.arn(),
            DestinationArn=await to.arn() if to else None,
            MaxNumberOfMessagesPerSecond=per_second,
        )
        return str((await self._transport.call("StartMessageMoveTask", request))["TaskHandle"])

    async def pause(self, seconds: int | None = None) -> None:
        """Have every receive come back empty, for so long or until `resume`."""
        await self._call("QuorumQ.PauseQueue", Seconds=seconds)

    async def resume(self) -> bool:
        """Return whether it was paused."""
        return bool((await self._call("QuorumQ.ResumeQueue"))["WasPaused"])

    async def purge(self) -> None:
        await self._call("PurgeQueue")

    async def delete_queue(self) -> None:
        await self._call("DeleteQueue")

    async def _call(self, action: str, **parameters: Any) -> dict[str, Any]:
        return await self._transport.call(action, given(QueueUrl=self.url, **parameters))

    async def _receive(
        self, count: int, wait_s: int, visibility_s: int | None, **more: object
    ) -> tuple[list[Message], str]:
        answer = await self._call(
            "ReceiveMessage",
            MaxNumberOfMessages=count,
            WaitTimeSeconds=wait_s,
            VisibilityTimeout=visibility_s,
            MessageSystemAttributeNames=_ALL,
            MessageAttributeNames=_ALL,
            **more,
        )
        messages = [Message.from_wire(wire, self.name) for wire in answer.get("Messages", ())]
        return messages, answer.get("QuorumQHeldBackBy", "")

    async def _change(self, message: Message, **fields: object) -> None:
        handle = message.receipt_handle
        # Each handle has its own lane, or a slow renewal could arrive after a release and undo it.
        await self._changes.submit({"ReceiptHandle": handle, **fields}, lane=handle)

    async def _flush(self) -> None:
        for batcher in self._sends, self._deletes, self._changes:
            await batcher.flush()


def seconds_until(at: datetime) -> int:
    """Rounded up, so that a message is never early. A time without a zone is local."""
    if not isinstance(at, datetime):
        raise TypeError(f"`at` is a datetime, not {type(at).__name__}.")
    return max(math.ceil(at.timestamp() - time.time()), 0)
