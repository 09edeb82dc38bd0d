"""The leader's decisions about who is in the cluster, and who leads it next.

An operator adds and removes seats. The leader fills a vacant seat once a node of that name has
caught up, and vacates one when its node comes back with a new id, having lost its disk.
"""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from msgspec import structs

from quorumq.cluster.disk.log import Log
from quorumq.cluster.entries import VACANT, Member, voters_in
from quorumq.cluster.machine import World
from quorumq.cluster.peers.messages import WIRE_VERSION, Change, Hello
from quorumq.cluster.raft.engine import Engine

SEATS_MAX = 7
CAUGHT_UP_ENTRIES = 3
HAND_OVER_S = 0.5  # writes pause while the follower catches up and stands, for at most this long

logger = logging.getLogger(__name__)


@dataclass
class Peer:
    id: int
    name: str
    machine_version: int
    ready: bool = False
    wire_version: int = WIRE_VERSION
    sync_s: float = 0
    address: str = ""  # as it lists itself
    lists_only_itself: bool = False

    @classmethod
    def from_hello(cls, hello: Hello) -> "Peer":
        peer = cls(hello.node_id, hello.name, hello.machine_version, address=hello.address)
        peer.wire_version, peer.lists_only_itself = hello.wire_version, len(hello.listed) == 1
        return peer


@dataclass
class _HandOver:
    to: int
    term: int
    until: float
    told: bool = False


class Membership:
    def __init__(self, engine: Engine, log: Log, peers: dict[int, Peer], world: World) -> None:
        self.listed: Mapping[str, str] = {}  # the addresses in this node's --cluster, by name
        self._engine, self._log, self._peers, self._world = engine, log, peers, world
        self._hand_over: _HandOver | None = None

    def take_step(self) -> bool:
        """Return whether other entries must wait."""
        return self._continue_hand_over() or self._reseat()

    def fit_to_lead(self) -> Iterator[Peer]:
        engine = self._engine
        for peer in self._peers.values() if engine.leads else ():
            if peer.id in engine.voters and peer.ready and engine.is_responsive(peer.id):
                yield peer

    def update_addresses(self) -> None:
        """Record a new address once both this node and the member itself list it."""
        claimed = {peer.name: peer.address for peer in self._peers.values()}
        for seat in self._engine.members:
            address = self.listed.get(seat.name, seat.address)
            confirmed = seat.id == self._engine.id or claimed.get(seat.name) == address
            if address != seat.address and confirmed:
                others = [each for each in self._engine.members if each != seat]
                moved = structs.replace(seat, address=address)
                self._change([*others, moved], f"{seat.name} is now at {address}.")
                return

    def carry_out(self, change: Change) -> str | None:
        """Begin the change if that is possible now, or return why it never will be."""
        seat = next((each for each in self._engine.members if each.name == change.name), None)
        if change.kind == "add":
            return self._add(Member(seat.id if seat else VACANT, change.name, change.address))
        if change.kind == "remove":
            return self._remove(seat) if seat else None
        if change.name and seat is None:
            return f"{change.name} is not a member."
        return None if seat and seat.id == self._engine.id else self._begin_hand_over(seat)

    def _add(self, seat: Member) -> str | None:
        others = [each for each in self._engine.members if each.name != seat.name]
        if len(others) >= SEATS_MAX:
            return f"A cluster can have at most {SEATS_MAX} members."
        if owner := next((each for each in others if each.address == seat.address), None):
            return f"{seat.address} is the address of {owner.name}."
        if seat not in self._engine.members:
            if loner := self._member_that_lists_only_itself(others):
                return (
                    f"{loner} lists only itself in --cluster, so if it lost its disk it would "
                    "found a second cluster. Restart it with all the nodes listed, then add again."
                )
            self._change([*others, seat], f"{seat.name} has a seat, at {seat.address}.")
        return None

    def _member_that_lists_only_itself(self, members: list[Member]) -> str | None:
        loners = {peer.name for peer in self._peers.values() if peer.lists_only_itself}
        loners |= set(self.listed) if len(self.listed) == 1 else set()
        return next((each.name for each in members if each.name in loners), None)

    def _remove(self, seat: Member) -> str | None:
        remaining = [each for each in self._engine.members if each != seat]
        voters = voters_in(tuple(remaining))
        live = [
            each for each in voters if each == self._engine.id or self._engine.is_responsive(each)
        ]
        if 2 * len(live) <= len(voters):
            return (
                f"Without {seat.name}, {len(live)} of {len(voters)} members would be live, which "
                "is no majority. Bring the others back, or remove them first."
            )
        if seat.id == self._engine.id:  # the next leader will be asked again
            return self._begin_hand_over(None)
        self._change(remaining, f"{seat.name} is removed.")
        return None

    def _reseat(self) -> bool:
        engine = self._engine
        for peer in self._peers.values():
            if peer.id in engine.voters:
                continue
            seat = next((each for each in engine.members if each.name == peer.name), None)
            matched = engine.matched(peer.id)
            if seat and matched and matched >= self._log.last - CAUGHT_UP_ENTRIES:
                node_id, news = VACANT, f"{seat.name} is back with a new id; retiring the old."
                if seat.id == VACANT:
                    node_id, news = peer.id, f"{seat.name} has caught up, and now votes."
                others = [each for each in engine.members if each != seat]
                return self._change([*others, structs.replace(seat, id=node_id)], news)
        return False

    def _change(self, members: list[Member], news: str) -> bool:
        changed = self._engine.change_members(tuple(sorted(members, key=lambda each: each.name)))
        if changed:
            logger.info("%s", news)
        return changed

    def _begin_hand_over(self, seat: Member | None) -> str | None:
        engine = self._engine
        fit = [peer.id for peer in self.fit_to_lead() if seat is None or peer.id == seat.id]
        if not fit:
            return f"{seat.name} is not ready." if seat else "No other member is ready to lead."
        if not self._continue_hand_over():
            until = self._world.monotonic() + HAND_OVER_S
            self._hand_over = _HandOver(max(fit, key=engine.matched), engine.term, until)
        return None

    def _continue_hand_over(self) -> bool:
        hand_over, engine = self._hand_over, self._engine
        if not hand_over:
            return False
        if hand_over.term != engine.term or self._world.monotonic() > hand_over.until:
            self._hand_over = None
            return False
        if not hand_over.told and engine.matched(hand_over.to) == self._log.last:
            hand_over.told = True
            engine.hand_over(hand_over.to)
        return True
