"""Tells an operator why a node is not ready."""

from quorumq.cluster.disk.directory import DataDirectory
from quorumq.cluster.machine import Machine
from quorumq.cluster.peers.address import Address
from quorumq.cluster.raft.replica import STALLED_S, Replica


def while_damaged(damage: Exception) -> str:
    return (
        f"{damage} Nothing was changed. Start the other nodes: once a majority is "
        "healthy, this node rebuilds from them. If they are lost, run `quorumq recover` "
        "on a node whose data is sound, or restore a backup."
    )


def while_joining(obstacle: str | None, directory: DataDirectory) -> str:
    return _with_files_set_aside(obstacle or "Waiting for the cluster to be founded.", directory)


def while_taking_part(
    replica: Replica, machine: Machine, directory: DataDirectory, address: Address
) -> str:
    reason = _obstacle(replica, machine, directory, address)
    has_vote = replica.id in replica.engine.voters
    return reason if has_vote else _with_files_set_aside(reason, directory)


def _with_files_set_aside(reason: str, directory: DataDirectory) -> str:
    if folders := directory.set_aside_folders():
        return (
            f"{reason} It has had no vote since it set its files aside in {folders[-1].absolute()}."
        )
    return reason


def _obstacle(
    replica: Replica, machine: Machine, directory: DataDirectory, address: Address
) -> str:
    engine, name = replica.engine, directory.identity.name
    if replica.catching_up.lacks_room:
        return f"It has too little disk space to catch up. {_what_to_free(replica, directory)}"
    if engine.is_disputed:
        return (
            "Its history differs from a peer's, so some node's data has gone back in time. Start "
            "every member. The minority will set its files aside, for `quorumq salvage`."
        )
    if engine.leader is None:
        return "It is not in touch with a leader that has a majority."
    if replica.audit.is_outvoted:
        return "Its digest differs from a majority's. All are recounting, to see which is wrong."
    if engine.needs_snapshot:
        return "It is catching up from a snapshot."
    if machine.store.lacking:
        return f"It is catching up: {machine.store.lacking:,} messages are still to be copied."
    if engine.in_step and all(each.name != name for each in engine.members):
        return f"It is not a member. To add it: quorumq member add {name}={address}"
    if not engine.can_commit:
        return "The leader cannot commit: no majority of the members is up and has caught up."
    if replica.is_stalled:
        return f"It has applied nothing for over {STALLED_S:.0f} s. Check the members' disks."
    lag = replica.lag_entries
    return f"It is catching up: {lag:,} entries behind." if lag else "It is joining the leader."


def _what_to_free(replica: Replica, directory: DataDirectory) -> str:
    short_mib = (replica.catching_up.receiver.short_bytes >> 20) + 1
    advice = f"Free at least {short_mib:,} MiB" if short_mib > 1 else "Free some"
    if folders := directory.set_aside_folders():
        listed = ", ".join(map(str, folders))
        return f"{advice}, for instance by moving {listed} to another disk. See `quorumq salvage`."
    return f"{advice} on the disk of {directory.path}, or enlarge it."
