"""Drives any SQS endpoint, in AWS JSON 1.0 over HTTP/1.1 with keep-alive."""

import functools
import hashlib
import itertools
import time
import uuid
from typing import Any
from urllib.parse import SplitResult

import msgspec

from quorumq.chaos.bench.driver import POLL_S, SEQ_DIGITS, Driver, Received, Refused
from quorumq.client import sigv4

_REQUEST = (
    b"POST / HTTP/1.1\r\nHost: %b\r\nContent-Type: application/x-amz-json-1.0\r\n"
    b"User-Agent: quorumq-bench\r\n%b\r\nX-Amz-Target: AmazonSQS.%b\r\n"
    b"amz-sdk-invocation-id: %b%012d\r\nContent-Length: %d\r\n\r\n%b"
)
_AUTHORIZATION = (
    f"X-Amz-Date: %s\r\nAuthorization: {sigv4.ALGORITHM} Credential=%s/%s, "
    "SignedHeaders=host;x-amz-date;x-amz-target, Signature=%s"
)
_UNSIGNED = (
    _AUTHORIZATION % ("20260101T000000Z", "test", "20260101/us-east-1/sqs/aws4_request", "0" * 64)
).encode()
_ID_PREFIX = str(uuid.uuid4())[:24].encode()
_call_ids = itertools.count(10 ** (SEQ_DIGITS - 1))  # above every sequence number


class _Message(msgspec.Struct, rename="pascal"):
    body: str
    receipt_handle: msgspec.Raw


class _Answer(msgspec.Struct, rename="pascal"):
    messages: list[_Message] = []
    successful: list[msgspec.Raw] = []


_decode = msgspec.json.Decoder(_Answer).decode


@functools.lru_cache
def _canonical_head(host: str, timestamp: str, action: bytes) -> str:
    """A canonical request ends with the body's hash. The rest stays the same for a second."""
    target = f"AmazonSQS.{action.decode()}"
    headers = [("host", host), ("x-amz-date", timestamp), ("x-amz-target", target)]
    return sigv4.canonical_request("POST", "/", (), headers, body_sha256="")


class Sqs(Driver):
    async def connect(self, url: SplitResult) -> None:
        self.host = url.netloc.encode()
        self.queue = b'{"QueueUrl":' + msgspec.json.encode(self.load.queue_url)
        await super().connect(url)

    async def ask(self, action: str, **parameters: object) -> Any:
        answer = await self.call(action.encode(), msgspec.json.encode(parameters))
        return msgspec.json.decode(answer or b"{}")

    async def create(self) -> None:
        name, attributes = f"bench-{uuid.uuid4().hex[:8]}", {}
        if self.load.groups:
            name, attributes = f"{name}.fifo", {"FifoQueue": "true"}
        attributes["VisibilityTimeout"] = str(self.load.visibility_s)
        created = await self.ask("CreateQueue", QueueName=name, Attributes=attributes)
        self.load.queue_url = created["QueueUrl"]

    async def destroy(self) -> None:
        await self.ask("DeleteQueue", QueueUrl=self.load.queue_url)

    async def send(self, bodies: list[bytes]) -> None:
        first = int(bodies[0][:SEQ_DIGITS])  # also the call's id, so that a retry keeps it
        fields = [b'"MessageBody":"%b"' % body for body in bodies]
        if self.load.groups:
            fifo = b'%b,"MessageGroupId":"%d","MessageDeduplicationId":"%d"'
            group = first // len(bodies) % self.load.groups
            fields = [fifo % (field, group, number) for number, field in enumerate(fields, first)]
        await self.one_or_batch(b"SendMessage", fields, first)

    async def receive(self) -> Received:
        body = b'%b,"MaxNumberOfMessages":%d,"WaitTimeSeconds":%d}'
        answer = await self.call(b"ReceiveMessage", body % (self.queue, self.per_call, POLL_S))
        return [(each.body.encode(), each.receipt_handle) for each in _decode(answer).messages]

    async def delete(self, messages: Received) -> None:
        fields = [b'"ReceiptHandle":%b' % handle for _, handle in messages]
        await self.one_or_batch(b"DeleteMessage", fields)

    async def one_or_batch(
        self, action: bytes, fields: list[bytes], call_id: int | None = None
    ) -> None:
        if len(fields) == 1:
            await self.call(action, b"%b,%b}" % (self.queue, fields[0]), call_id)
            return
        entries = b",".join([b'{"Id":"%d",%b}' % pair for pair in enumerate(fields)])
        body = b'%b,"Entries":[%b]}' % (self.queue, entries)
        answer = await self.call(action + b"Batch", body, call_id)
        if len(_decode(answer).successful) != len(fields):
            raise Refused(f"{action.decode()}Batch: {answer[-160:]!r}")

    async def call(self, action: bytes, body: bytes, call_id: int | None = None) -> bytes:
        if self.transport is None:  # the last answer said "Connection: close"
            await self.connect(self.url)
        call_id = next(_call_ids) if call_id is None else call_id
        signature = self._sign(action, body)
        self.write(_REQUEST % (self.host, signature, action, _ID_PREFIX, call_id, len(body), body))
        while (start := self.buffer.find(b"\r\n\r\n") + 4) < 4:
            await self.news()
        head = self.buffer[:start].lower()
        if (at := head.find(b"\ncontent-length:")) >= 0:
            end = start + int(head[at + 16 : head.index(b"\r", at)])
            while len(self.buffer) < end:
                await self.news()
            answer = self.buffer[start:end]
        else:
            answer = await self._chunks(start)
        self.buffer = b""
        if b"\nconnection: close" in head:
            self.close()
        if head[9:12] != b"200":
            raise Refused(f"{action.decode()}: HTTP {head[9:12].decode()} {answer[:200]!r}")
        return answer

    def _sign(self, action: bytes, body: bytes) -> bytes:
        if (credentials := self.load.credentials) is None:
            return _UNSIGNED
        timestamp = time.strftime(sigv4.TIME_FORMAT, time.gmtime())
        scope = f"{timestamp[:8]}/{self.load.region}/sqs/aws4_request"
        canonical = _canonical_head(self.url.netloc, timestamp, action)
        canonical += hashlib.sha256(body).hexdigest()
        signature = sigv4.signature(credentials.secret, scope, timestamp, canonical)
        return (_AUTHORIZATION % (timestamp, credentials.key_id, scope, signature)).encode()

    async def _chunks(self, at: int) -> bytes:
        while not self.buffer.endswith(b"\r\n0\r\n\r\n"):
            await self.news()
        parts = []
        while size := int(self.buffer[at : (end := self.buffer.index(b"\r\n", at))], 16):
            parts.append(self.buffer[end + 2 : end + 2 + size])
            at = end + size + 4
        return b"".join(parts)
