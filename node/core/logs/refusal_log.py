"""Logs refused authentication, in a number of lines that no stranger can raise."""

import asyncio
import logging
from collections import Counter

from quorumq.node.keys.usage import Sightings

LOOK_S = 0.25
LINE_INTERVAL_S = 10.0
NAMED_MAX = 5

logger = logging.getLogger(__name__)


async def watch(sightings: Sightings) -> None:
    try:
        while True:
            await asyncio.sleep(LINE_INTERVAL_S if _report(sightings) else LOOK_S)
    finally:  # the node is stopping, and would take the latest counts with it
        _report(sightings)


def _report(sightings: Sightings) -> bool:
    if not (total := sightings.refused_in_all):
        return False
    named = Counter(sightings.refused).most_common(NAMED_MAX)
    sightings.clear_refused()
    parts = [
        f"{count} from {address}{key_id and f' as {key_id}'} ({reason})"
        for (address, key_id, reason), count in named
    ]
    if others := total - sum(count for _, count in named):
        parts.append(f"{others} more")
    logger.warning("Refused authentication: %s.", ", ".join(parts))
    return True
