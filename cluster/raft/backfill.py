"""Fetches the payloads that a snapshot names and this node lacks, while it follows the log.

Within one history a payload never changes, so any whole peer can supply it from its live store.
If the peer no longer has one, it was deleted, and this node will learn that from the log. So no
peer keeps anything for this node's sake, and the keys are asked for until none is lacking.
"""

from functools import partial
from itertools import count

from quorumq.cluster.machine import NEVER, Machine, World
from quorumq.cluster.peers.messages import FetchPayloads, Payloads
from quorumq.cluster.raft.checkpoints import Checkpoints

ANSWER_BYTES = 2 << 20
REQUESTS_AT_ONCE = 2  # so that the source reads while its last answer travels
ANSWERS_AHEAD = 4  # this many answers may arrive while earlier ones are being stored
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
    def __init__(self, machine: Machine, checkpoints: Checkpoints, world: World) -> None:
        self._machine, self._checkpoints, self._world = machine, checkpoints, world
        self._tickets = count(world.random.getrandbits(62))
        self._busy = False  # a background job is listing keys or storing payloads
        self._source_number = 0
        self._last_asked: int | None = None
        # Answers are small beside the reserve, so those under way still fit when space is scarce.
        self._answer_bytes = min(ANSWER_BYTES, world.space.reserve_bytes // 64 or ANSWER_BYTES)
        self.reset()

    def reset(self) -> None:
        """Forget what was asked for, since the next snapshot may be of another history."""
        self._keys: list[int] = []  # listed, and not yet asked for
        self._listed_through = 0
        self._is_last_listing = self._reached_end = False
        self._list_at = self._ask_again_at = NEVER
        self._request_size = 64
        self._requests: dict[int, FetchPayloads] = {}  # unanswered, by ticket
        self._arrived: dict[int, bytes] = {}
        self._arrived_bytes = 0

    def step(self, sources: list[int]) -> None:
        # Payloads are stored in the order of their keys, which packs them as tightly as on the
        # source. So new ones from the log are deferred until the last keys have been listed.
        is_scarce = self._world.space.is_scarce
        self._machine.store.defers_payloads = is_scarce or not self._reached_end
        may_fetch = bool(sources) and not is_scarce
        if may_fetch:
            self._list_if_due()
        if self._arrived and not self._busy:
            self._store()
        if may_fetch:
            self._ask(sources)

    def take(self, answer: Payloads) -> None:
        if (request := self._requests.pop(answer.ticket, None)) is None:
            return
        size = sum(map(len, answer.found.values()))
        self._arrived |= answer.found
        self._arrived_bytes += size
        if left_over := request.keys[answer.covered :]:
            self._keys = sorted(left_over + self._keys)
        # Ask for a little less than would fit, since keys that are left over delay the storing.
        fitting = answer.covered * self._answer_bytes * 9 // (10 * size + 1)
        self._request_size = min(max(fitting, 1), KEYS_PER_REQUEST_MAX)

    def _ask(self, sources: list[int]) -> None:
        now, due = self._world.monotonic(), list[FetchPayloads]()
        has_waited_in_vain = now >= self._ask_again_at or self._last_asked not in sources
        if self._requests and has_waited_in_vain:  # ask another source; either may answer
            self._source_number += 1
            due += self._requests.values()
        # When enough has arrived, only a request that the storing is waiting for may go.
        requests_max = REQUESTS_AT_ONCE
        if self._arrived_bytes >= ANSWERS_AHEAD * self._answer_bytes:
            requests_max = 0 if self._busy else 1
        while self._keys and len(self._requests) < requests_max:
            keys = self._keys[: self._request_size]
            del self._keys[: self._request_size]
            due.append(FetchPayloads(next(self._tickets), keys, self._answer_bytes))
            self._requests[due[-1].ticket] = due[-1]
        for request in due:
            self._ask_again_at = now + ASK_AGAIN_S
            self._last_asked = sources[self._source_number % len(sources)]
            self._world.network.send(self._last_asked, request)

    def _list_if_due(self) -> None:
        def listed(keys: list[int]) -> None:
            self._busy = False
            self._keys += keys
            self._listed_through = keys[-1] if keys else 0
            self._is_last_listing = len(keys) < KEYS_PER_LISTING
            self._reached_end |= self._is_last_listing

        now = self._world.monotonic()
        if self._busy or len(self._keys) >= KEYS_PER_LISTING // 2 or now < self._list_at:
            return
        if not self._is_last_listing:
            self._busy, after = True, self._listed_through
            listing = partial(self._machine.store.lacking_keys, after, KEYS_PER_LISTING)
            self._world.background(listing, listed)
        elif not (self._keys or self._requests or self._arrived):
            self._is_last_listing, self._listed_through, self._list_at = False, 0, now + REST_S
            self._source_number += 1  # another source may have what is still lacking
            # A payload whose message has been deleted is lacking until that is saved.
            self._checkpoints.requested = True

    def _store(self) -> None:
        def stored(_: None) -> None:
            self._busy = False

        awaited = [*(each.keys[0] for each in self._requests.values()), *self._keys[:1]]
        first_awaited = min(awaited, default=float("inf"))
        if payloads := {key: each for key, each in self._arrived.items() if key < first_awaited}:
            for key in payloads:
                del self._arrived[key]
            self._arrived_bytes, self._busy = sum(map(len, self._arrived.values())), True
            self._world.background(lambda: self._machine.store.store_payloads(payloads), stored)
