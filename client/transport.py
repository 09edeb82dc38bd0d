"""Signed calls to any of several endpoints, retried so that each applies once."""

import asyncio
import functools
import hashlib
import itertools
import os
import random
import ssl
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Concatenate, ParamSpec, Self

import aiohttp
import msgspec
from yarl import URL

from quorumq.client import sigv4
from quorumq.client.errors import Refused, Unreachable

ATTEMPT_S = 3.0
DEFAULT_ENDPOINT = "http://127.0.0.1:9324"
ENDPOINT_VARIABLES = ("QUORUMQ_ENDPOINT", "AWS_ENDPOINT_URL_SQS", "AWS_ENDPOINT_URL")
_THROTTLED = ("RequestThrottled", "ThrottlingException")
_BACK_OFF_S_MAX = 1.0

P = ParamSpec("P")
_Constructor = Callable[Concatenate[Any, P], None]


@dataclass(frozen=True)
class Credentials:
    key_id: str
    secret: str = field(repr=False)

    @classmethod
    def from_environment(cls) -> Self:
        """A node without keys takes any credentials, so there are always some."""
        for prefix in "QUORUMQ", "AWS":
            if key_id := os.environ.get(f"{prefix}_ACCESS_KEY_ID"):
                return cls(key_id, os.environ.get(f"{prefix}_SECRET_ACCESS_KEY", ""))
        return cls("anonymous", "anonymous")


def parse_endpoints(given: str | Sequence[str] | None) -> list[URL]:
    """URLs, in a list or with commas between them. With none, the usual variables are read."""
    for variable in ENDPOINT_VARIABLES:
        given = given or os.environ.get(variable)
    given = given or DEFAULT_ENDPOINT
    texts = [text.strip() for text in (given.split(",") if isinstance(given, str) else given)]
    urls = [URL(text) for text in texts if text]
    for url in urls or [URL()]:
        if url.scheme not in ("http", "https") or not url.host or url.path != "/" or url.user:
            shown = url.with_user(None) if url.host else url
            raise ValueError(f"'{shown}' is not an endpoint, such as {DEFAULT_ENDPOINT}")
    return urls


def arguments_of(model: _Constructor[P]) -> Callable[[Callable[..., None]], _Constructor[P]]:
    """Give a constructor the signature of the one to which it passes all its arguments."""
    return functools.wraps(model, assigned=["__doc__"])


