"""Refuses to go on when a variable would silently overrule a setting for another cluster.

An endpoint that is not in its list may still be the same cluster, by a balancer or another name.
So both ends are asked for their cluster's id, which /healthz gives to anyone.
"""

import asyncio
import logging
from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

import aiohttp
from yarl import URL

from quorumq.client.endpoints import CLUSTER_HEADER, listed
from quorumq.client.errors import Misconfigured

ANSWER_S_MAX = 2

logger = logging.getLogger("quorumq.client")


class Rival(NamedTuple):
    """A setting that names an endpoint which QUORUMQ_ENDPOINT does not list."""

    origin: str
    url: URL
    winner: str  # the variable that outranks it
    # `quorumq init` could have written it, and what it wrote must work while the balancer is down.
    may_be_balancer: bool


class _NoId(Enum):
    OLDER_NODE = auto()
    OTHER_SERVER = auto()
    NO_ANSWER = auto()


async def check_rivals(nodes: Sequence[URL], rivals: Sequence[Rival]) -> None:
    # Nothing secret is sent, and another cluster's certificate is not from this one's authority.
    connector = aiohttp.TCPConnector(ssl=False)
    timeout = aiohttp.ClientTimeout(ANSWER_S_MAX)
    async with aiohttp.ClientSession(connector=connector, timeout=timeout) as session:
        asks = [_identify(session, rival.url) for rival in rivals]
        ours, *answers = await asyncio.gather(_first_id(session, nodes), *asks)
    for rival, theirs in zip(rivals, answers, strict=True):
        if ours and theirs == ours:
            continue
        differs = theirs is _NoId.OTHER_SERVER or (ours and isinstance(theirs, str))
        found = (
            f"{rival.origin} names {rival.url}, which is not {'' if differs else 'known to be '}"
            f"the cluster in {rival.winner} ({listed(nodes)})."
        )
        if differs or not rival.may_be_balancer:
            raise Misconfigured(f"{found} Unset one of them, or give the endpoint explicitly.")
        if ours or theirs is not _NoId.OLDER_NODE:  # two ends of an older release are no news
            logger.warning("%s Using QUORUMQ_ENDPOINT.", found)


async def _first_id(session: aiohttp.ClientSession, nodes: Sequence[URL]) -> str | None:
    asks = [asyncio.create_task(_identify(session, node)) for node in nodes]
    try:
        for ask in asyncio.as_completed(asks):
            if isinstance(answer := await ask, str):
                return answer
        return None
    finally:
        for ask in asks:
            ask.cancel()
        await asyncio.wait(asks)


async def _identify(session: aiohttp.ClientSession, endpoint: URL) -> str | _NoId:
    try:
        async with session.get(endpoint / "healthz", allow_redirects=False) as response:
            if cluster_id := response.headers.get(CLUSTER_HEADER):
                return cluster_id
            if response.status == 200 and (await response.content.read(16)).strip() == b"ok":
                return _NoId.OLDER_NODE
            # Any other status may be a balancer's own: it guards the page, or has no node left.
            if response.status in (200, 400, 404, 405):
                return _NoId.OTHER_SERVER
    except (aiohttp.ClientError, OSError):
        pass
    return _NoId.NO_ANSWER
