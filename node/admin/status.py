"""What /status says."""

import os
from typing import Any

from quorumq.cluster.disk.directory import cluster_id, reason_for
from quorumq.cluster.entries import VACANT, Member
from quorumq.cluster.host import Host
from quorumq.cluster.raft.replica import Replica
from quorumq.node.config.certificate import Certificate


def describe(host: Host) -> dict[str, Any]:
    status: dict[str, Any] = {
        "name": host.name,
        "pid": os.getpid(),
        "ready": host.ready,
        "why_not_ready": None if host.ready else host.why_not_ready(),
        "free_disk_bytes": host.health.own.free_bytes,
        "short_of_space": host.health.short_of_space,
        "set_aside": {str(each): reason_for(each) for each in host.directory.set_aside_folders()},
    }
    if (replica := host.replica) is None:
        return status | {"role": "follower", "leader": None, "term": 0, "members": []}
    engine = replica.engine
    return status | {
        "cluster": cluster_id(host.directory.identity.founders),
        "role": engine.role,
        "leader": next((each.name for each in engine.members if each.id == engine.leader), None),
        "term": engine.term,
        "members": [_describe_member(host, replica, member) for member in engine.members],
        "elections": [election._asdict() for election in host.health.elections],
        "log": {
            "first": replica.log.first,
            "checkpoint": replica.checkpoints.saved_index,
            "applied": replica.applied.index,
            "committed": engine.committed,
            "last": replica.log.last,
        },
        "checkpoints": replica.checkpoints.count,
        "snapshots_installed": replica.snapshots_installed,
        "scrub_passes": host.scrub.passes,
        "compared_at": replica.audit.compared_index,
        "differs_from": sorted(replica.peers[peer].name for peer in replica.audit.differs_from),
    }


def describe_certificate(certificate: Certificate | None) -> dict[str, Any] | None:
    if certificate is None or (expiry := certificate.expiry) is None:
        return None
    return {"expires": expiry.at.isoformat(), "warning": expiry.warning()}


def _describe_member(host: Host, replica: Replica, member: Member) -> dict[str, Any]:
    linked = {peer.name if member.id == VACANT else peer.id for peer in replica.peers.values()}
    ping = host.health.of(member.name)
    return {
        "name": member.name,
        "id": member.id,
        "address": str(host.addresses()[member.name]),
        "voter": member.id != VACANT,
        "connected": member.id == replica.id or bool({member.id, member.name} & linked),
        "ready": bool(ping and ping.ready),
        "why_not_ready": (ping and ping.why_not_ready) or None,
        "silent_s": (silent_s := host.health.silent_s(member.name)) and round(silent_s, 1),
        "lag_entries": host.health.lag_of(member.name),
        "free_disk_bytes": ping and ping.free_bytes,
    }
