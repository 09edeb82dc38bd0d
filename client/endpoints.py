"""Endpoints as text: what is one, and when two are the same."""

import re
from collections.abc import Sequence

from yarl import URL

from quorumq.client.errors import Misconfigured

CLUSTER_HEADER = "X-Quorumq-Cluster"  # it tells whether two endpoints are one cluster
DEFAULT_ENDPOINT = "http://127.0.0.1:9324"
_QUEUE_PATH = re.compile(r"/[0-9]{12}/[\w.-]+")


def parse_endpoints(given: str | Sequence[str], origin: str = "") -> list[URL]:
    """URLs, in a list or with commas between them. An error names `origin` as their source."""
    texts = [text.strip() for text in (given.split(",") if isinstance(given, str) else given)]
    try:
        return [_parse(text) for text in [*filter(None, texts)] or [""]]
    except ValueError as error:
        raise Misconfigured(f"{origin}: {error}" if origin else str(error)) from None


def _parse(text: str) -> URL:
    url = URL(text)
    shown = url.with_user(None) if url.host else url
    if url.scheme not in ("http", "https") or not url.host or url.user or url.query or url.fragment:
        raise ValueError(f"'{shown}' is not an endpoint, such as {DEFAULT_ENDPOINT}")
    if _QUEUE_PATH.fullmatch(url.path):
        raise ValueError(f"'{shown}' is not an endpoint but a queue's URL. Use {url.origin()}")
    # The final slash makes a prefix a folder, so that every other path goes under it.
    return url if url.path.endswith("/") else url / ""


def overlap(some: Sequence[URL], others: Sequence[URL]) -> bool:
    def places(urls: Sequence[URL]) -> set[object]:
        return {(url.scheme, url.host, url.port, url.path) for url in urls}

    return bool(places(some) & places(others))


def listed(endpoints: Sequence[object]) -> str:
    return ", ".join(map(str, endpoints))
