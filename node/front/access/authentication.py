"""Which key is calling, by its signature or by HTTP Basic."""

import base64
import calendar
import hashlib
import hmac
import re
import time
from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct

from quorumq.client import sigv4
from quorumq.node.front.access.addressing import Addressing
from quorumq.node.front.access.keys import KnownKeys, NotAuthenticated, wrong_secret
from quorumq.node.front.errors import ApiError, Kind, shown
from quorumq.node.front.http.messages import Request
from quorumq.node.front.protocols.forms import Query, query_of
from quorumq.node.keys.rights import AccessKey

SKEW_S_MAX = 900

_AUTHORIZATION = re.compile(rf"{sigv4.ALGORITHM} +Credential=([^, ]+), *SignedHeaders=([^, ]+), *")
_CREDENTIAL = re.compile(r"([^/]+)/(([0-9]{8})/[\w-]{0,64}/([\w-]{1,64})/aws4_request)", re.ASCII)
_SIGNED_HEADERS = re.compile(r"[!-:<-~]++(?:;[!-:<-~]++)*+")
_SLASH = "(?:/|%2[Ff])"
_SCOPE = re.compile(
    f"(?:{_SLASH}(?P<region>[a-z0-9-]{{1,40}}))?{_SLASH}(?P<service>[a-z]{{1,64}}){_SLASH}aws4_request"
)
_TIMESTAMP = re.compile("[0-9]{8}T[0-9]{6}Z")


def has_basic(request: Request) -> bool:
    return request.headers.get("authorization", "")[:6].lower() == "basic "


class Scope(NamedTuple):
    region: str = ""
    service: str = ""


def unchecked_scope(request: Request) -> Scope:
    """What the signature says, whether or not it is right. It must not decide what is allowed."""
    match = _SCOPE.search(request.headers.get("authorization") or request.query)
    return Scope(**match.groupdict("")) if match else Scope()


def key_from_basic(request: Request, keys: KnownKeys) -> AccessKey:
    encoded = request.headers["authorization"][6:].strip()
    try:
        key_id, _, secret = base64.b64decode(encoded, validate=True).decode().partition(":")
    except ValueError:
        raise _incomplete("HTTP Basic must be ID:SECRET, in base64.") from None
    for key in keys.with_id(key_id):
        # Digests have one length, so the time taken does not give away the secret's.
        if hmac.compare_digest(
            *(hashlib.sha256(s.encode()).digest() for s in (key.secret, secret))
        ):
            return keys.let_in(key)
    raise wrong_secret(key, f"That is not the secret of the access key {key.id}.")


def key_from_signature(
    request: Request, keys: KnownKeys, service: str, addressing: Addressing
) -> AccessKey:
    """For a request with no body."""
    query, request.body_sha256 = query_of(request), hashlib.sha256().hexdigest()
    return keys.let_in(
        claim_of(request, query, keys, (service,)).verify(request, query, addressing)
    )


class _Terms(Struct, frozen=True):
    """What a signature says of itself. A client's requests share these all day."""

    key_id: str
    scope: str
    date: str
    service: str
    signed_headers: list[str]


class Claim(Struct):
    """A signature that is well formed, recent and by a known key. It may still be wrong."""

    keys: list[AccessKey]  # one for each secret that the id has
    terms: _Terms
    timestamp: str
    signature: str
    presigned: bool

    def require_service(self, service: str) -> None:
        if self.terms.service != service:
            raise _wrong_scope(self.terms, service)

    def verify(self, request: Request, query: Query, addressing: Addressing) -> AccessKey:
        if self.presigned:
            query = [pair for pair in query if pair[0] != "X-Amz-Signature"]
        headers = request.headers
        signed = [(name, headers.get(name.lower(), "")) for name in self.terms.signed_headers]
        scope, method, body_sha256 = self.terms.scope, request.method, request.body_sha256
        for path in addressing.as_signed(request.path):
            canonical = sigv4.canonical_request(method, path, query, signed, body_sha256)
            for key in self.keys:
                expected = sigv4.signature(key.secret, scope, self.timestamp, canonical)
                if self.signature.isascii() and hmac.compare_digest(expected, self.signature):
                    return key
        raise wrong_secret(
            key,
            "The request signature we calculated does not match the signature you provided. "
            "Check your secret access key, and that no proxy changes the Host header.",
        )


