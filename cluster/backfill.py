"""Fetches the payloads that a snapshot names and this node lacks, while it follows the log.

Within one history a payload never changes, so any whole peer can supply it from its live store.
One that the peer no longer has was deleted, which the log will say here too. So nobody keeps
anything for this node's sake, and the keys are simply asked for until none is lacking.
"""

from quorumq.cluster.machine import Machine, World
from quorumq.cluster.messages import FetchPayloads, Payloads

ANSWER_BYTES = 2 << 20
ANSWERS_AHEAD = 4  # are fetched while the last are being stored
KEYS_PER_LISTING = 1 << 16
KEYS_PER_REQUEST_MAX = 1 << 13
ASK_AGAIN_S = 2.0
REST_S = 0.2  # between passes over the keys


def answer_fetch(machine: Machine, world: World, peer: int, fetch: FetchPayloads) -> None:
    def send(read: tuple[int, dict[int, bytes]]) -> None:
        world.network.send(peer, Payloads(fetch.ticket, *read))

    if world.network.has_room(peer):
        world.background(machine.read_payloads(fetch.keys, fetch.bytes_max), send)


class Backfill:
    def __init__(self, machine: Machine, world: World) -> None:
        self._machine, self._world = machine, world
        self._ticket = world.random.getrandbits(62)
        self._busy = False  # listing or storing
        self._source_number = 0
        # What is on its way when space turns scarce must still fit.
        self._answer_bytes = min(ANSWER_BYTES, world.space.reserve_bytes // 64 or ANSWER_BYTES)
        self.reset()

    def reset(self) -> None:
        """Forget what was asked for, which may belong to another history than the next state."""
        self._keys: list[int] = []
        self._listed_through = 0
        self._is_last_listing = self._reached_end = False
        self._request_size = 64
        self._arrived: dict[int, bytes] = {}
        self._arrived_bytes = 0
        self._ticket += 1
        self._asked = False
        self._next_step_at = float("-inf")

    def step(self, sources: list[int]) -> None:
        # Payloads are stored in the order of their keys, which packs them as tightly as on the
        # source. So the log's new ones wait their turn, until the end is in sight.
        is_scarce = self._world.space.is_scarce
        self._machine.defer_payloads(is_scarce or not self._reached_end)
        if self._arrived and not self._busy:
            self._store()
        if is_scarce or not sources or self._world.monotonic() < self._next_step_at:
            return
        if self._keys:
            if self._arrived_bytes < ANSWERS_AHEAD * self._answer_bytes:
                self._ask(sources)
        elif not self._busy:
            self._list()

    def take(self, answer: Payloads) -> None:
        if answer.ticket != self._ticket or not self._asked:
            return
        self._asked, self._next_step_at = False, float("-inf")
        del self._keys[: answer.covered]
        self._request_size = min(answer.covered * 5 // 4 + 8, KEYS_PER_REQUEST_MAX)
        self._arrived |= answer.found
        self._arrived_bytes += sum(map(len, answer.found.values()))

    def _ask(self, sources: list[int]) -> None:
        # A repeat keeps its ticket, so that an answer counts however slow it is.
        self._source_number += self._asked
        self._ticket += not self._asked
        self._asked, self._next_step_at = True, self._world.monotonic() + ASK_AGAIN_S
        fetch = FetchPayloads(self._ticket, self._keys[: self._request_size], self._answer_bytes)
        self._world.network.send(sources[self._source_number % len(sources)], fetch)

    def _list(self) -> None:
        def listed(keys: list[int]) -> None:
            self._busy, self._keys = False, keys
            self._listed_through = keys[-1] if keys else 0
            self._is_last_listing = len(keys) < KEYS_PER_LISTING
            self._reached_end |= self._is_last_listing

        if self._is_last_listing:  # what is still lacking, another source may have
            self._is_last_listing, self._listed_through = False, 0
            self._source_number += 1
            self._next_step_at = self._world.monotonic() + REST_S
            return
        self._busy, after = True, self._listed_through
        self._world.background(lambda: self._machine.lacking_keys(after, KEYS_PER_LISTING), listed)

    def _store(self) -> None:
        def stored(_: None) -> None:
            self._busy = False

        payloads, self._arrived, self._arrived_bytes = self._arrived, {}, 0
        self._busy = True
        self._world.background(lambda: self._machine.store_payloads(payloads), stored)
