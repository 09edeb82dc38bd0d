"""How much each access key is used. It is counted by each node, and never enters the log."""

import asyncio
import heapq
from collections import deque
from collections.abc import Callable, Container

from quorumq.node.core.access.peer_settings import PeerSettings
from quorumq.node.keys.usage import KeyUsage, Traffic, add_traffic

LOOK_S = 2.0
LOOKS_PER_STRETCH = 30
STRETCHES_KEPT = 60  # of a minute each
KEYS_TOLD_MAX = 100  # every ping carries them
BYTES_PER_REQUEST = 1000  # only for choosing the busiest

ByKey = dict[str, Traffic]


class KeyTraffic:
    def __init__(
        self, usage: KeyUsage, peers: PeerSettings, known_ids: Callable[[], Container[str]]
    ) -> None:
        self._usage, self._peers, self._known_ids = usage, peers, known_ids
        self._since_start: ByKey = {}
        self._stretches: deque[ByKey] = deque([{}], maxlen=STRETCHES_KEPT)
        self._last_hour: ByKey = {}  # their sum

    def since_start(self) -> ByKey:
        """Through this node."""
        self._collect()
        return self._since_start

    def of_cluster_in_last_hour(self) -> ByKey:
        """Through this node, and through the peers that it is linked to."""
        self._collect()
        total: ByKey = {}
        for part in self._last_hour, *(each.traffic for each in self._peers.of_peers.values()):
            add_traffic(total, part)
        return total

    async def watch(self) -> None:
        while True:
            for _ in range(LOOKS_PER_STRETCH):
                await asyncio.sleep(LOOK_S)
                self._collect()
                busiest = heapq.nlargest(KEYS_TOLD_MAX, self._last_hour.items(), key=_weight)
                self._peers.tell_traffic(dict(busiest))
            self.begin_stretch()

    def begin_stretch(self) -> None:
        """This forgets the oldest, and the totals of keys that are gone."""
        self._stretches.append({})
        self._last_hour = {}
        for stretch in self._stretches:
            add_traffic(self._last_hour, stretch)
        known = self._known_ids()
        self._since_start = {key: each for key, each in self._since_start.items() if key in known}

    def _collect(self) -> None:
        for total in self._since_start, self._stretches[-1], self._last_hour:
            add_traffic(total, self._usage.traffic)
        self._usage.traffic.clear()


def _weight(item: tuple[str, Traffic]) -> int:
    _, traffic = item
    return traffic.requests * BYTES_PER_REQUEST + traffic.bytes_in + traffic.bytes_out
