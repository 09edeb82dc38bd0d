"""Drives an SQS endpoint in the older query protocol: forms go in, and XML comes out.

Queues are still created and deleted in JSON. Bodies are letters and digits, so need no escaping.
"""

import re
from urllib.parse import quote

from quorumq.chaos.bench.drivers.aws_http import FORM
from quorumq.chaos.bench.drivers.driver import POLL_S, SEQ_DIGITS, Received, Refused
from quorumq.chaos.bench.drivers.sqs import ALTERED, Sqs

_ATTRIBUTE = re.compile(rb"<MessageAttribute>(.*?)</MessageAttribute>", re.DOTALL)


def text_in(xml: bytes, tag: bytes) -> bytes:
    start = xml.find(b"<%b>" % tag) + len(tag) + 2
    return xml[start : xml.find(b"<", start)]


class SqsQuery(Sqs):
    """In a message's fields, a ~ stands for the prefix that it has in a batch."""

    def address(self, queue_url: str) -> bytes:
        return b"Version=2012-11-05&QueueUrl=" + quote(queue_url, safe="").encode()

    def prepare(self) -> None:
        poll = b"Action=ReceiveMessage&%b&MaxNumberOfMessages=%d&WaitTimeSeconds=%d"
        self.poll = poll % (self.queue, self.per_call, POLL_S)
        self.poll += b"&MessageAttributeName.1=All" if self.names else b""
        self.extras = b"&~MessageGroupId=@&~MessageDeduplicationId=#" if self.load.groups else b""
        for n, name in enumerate(self.names, 1):
            fields = f"Name={name}", "Value.DataType=String", f"Value.StringValue=#{name}"
            self.extras += "".join(f"&~MessageAttribute.{n}.{each}" for each in fields).encode()

    async def send(self, bodies: list[bytes]) -> None:
        call_id, queue, group = self.route(bodies)
        extras = self.extras.replace(b"@", group)
        entries = [(body, extras.replace(b"#", body[:SEQ_DIGITS])) for body in bodies]
        await self._submit(b"SendMessage", queue, b"MessageBody", entries, call_id)

    async def receive(self) -> Received:
        messages = (await self.call(FORM, self.poll)).split(b"<Message>")[1:]
        return [(self._checked_body(each), text_in(each, b"ReceiptHandle")) for each in messages]

    def _checked_body(self, message: bytes) -> bytes:
        body = text_in(message, b"Body")
        if not self.names:
            return body
        sent = [(n, b"String", body[:SEQ_DIGITS] + n) for n in map(str.encode, self.names)]
        found = [
            (text_in(each, b"Name"), text_in(each, b"DataType"), text_in(each, b"StringValue"))
            for each in _ATTRIBUTE.findall(message)
        ]
        return body if sorted(found) == sorted(sent) else ALTERED

    async def delete(self, messages: Received) -> None:
        entries = [(quote(handle, safe="").encode(), b"") for _, handle in messages]
        await self._submit(b"DeleteMessage", self.queue, b"ReceiptHandle", entries)

    async def _submit(
        self,
        action: bytes,
        queue: bytes,
        name: bytes,
        entries: list[tuple[bytes, bytes]],
        call_id: int | None = None,
    ) -> None:
        """Each entry is the value of the parameter `name`, and any further fields."""
        is_batch = len(entries) > 1
        form = [b"Action=%b%b&%b" % (action, b"Batch" if is_batch else b"", queue)]
        for n, (value, extras) in enumerate(entries, 1):
            prefix = b"%bBatchRequestEntry.%d." % (action, n) if is_batch else b""
            if is_batch:
                form.append(b"&%bId=%d" % (prefix, n))
            form.append(b"&%b%b=%b%b" % (prefix, name, value, extras.replace(b"~", prefix)))
        answer = await self.call(FORM, b"".join(form), call_id)
        if is_batch and answer.count(b"<%bBatchResultEntry>" % action) != len(entries):
            raise Refused(f"{action.decode()}Batch: {answer[-160:]!r}")
