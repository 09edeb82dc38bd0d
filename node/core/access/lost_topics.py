"""Warns of the topics that keys in the config file lose when patterns stop covering them.

The cluster's own table can be rewritten, but a file is its operator's.
"""

import logging
from collections.abc import Iterable, Iterator
from itertools import islice

from quorumq.node.core.queries.queue_queries import matching
from quorumq.node.keys.rights import TOPIC_PATTERNS_SINCE, TOPIC_PREFIX, AccessKey, Right
from quorumq.node.queues.state.queue_state import QueueState

_NAMED_MAX = 10

logger = logging.getLogger(__name__)


class LostTopics:
    def __init__(self) -> None:
        self._logged: set[str] = set()

    def warn(self, file_keys: Iterable[AccessKey], state: QueueState) -> None:
        """Only around the upgrade. Later, a pattern for queues alone is what its author meant."""
        if TOPIC_PATTERNS_SINCE - 1 not in (state.tracker.header.version, state.upgraded_from):
            return
        found = {line for key in file_keys for line in _warnings_for(key, state)}
        for line in sorted(found - self._logged):
            logger.warning("%s", line)
        self._logged = found


def _warnings_for(key: AccessKey, state: QueueState) -> Iterator[str]:
    for right in Right:
        covered = matching(state.topics.names, key.queue_patterns(right) or [], prefix="")
        lost = (topic for topic in covered if not key.may_on_topic(right, topic))
        if patterns := [TOPIC_PREFIX + topic for topic in islice(lost, _NAMED_MAX + 1)]:
            more = " and others" if len(patterns) > _NAMED_MAX else ""
            yield (
                f"The key {key.id} in this node's settings loses the right to {right} on "
                f"{', '.join(patterns[:_NAMED_MAX])}{more} when every member has been upgraded. "
                "If it needs that, add those patterns on every node, and reload."
            )
