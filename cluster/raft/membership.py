"""The leader's decisions about who is in the cluster, and who leads it next.

An operator adds and removes members by name. A member gets its vote once a node of that name has
caught up. If the node comes back with a new id, having lost its disk, the old id loses it first.
"""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from quorumq.cluster.disk.log import Log
from quorumq.cluster.entries import VACANT, Member, member_named, voters_in
from quorumq.cluster.machine import World
from quorumq.cluster.peers.messages import Change, Hello
from quorumq.cluster.raft.engine import Engine

MEMBERS_MAX = 7
CAUGHT_UP_ENTRIES = 3
HAND_OVER_S = 0.5  # writes pause while the follower catches up and stands, for at most this long

logger = logging.getLogger(__name__)


@dataclass
class Peer:
    id: int
    name: str
    machine_version: int
    ready: bool = False
    sync_s: float = 0
    address: str = ""  # as its own --cluster gives it
    lists_only_itself: bool = False

    @classmethod
    def from_hello(cls, hello: Hello) -> "Peer":
        return cls(
            hello.node_id,
            hello.name,
            hello.machine_version,
            address=hello.address,
            lists_only_itself=len(hello.listed) == 1,
        )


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
        """Go on with a hand-over or a change of voters. Return whether other entries must wait."""
        return self._continue_hand_over() or self._update_voters()

    def fit_to_lead(self) -> Iterator[Peer]:
        engine = self._engine
        if not engine.leads:
            return
        for peer in self._peers.values():
            if peer.id in engine.voters and peer.ready and engine.is_responsive(peer.id):
                yield peer

    def update_addresses(self) -> None:
        """Record a new address once both this node and the member itself list it."""
        claimed = {peer.name: peer.address for peer in self._peers.values()}
        for member in self._engine.members:
            address = self.listed.get(member.name, member.address)
            confirmed = member.id == self._engine.id or claimed.get(member.name) == address
            if address != member.address and confirmed:
                moved = Member(member.id, member.name, address)
                self._put(moved, f"{member.name} is now at {address}.")
                return

    def carry_out(self, change: Change) -> str | None:
        """Begin the change if that is possible now, or return why it never will be."""
        member = member_named(change.name, self._engine.members)
        if change.kind == "add":
            return self._add(Member(member.id if member else VACANT, change.name, change.address))
        if change.kind == "remove":
            return self._remove(member) if member else None
        if change.name and member is None:
            return f"{change.name} is not a member."
        return None if member and member.id == self._engine.id else self._begin_hand_over(member)

    def _add(self, member: Member) -> str | None:
        others = self._members_but(member)
        if len(others) >= MEMBERS_MAX:
            return f"A cluster can have at most {MEMBERS_MAX} members."
        if owner := next((each for each in others if each.address == member.address), None):
            return f"{member.address} is the address of {owner.name}."
        if member not in self._engine.members:
            loners = {peer.name for peer in self._peers.values() if peer.lists_only_itself}
            if len(self.listed) == 1:
                loners.update(self.listed)
            if loner := next((each.name for each in others if each.name in loners), None):
                return (
                    f"{loner} lists only itself in --cluster, so if it lost its disk it would "
                    "found a second cluster. List all the nodes there, reload it, and add again."
                )
            self._put(member, f"{member.name} is added, at {member.address}.")
        return None

    def _remove(self, member: Member) -> str | None:
        remaining = self._members_but(member)
        engine, voters = self._engine, voters_in(tuple(remaining))
        live = [each for each in voters if each == engine.id or engine.is_responsive(each)]
        if 2 * len(live) <= len(voters):
            return (
                f"Without {member.name}, {len(live)} of {len(voters)} members would be live, which "
                "is no majority. Bring the others back, or remove them first."
            )
        if member.id == self._engine.id:  # the next leader will be asked again
            return self._begin_hand_over(None)
        self._change(remaining, f"{member.name} is removed.")
        return None

    def _update_voters(self) -> bool:
        engine = self._engine
        for peer in self._peers.values():
            if peer.id in engine.voters:
                continue
            member = member_named(peer.name, engine.members)
            matched = engine.matched(peer.id)
            if member and matched and matched >= self._log.last - CAUGHT_UP_ENTRIES:
                node_id, news = VACANT, f"{member.name} is back with a new id; retiring the old."
                if member.id == VACANT:
                    node_id, news = peer.id, f"{member.name} has caught up, and now votes."
                return self._put(Member(node_id, member.name, member.address), news)
        return False

    def _members_but(self, member: Member) -> list[Member]:
        return [each for each in self._engine.members if each.name != member.name]

    def _put(self, member: Member, news: str) -> bool:
        return self._change([*self._members_but(member), member], news)

    def _change(self, members: list[Member], news: str) -> bool:
        changed = self._engine.change_members(tuple(sorted(members, key=lambda each: each.name)))
        if changed:
            logger.info("%s", news)
        return changed

    def _begin_hand_over(self, member: Member | None) -> str | None:
        engine = self._engine
        fit = [peer.id for peer in self.fit_to_lead() if member is None or peer.id == member.id]
        if not fit:
            return f"{member.name} is not ready." if member else "No other member is ready to lead."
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
