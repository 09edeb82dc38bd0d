"""Applies one committed entry to the machine."""

from collections.abc import Callable

from quorumq.cluster.entries import Position, Proposal, batch_in, members_in
from quorumq.cluster.errors import CannotRun
from quorumq.cluster.machine import Machine
from quorumq.cluster.raft.forwarding import FENCE

Deliver = Callable[[object], None] | None
Claim = Callable[[Proposal], Deliver]


def apply_entry(
    machine: Machine, before: Position, term: int, entry: bytes, claim: Claim
) -> Position:
    """`claim` says who, if anyone, on this node awaits a command's result."""
    batch = batch_in(entry)
    if batch is None:
        # A checkpoint must carry these members, not the engine's uncommitted ones [8b].
        members = members_in(entry) or before.members
        return Position(before.index + 1, term, members, before.stamp, before.machine_version)
    require_known_version(batch.machine_version, machine)
    machine.begin(batch.stamp, batch.machine_version)
    for proposal in batch.proposals:
        deliver = claim(proposal)
        if proposal.command != FENCE:
            result = machine.apply(proposal.command, deliver is not None)
            if deliver:
                deliver(result)
    return Position(before.index + 1, term, before.members, batch.stamp, batch.machine_version)


def require_known_version(version: int, machine: Machine) -> None:
    if version > machine.version:
        raise CannotRun(
            f"The cluster's data has machine version {version}, and this release knows only up "
            f"to {machine.version}. Upgrade quorumq on this node."
        )