def claim_of(request: Request, query: Query, keys: KnownKeys, services: tuple[str, ...]) -> Claim:
    """This needs no body, so that a stranger cannot make the node read one."""
    life_s, service = SKEW_S_MAX, services[0]
    if (authorization := request.headers.get("authorization")) is not None:
        opening, _, signature = authorization.rpartition("Signature=")
        if not signature or " " in signature or "," in signature:
            opening = ""
        terms = _terms_in_header(opening, service)
        timestamp = request.headers.get("x-amz-date", "")
    elif "X-Amz-Signature" in (presigned := dict(query)):
        credential, signed, signature, timestamp = (
            presigned.get(f"X-Amz-{name}", "")
            for name in ("Credential", "SignedHeaders", "Signature", "Date")
        )
        expires = presigned.get("X-Amz-Expires", str(SKEW_S_MAX))
        if presigned.get("X-Amz-Algorithm") != sigv4.ALGORITHM:
            raise _incomplete(f"X-Amz-Algorithm must be {sigv4.ALGORITHM}.")
        if not re.fullmatch("[0-9]{1,9}", expires):
            raise _incomplete("X-Amz-Expires must be a number of seconds.")
        terms, life_s = _terms(credential, signed, service), min(int(expires), SKEW_S_MAX)
    else:
        message = "The request must be signed with an access key (SigV4)."
        raise NotAuthenticated(Kind.UNSIGNED, message, "unsigned")

    # If the target were unsigned, it could be swapped for another action that takes the same body.
    if "x-amz-target" in request.headers and "x-amz-target" not in terms.signed_headers:
        raise _incomplete("'x-amz-target' must be among the SignedHeaders.")
    signed_at = _epoch_seconds(timestamp)
    candidates = keys.with_id(terms.key_id)
    if terms.service not in services:
        raise _wrong_scope(terms, service)
    if terms.date != timestamp[:8]:
        raise _wrong_scope(terms, terms.service)
    if not -SKEW_S_MAX <= time.time() - signed_at <= life_s:
        raise NotAuthenticated(
            Kind.BAD_SIGNATURE,
            f"Signature expired: it is dated {timestamp} and lasts {life_s} seconds, and the "
            f"time here is {time.strftime(sigv4.TIME_FORMAT, time.gmtime())}.",
            "expired signature",
            terms.key_id,
        )
    return Claim(candidates, terms, timestamp, signature, authorization is None)


@lru_cache(maxsize=256)
def _terms_in_header(opening: str, service: str) -> _Terms:
    if not (match := _AUTHORIZATION.fullmatch(opening)):
        raise _incomplete(
            f"The Authorization header must be {sigv4.ALGORITHM} with Credential, "
            "SignedHeaders and Signature."
        )
    return _terms(match[1], match[2], service)


def _terms(credential: str, signed: str, service: str) -> _Terms:
    if not (parts := _CREDENTIAL.fullmatch(credential)):
        raise _incomplete(f"Credential must be KEY/DATE/REGION/{service}/aws4_request.")
    if not _SIGNED_HEADERS.fullmatch(signed):
        raise _incomplete("SignedHeaders must be the names of headers, with ; between them.")
    signed_headers = signed.split(";")
    if len({name.lower() for name in signed_headers}) < len(signed_headers):
        raise _incomplete("SignedHeaders must name each header only once.")
    if "host" not in signed_headers:
        raise _incomplete("'host' must be among the SignedHeaders.")
    return _Terms(parts[1], parts[2], parts[3], parts[4], signed_headers)


@lru_cache(maxsize=64)
def _epoch_seconds(timestamp: str) -> int:
    try:
        if _TIMESTAMP.fullmatch(timestamp):
            return calendar.timegm(time.strptime(timestamp, sigv4.TIME_FORMAT))
    except ValueError:
        pass
    raise _incomplete(f"X-Amz-Date must be like 20260131T235959Z, not '{shown(timestamp)}'.")


def _wrong_scope(terms: _Terms, service: str) -> ApiError:
    message = f"Credential should be scoped to the service '{service}' and the date of X-Amz-Date."
    return NotAuthenticated(Kind.BAD_SIGNATURE, message, "wrong scope", terms.key_id)


def _incomplete(message: str) -> ApiError:
    return NotAuthenticated(Kind.INCOMPLETE_SIGNATURE, message, "malformed signature")
