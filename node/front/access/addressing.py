"""Under which names and paths a node can be reached, and by whom if it has no keys."""

import re
from functools import lru_cache

from msgspec import Struct

from quorumq.node.front.errors import ApiError, Kind, shown
from quorumq.node.front.http.messages import Request
from quorumq.node.keys.rights import HOW_TO_MAKE_A_KEY

_PORT = r"(?::[0-9]{1,5})?"
_FLAGS = re.ASCII | re.IGNORECASE
_LOOPBACK = re.compile(
    rf"(?:(?:[a-z0-9-]+\.)*localhost\.?|127(?:\.[0-9]{{1,3}}){{3}}|\[::1\]){_PORT}", _FLAGS
)
_ADDRESS = re.compile(rf"(?:[0-9]{{1,3}}(?:\.[0-9]{{1,3}}){{3}}|\[[0-9a-f:.]+\]){_PORT}", _FLAGS)
_OF_A_CONTAINER = re.compile(
    r"(?:[a-z0-9_-]+|host\.(?:docker|containers)\.internal"
    rf"|(?:[a-z0-9-]+\.)*localhost\.localstack\.cloud){_PORT}",
    _FLAGS,
)
_BROWSER_HEADERS = ("sec-fetch-site", "origin", "referer")
_PROXY_HEADER = re.compile(
    r"via|cdn-loop|(?:x-)?forwarded(?:-.*)?|x-(?:original|envoy)-.*"
    r"|.*-(?:real|client|connecting)-ip",
    re.IGNORECASE,
)


class Development(Struct, frozen=True):
    """What `quorumq dev` allows beyond --no-auth."""

    hosts: frozenset[str]  # in lower case, and without ports
    takes_proxies: bool
    creates_queues: bool
    follows_region: bool  # ARNs have the region that the caller has signed for


class Addressing(Struct, frozen=True, cache_hash=True):
    path_prefix: str = ""  # that of --public-url, with no slash at its end
    development: Development | None = None

    def without_prefix(self, path: str) -> str:
        """A proxy may or may not have removed it already."""
        rest = path.removeprefix(self.path_prefix)
        if not rest:
            return "/"
        return rest if rest.startswith("/") else path

    def as_signed(self, path: str) -> tuple[str, ...]:
        """The paths that a client may have signed, given the one without the prefix."""
        if not (prefix := self.path_prefix):
            return (path,)
        return (prefix, f"{prefix}/", path) if path == "/" else (prefix + path, path)

    def admit_without_key(self, request: Request, is_to_the_api: bool) -> None:
        """Neither a web page nor a proxy in front may open such a node to others."""
        development, reason = self.development, None
        if foreign := _foreign(request.headers.get("host", "localhost"), request.host):
            reason = _reason_to_refuse_host(request, foreign, development, is_to_the_api)
        if not reason and not _are_all_direct(*request.headers):
            takes_proxies = development and development.takes_proxies
            if not takes_proxies and any(map(_PROXY_HEADER.fullmatch, request.headers)):
                reason = "came through a proxy"
            elif is_cross_origin(request):
                reason = "came from a web page"
        if not reason:
            return
        if development:
            message = (
                "This development server has no access keys, so it serves no web page, and only "
                f"names that it knows. The request {reason}. --allow-host NAME adds a name."
            )
        else:
            message = (
                "This node has no access keys, so it serves only programs on its own machine, and "
                f"the request {reason}. For other containers, run `quorumq dev` instead. Anything "
                f"else needs a key. {HOW_TO_MAKE_A_KEY}"
            )
        raise ApiError(Kind.ACCESS_DENIED, message)


def is_cross_origin(request: Request) -> bool:
    headers = request.headers
    if headers.get("sec-fetch-site", "none") not in ("none", "same-origin"):
        return True
    page = headers.get("origin") or headers.get("referer")
    return page is not None and page.split("/")[2:3] != [headers.get("host")]


def _reason_to_refuse_host(
    request: Request, hosts: list[str], development: Development | None, is_to_the_api: bool
) -> str | None:
    # Away from loopback, a page can have a browser send a GET that does not say where it is from.
    headers = request.headers
    is_browsers_get = request.method != "POST" and (
        "accept-language" in headers or headers.get("user-agent", "").startswith("Mozilla/")
    )
    for host in hosts:
        if development is None:
            return f"is addressed to {shown(host)}"
        if _ADDRESS.fullmatch(host) or host.partition(":")[0].lower() in development.hosts:
            if is_browsers_get and is_to_the_api:
                return "came from a browser"
        elif not _OF_A_CONTAINER.fullmatch(host):
            return f"is addressed to {shown(host)}"
        elif is_browsers_get or not headers.keys().isdisjoint(_BROWSER_HEADERS):
            # Whoever answers for this name could first have served a page of their own under it.
            return f"came from a browser to {shown(host)}, rather than to localhost or an address"
    return None


@lru_cache(maxsize=64)
def _foreign(*hosts: str) -> list[str]:
    return [host for host in hosts if not _LOOPBACK.fullmatch(host)]


@lru_cache(maxsize=64)
def _are_all_direct(*names: str) -> bool:
    """Is none of these a header that a proxy or a browser adds?"""
    return not any(_PROXY_HEADER.fullmatch(name) or name in _BROWSER_HEADERS for name in names)
