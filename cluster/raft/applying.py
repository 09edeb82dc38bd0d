"""Applies one committed entry to the machine."""

from quorumq.cluster.entries import Position, batch_in, members_in
from quorumq.cluster.errors import CannotRun
from quorumq.cluster.machine import Machine
from quorumq.cluster.raft.forwarding import FENCE, Forwarder, Request

Results = list[tuple[Request, object]]


def apply_entry(
    machine: Machine, before: Position, term: int, entry: bytes, own: Forwarder | None = None
) -> tuple[Position, Results]:
    """Also return the results of the commands that came through this node's own forwarder."""
    batch, index = batch_in(entry), before.index + 1
    if batch is None:
        # A checkpoint must carry these members, not the engine's uncommitted ones [8b].
        members = members_in(entry) or before.members
        return Position(index, term, members, before.stamp, before.machine_version), []
    require_known_version(batch.machine_version, machine)
    machine.begin(batch.stamp, batch.machine_version)
    results: Results = []
    for proposal in batch.proposals:
        request = own.claim(proposal.ticket) if own and proposal.origin == own.node_id else None
        if proposal.command != FENCE:
            result = machine.apply(proposal.command, request is not None)
            if request:
                results.append((request, result))
    return Position(index, term, before.members, batch.stamp, batch.machine_version), results


def require_known_version(version: int, machine: Machine) -> None:
    if version > machine.version:
        raise CannotRun(
            f"The cluster's data has machine version {version}, and this release knows only up "
            f"to {machine.version}. Upgrade quorumq on this node."
        )
