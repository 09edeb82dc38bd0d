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
from typing import Any, Concatenate, ParamSpec, Self

import aiohttp
import msgspec
from yarl import URL

from quorumq.client import sigv4
from quorumq.client.credentials import Credentials as Credentials
from quorumq.client.endpoints import listed
from quorumq.client.errors import Misconfigured, Refused, Unreachable
from quorumq.client.settings import ClientSettings, settle

ATTEMPT_S = 3.0
THROTTLED = ("RequestThrottled", "ThrottlingException")
_BACK_OFF_S_MAX = 1.0

P = ParamSpec("P")
_Constructor = Callable[Concatenate[Any, P], None]


def arguments_of(model: _Constructor[P]) -> Callable[[Callable[..., None]], _Constructor[P]]:
    """Give a constructor the signature of the one to which it passes all its arguments."""
    return functools.wraps(model, assigned=["__doc__"])


class Transport:
    def __init__(
        self,
        endpoints: str | Sequence[str] | ClientSettings | None = None,
        credentials: Credentials | None = None,
        region: str | None = None,
        attempt_s: float = ATTEMPT_S,
        patience_s: float = 30.0,
        profile: str | None = None,
    ) -> None:
        """An endpoint that is silent for `attempt_s` is left; a call ends after `patience_s`."""
        if isinstance(endpoints, ClientSettings):
            settings = endpoints
        else:
            settings = settle(endpoints, credentials, region, profile)
        self.endpoints, self.login = settings.endpoints, settings.login
        self._credentials, self._region = self.login.credentials, settings.region
        self._ca_bundle = settings.ca_bundle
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

    async def call(
        self, action: str, parameters: Mapping[str, Any], retries_throttled: bool = True
    ) -> dict[str, Any]:
        """One action in AWS JSON 1.0: SQS's, or one of quorumq's own, which have a prefix."""
        wait_s = parameters.get("WaitTimeSeconds", 0)
        body = msgspec.json.encode(parameters)
        target = action if "." in action else f"AmazonSQS.{action}"
        return await self._retried("POST", "", target, body, wait_s, retries_throttled)

    async def call_path(self, method: str, path: str, **query: str) -> dict[str, Any]:
        """Call one of quorumq's own HTTP paths, such as /status, which answer in JSON."""
        relative = str(URL(path.lstrip("/")).with_query(query))  # it goes under any prefix
        return await self._retried(method, relative, "", b"", 0, retries_throttled=True)

    def request(
        self, method: str, url: URL, target: str = "", body: bytes = b"", **headers: str
    ) -> Any:
        """A single signed attempt, to be used with `async with`."""
        if self._session is None:
            self._session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0, ssl=self._tls_context() or True),
                timeout=aiohttp.ClientTimeout(),
                cookie_jar=aiohttp.DummyCookieJar(),
                skip_auto_headers=("Accept", "Accept-Encoding"),
                headers={"content-type": "application/x-amz-json-1.0"},
            )
        headers |= self._signed_headers(method, url, target, body)
        return self._session.request(method, url, data=body, headers=headers, allow_redirects=False)

    def _tls_context(self) -> ssl.SSLContext | None:
        """aiohttp has read the system's authorities already, so only a bundle needs a context."""
        try:
            return ssl.create_default_context(cafile=self._ca_bundle) if self._ca_bundle else None
        except OSError as error:
            raise Misconfigured(f"Cannot read the CA bundle {self._ca_bundle}: {error}") from error

    def _signed_headers(self, method: str, url: URL, target: str, body: bytes) -> dict[str, str]:
        timestamp = time.strftime(sigv4.TIME_FORMAT, time.gmtime())
        headers = {"host": url.host_port_subcomponent or "", "x-amz-date": timestamp}
        if token := self._credentials.session_token:
            headers["x-amz-security-token"] = token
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
        self,
        method: str,
        path: str,
        target: str,
        body: bytes,
        wait_s: float,
        retries_throttled: bool,
    ) -> dict[str, Any]:
        if self.login.renew:  # on a thread, as it may run a program while leases are due
            self._credentials = await asyncio.to_thread(self.login.renew)
        deadline = time.monotonic() + self._patience_s + wait_s
        headers = {"amz-sdk-invocation-id": os.urandom(16).hex()}
        failures: dict[URL, Exception] = {}  # the last at each endpoint
        for attempt in itertools.count(1):
            index = self._current
            endpoint = self.endpoints[index]
            url = endpoint.join(URL(path)) if path else endpoint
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
                if response.status < 500 and not (retries_throttled and refusal.code in THROTTLED):
                    raise self.login.explain(refusal)
                failures[endpoint] = refusal
            self._current = (index + 1) % len(self.endpoints)
            if attempt % len(self.endpoints) == 0:
                if time.monotonic() >= deadline:
                    break
                await asyncio.sleep(min(0.05 * 2**rounds, _BACK_OFF_S_MAX) * random.uniform(0.5, 1))
        for each, failure in failures.items():
            if isinstance(failure, Refused):  # an answer explains more than another node's silence
                reason = failure.message or failure.code
                state = "throttles the call" if failure.code in THROTTLED else "is unavailable"
                raise Unreachable(f"The cluster at {each} answered, but {state}: {reason}")
        tried, reason = listed(self.endpoints), str(failures[endpoint]) or "no answer"
        raise Unreachable(f"No answer from {tried}: {reason}", failures.values(), is_silence=True)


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