class Transport:
    def __init__(
        self,
        endpoints: str | Sequence[str] | None = None,
        credentials: Credentials | None = None,
        region: str | None = None,
        attempt_s: float = ATTEMPT_S,
        patience_s: float = 30.0,
    ) -> None:
        """An endpoint that is silent for `attempt_s` is left; a call ends after `patience_s`."""
        self.endpoints = parse_endpoints(endpoints)
        self._credentials = credentials or Credentials.from_environment()
        self._region = region or os.environ.get("AWS_DEFAULT_REGION") or "us-east-1"
        self._attempt_s, self._patience_s = attempt_s, patience_s
        self._current = random.randrange(len(self.endpoints))
        self._session: aiohttp.ClientSession | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        if self._session:
            await self._session.close()
            self._session = None

    async def call(self, action: str, parameters: Mapping[str, Any]) -> dict[str, Any]:
        """One action in AWS JSON 1.0: SQS's, or one of quorumq's own, which have a prefix."""
        wait_s = parameters.get("WaitTimeSeconds", 0)
        body = msgspec.json.encode(parameters)
        target = action if "." in action else f"AmazonSQS.{action}"
        return await self._retried("POST", "/", target, body, wait_s)

    async def call_path(self, method: str, path: str, **query: str) -> dict[str, Any]:
        """Call one of quorumq's own HTTP paths, such as /status, which answer in JSON."""
        return await self._retried(method, str(URL(path).with_query(query)), "", b"", 0)

    def request(
        self, method: str, url: URL, target: str = "", body: bytes = b"", **headers: str
    ) -> Any:
        """A single signed attempt, to be used with `async with`."""
        if self._session is None:
            bundle = os.environ.get("AWS_CA_BUNDLE")
            # aiohttp has read the system's authorities already, so only a bundle needs a context.
            context = ssl.create_default_context(cafile=bundle) if bundle else None
            self._session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0, ssl=context or True),
                timeout=aiohttp.ClientTimeout(),
                cookie_jar=aiohttp.DummyCookieJar(),
                skip_auto_headers=("Accept", "Accept-Encoding"),
                headers={"content-type": "application/x-amz-json-1.0"},
            )
        headers |= self._signed_headers(method, url, target, body)
        return self._session.request(method, url, data=body, headers=headers, allow_redirects=False)

    def _signed_headers(self, method: str, url: URL, target: str, body: bytes) -> dict[str, str]:
        timestamp = time.strftime(sigv4.TIME_FORMAT, time.gmtime())
        headers = {"host": url.host_port_subcomponent or "", "x-amz-date": timestamp}
        if target:
            headers["x-amz-target"] = target
        scope = f"{timestamp[:8]}/{self._region}/sqs/aws4_request"
        body_sha256 = hashlib.sha256(body).hexdigest()
        canonical = sigv4.canonical_request(
            method, url.raw_path, url.query.items(), list(headers.items()), body_sha256
        )
        headers["authorization"] = (
            f"{sigv4.ALGORITHM} Credential={self._credentials.key_id}/{scope}, "
            f"SignedHeaders={';'.join(headers)}, "
            f"Signature={sigv4.signature(self._credentials.secret, scope, timestamp, canonical)}"
        )
        return headers

    async def _retried(
        self, method: str, path: str, target: str, body: bytes, wait_s: float
    ) -> dict[str, Any]:
        deadline = time.monotonic() + self._patience_s + wait_s
        headers = {"amz-sdk-invocation-id": os.urandom(16).hex()}
        failures: dict[URL, Exception] = {}  # the last at each endpoint
        for attempt in itertools.count(1):
            index = self._current
            endpoint = self.endpoints[index]
            url = endpoint if path == "/" else endpoint.join(URL(path))
            headers["amz-sdk-request"] = f"attempt={attempt}"
            rounds = (attempt - 1) // len(self.endpoints)
            try:  # each round allows longer, in case the cluster is slow and not silent
                async with (
                    asyncio.timeout(self._attempt_s * (1 + rounds) + wait_s),
                    self.request(method, url, target, body, **headers) as response,
                ):
                    answer: bytes = await response.read()
            except aiohttp.ClientConnectorCertificateError as error:
                raise Unreachable(f"{error}. Set AWS_CA_BUNDLE to its authority.") from error
            except (aiohttp.ClientError, OSError) as error:
                failures[endpoint] = error
            else:
                if response.status == 200:
                    return _decoded(endpoint, answer)
                refusal = _refusal(response, answer, after_retry=attempt > 1)
                if response.status < 500 and refusal.code not in _THROTTLED:
                    raise refusal
                failures[endpoint] = refusal
            self._current = (index + 1) % len(self.endpoints)
            if attempt % len(self.endpoints) == 0:
                if time.monotonic() >= deadline:
                    break
                await asyncio.sleep(min(0.05 * 2**rounds, _BACK_OFF_S_MAX) * random.uniform(0.5, 1))
        for each, failure in failures.items():
            if isinstance(failure, Refused):  # an answer explains more than another node's silence
                reason = failure.message or failure.code
                raise Unreachable(f"The cluster at {each} answered, but is unavailable: {reason}")
        tried, reason = ", ".join(map(str, self.endpoints)), str(failures[endpoint]) or "no answer"
        raise Unreachable(f"No answer from {tried}: {reason}", failures.values())


def _decoded(endpoint: URL, answer: bytes) -> dict[str, Any]:
    try:
        return msgspec.json.decode(answer or b"{}", type=dict[str, Any])
    except ValueError as error:
        raise Unreachable(f"{endpoint} answered, but not as a queue would.") from error


def _refusal(response: aiohttp.ClientResponse, answer: bytes, after_retry: bool) -> Refused:
    try:
        document = msgspec.json.decode(answer, type=dict[str, Any])
    except ValueError:
        document = {"message": answer[:300].decode(errors="replace").strip()}
    code = response.headers.get("x-amzn-query-error", "").partition(";")[0]
    code = code or str(document.get("__type", f"HTTP {response.status}")).rpartition("#")[2]
    return Refused(code, str(document.get("message") or document.get("Message", "")), after_retry)
