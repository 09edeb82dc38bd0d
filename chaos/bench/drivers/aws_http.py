"""One call at a time to an AWS endpoint, over HTTP/1.1 with keep-alive, signed or not."""

import functools
import hashlib
import itertools
import time
import uuid
from urllib.parse import SplitResult

from quorumq.chaos.bench.drivers.driver import SEQ_DIGITS, BrokerDriver, Refused
from quorumq.client import sigv4

FORM = b""  # in place of an action, for the query protocol, which names it in the body

_BOTO3 = (
    "Boto3/1.45.11 md/Botocore#1.45.11 ua/2.1 os/linux#6.1.0 md/arch#x86_64 lang/python#3.11.7 "
    "md/pyimpl#CPython m/e,E,N,Z,b cfg/retry-mode#standard Botocore/1.45.11"
)
_SIGNED = {"content-type", "host", "x-amz-date", "x-amz-target", "x-amzn-query-mode"}
_NO_SIGNATURE = b"0" * 64
_ID_PREFIX = str(uuid.uuid4())[:24]
_call_ids = itertools.count(10 ** (SEQ_DIGITS - 1))  # above every sequence number


@functools.lru_cache
def _template(
    host: str, action: bytes, like_boto3: bool, key_id: str, scope: str, timestamp: str
) -> tuple[bytes, str]:
    """A request that lacks its signature, id, length and body, and the start of its canonical form.

    The headers are in boto3's order. A plain request leaves out those that no server needs.
    """
    content_type = "x-amz-json-1.0" if action else "x-www-form-urlencoded; charset=utf-8"
    headers = [
        ("Host", host),
        ("Accept-Encoding", "identity" if like_boto3 else ""),
        ("X-Amz-Target", f"AmazonSQS.{action.decode()}" if action else ""),
        ("Content-Type", f"application/{content_type}"),
        ("x-amzn-query-mode", "true" if like_boto3 and action else ""),
        ("User-Agent", _BOTO3 if like_boto3 else "quorumq-bench"),
        ("X-Amz-Date", timestamp),
    ]
    signed = sorted((n.lower(), value) for n, value in headers if value and n.lower() in _SIGNED)
    proof = f"SignedHeaders={';'.join(name for name, _ in signed)}, Signature=%b"
    headers += [
        ("Authorization", f"{sigv4.ALGORITHM} Credential={key_id}/{scope}, {proof}"),
        ("amz-sdk-invocation-id", f"{_ID_PREFIX}%012d"),
        ("amz-sdk-request", "attempt=1; max=3" if like_boto3 else ""),
        ("Content-Length", "%d"),
    ]
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers if value)
    canonical = sigv4.canonical_request("POST", "/", (), signed, body_sha256="")
    return f"POST / HTTP/1.1\r\n{lines}\r\n%b".encode(), canonical


@functools.lru_cache(maxsize=2)  # a run calls at most two services
def _time_and_scope(second: int, region: str, service: str) -> tuple[str, str]:
    timestamp = time.strftime(sigv4.TIME_FORMAT, time.gmtime(second))
    return timestamp, f"{timestamp[:8]}/{region}/{service}/aws4_request"


class AwsHttp(BrokerDriver):
    form_service = "sqs"  # which service its forms are signed for

    async def connect(self, url: SplitResult) -> None:
        self._unsigned: dict[bytes, bytes] = {}  # templates, by action
        self._parts: list[bytes] = []
        self._missing = 0  # bytes of the answer, once its head has said how long it is
        await super().connect(url)

    def data_received(self, data: bytes) -> None:
        if self._missing:  # a large answer is joined once, and wakes its task once
            self._parts.append(data)
            self._missing = max(self._missing - len(data), 0)
            if self._missing:
                return
            data, self._parts = b"".join(self._parts), []
        self.buffer += data
        self.wake()

    async def call(self, action: bytes, body: bytes, call_id: int | None = None) -> bytes:
        if self.transport is None:  # the last answer said "Connection: close"
            await self.connect(self.url)
        if template := self._unsigned.get(action):
            signature = _NO_SIGNATURE
        else:
            template, signature = self._sign(action, body)
        call_id = next(_call_ids) if call_id is None else call_id
        self.write(template % (signature, call_id, len(body), body))
        await self.news()
        while (start := self.buffer.find(b"\r\n\r\n") + 4) < 4:
            await self.news()
        head = self.buffer[:start].lower()
        if (at := head.find(b"\ncontent-length:")) >= 0:
            end = start + int(head[at + 16 : head.index(b"\r", at)])
            while len(self.buffer) < end:
                self._missing = end - len(self.buffer)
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

    def _sign(self, action: bytes, body: bytes) -> tuple[bytes, bytes]:
        load, key = self.load, self.load.credentials
        service = self.form_service if action == FORM else "sqs"
        timestamp, scope = _time_and_scope(int(time.time()), load.region, service)
        key_id = key.key_id if key else "test"
        template, canonical = _template(
            self.url.netloc, action, load.like_boto3, key_id, scope, timestamp
        )
        if key is None:
            self._unsigned[action] = template
            return template, _NO_SIGNATURE
        canonical += hashlib.sha256(body).hexdigest()
        return template, sigv4.signature(key.secret, scope, timestamp, canonical).encode()

    async def _chunks(self, at: int) -> bytes:
        while not self.buffer.endswith(b"\r\n0\r\n\r\n"):
            await self.news()
        parts = []
        while size := int(self.buffer[at : (end := self.buffer.index(b"\r\n", at))], 16):
            parts.append(self.buffer[end + 2 : end + 2 + size])
            at = end + size + 4
        return b"".join(parts)
