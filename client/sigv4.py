"""AWS Signature Version 4, as both the client and the server compute it."""

import hashlib
import hmac
from collections.abc import Iterable
from functools import lru_cache
from urllib.parse import quote

ALGORITHM = "AWS4-HMAC-SHA256"
TIME_FORMAT = "%Y%m%dT%H%M%SZ"


def canonical_request(
    method: str,
    raw_path: str,
    query: Iterable[tuple[str, str]],
    headers: list[tuple[str, str]],
    body_sha256: str,
) -> str:
    """`headers` are the signed ones, sorted, with their names in lower case."""
    pairs = sorted([(_quote(name), _quote(value)) for name, value in query]) if query else ()
    path = "/" if raw_path == "/" else quote(raw_path, errors="surrogateescape")
    encoded = "&".join(map("=".join, pairs))
    return f"{method}\n{path}\n{encoded}\n{_canonical_headers(*headers)}\n{body_sha256}"


@lru_cache(maxsize=16)  # as a rule they are the same for a whole second
def _canonical_headers(*headers: tuple[str, str]) -> str:
    lines = "".join([f"{name}:{' '.join(value.split())}\n" for name, value in headers])
    return f"{lines}\n{';'.join([name for name, _ in headers])}"


def signature(secret: str, scope: str, timestamp: str, canonical: str) -> str:
    """`scope` is date/region/service/aws4_request."""
    digest = hashlib.sha256(canonical.encode(errors="surrogateescape")).hexdigest()
    mac = _signer(secret, scope).copy()
    mac.update(f"{ALGORITHM}\n{timestamp}\n{scope}\n{digest}".encode())
    return mac.hexdigest()


@lru_cache(maxsize=1024)
def _signer(secret: str, scope: str) -> hmac.HMAC:
    key = f"AWS4{secret}".encode()
    for part in scope.split("/"):
        key = hmac.digest(key, part.encode(), "sha256")
    return hmac.new(key, digestmod="sha256")


def _quote(text: str) -> str:
    return quote(text, safe="", errors="surrogateescape")
