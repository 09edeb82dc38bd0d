"""Logs refused authentication, in a number of lines that no stranger can raise."""

import asyncio
import logging
from collections import Counter

from quorumq.node.keys.usage import KeyUsage

LOOK_S = 0.25
LINE_INTERVAL_S = 10.0
NAMED_MAX = 5

logger = logging.getLogger(__name__)


async def watch(key_usage: KeyUsage) -> None:
    try:
        while True:
            await asyncio.sleep(LINE_INTERVAL_S if _report(key_usage) else LOOK_S)
    finally:  # the node is stopping, and would take the latest counts with it
        _report(key_usage)


def _report(key_usage: KeyUsage) -> bool:
    if not (total := key_usage.refused_in_all):
        return False
    named = Counter(key_usage.refused).most_common(NAMED_MAX)
    key_usage.clear_refused()
    parts = [
        f"{count} from {address}{key_id and f' as {key_id}'} ({reason})"
        for (address, key_id, reason), count in named
    ]
    if others := total - sum(count for _, count in named):
        parts.append(f"{others} more")
    logger.warning("Refused authentication: %s.", ", ".join(parts))
    return True
