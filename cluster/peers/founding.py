"""How a node comes to belong to a cluster, and which peers it will have nothing to do with.

Only the first node by name founds a cluster, and only when it has met every listed node and none
has a history, and all are empty or all hold the same backup. So a node that lost its disk does not
start a second, empty cluster beside the first. Everyone else adopts the cluster of a peer. A node
that is not among the founders has no vote until the leader gives it one.
"""

from collections.abc import Collection, Mapping

from quorumq.cluster.disk.directory import cluster_id
from quorumq.cluster.entries import Member, Members
from quorumq.cluster.errors import CannotRun
from quorumq.cluster.peers.address import Address
from quorumq.cluster.peers.messages import Hello


def sponsor_among(peers: Collection[Hello]) -> Hello | None:
    """A peer whose cluster this node can adopt, if all peers that have a cluster agree on it."""
    superseded = {old for peer in peers for old in peer.supersedes}
    members = [peer for peer in peers if peer.founders]
    members = [peer for peer in members if cluster_id(peer.founders) not in superseded]
    return members[0] if len({peer.founders for peer in members}) == 1 else None


def obstacle_to_founding(ours: Hello, peers: Mapping[str, Hello]) -> str | None:
    everyone = {**peers, ours.name: ours}
    if absent := [name for name in ours.listed if name not in everyone]:
        return f"Waiting to meet {', '.join(absent)}."
    for hello in everyone.values():
        if hello.has_history:
            return f"{hello.name} has been in a cluster, so no new one is founded. Waiting for it."
        if hello.name in ours.listed and hello.listed != ours.listed:
            return f"{hello.name} lists other nodes. Give every node the same --cluster."
        if hello.name in ours.listed and hello.restored != ours.restored:
            return (
                f"{hello.name} and {ours.name} do not hold the same backup. Stop the one that "
                "lacks it, empty its --data, and restore it there."
            )
    return None


def found(ours: Hello, peers: Mapping[str, Hello], listed: Mapping[str, Address]) -> Members:
    """The founders of a new cluster, if it is this node's to found now."""
    if ours.name != ours.listed[0] or obstacle_to_founding(ours, peers):
        return ()
    everyone = {**peers, ours.name: ours}
    return tuple(Member(everyone[name].node_id, name, str(listed[name])) for name in ours.listed)


def require_full_list(listed: Collection[str], members: Members) -> None:
    if len(listed) == 1 and len(members) > 1:
        raise CannotRun(
            f"--cluster lists only this node, but its cluster has {len(members)} members. If "
            "it lost its disk, it would found a second cluster. List them all: "
            + ",".join(f"{each.name}={each.address}" for each in members)
        )


def objection(ours: Hello, theirs: Hello) -> str | None:
    if theirs.wire_version_min > ours.wire_version or theirs.wire_version < ours.wire_version_min:
        older = "this node" if theirs.wire_version > ours.wire_version else theirs.name
        return (
            f"Node {theirs.name!r} speaks peer protocol {theirs.wire_version}, and this node "
            f"{ours.wire_version}. Upgrade quorumq on {older}."
        )
    if theirs.name == ours.name:
        return f"Another node is also named {ours.name!r}. Check --name and --cluster."
    if is_foreign(ours, theirs):
        return (
            f"This node's data belongs to cluster {cluster_id(ours.founders)}, but node "
            f"{theirs.name!r} to cluster {cluster_id(theirs.founders)}. Check --data and "
            "--cluster on both."
        )
    return None


def is_foreign(ours: Hello, theirs: Hello) -> bool:
    return bool(ours.founders and theirs.founders and ours.founders != theirs.founders)


def reason_to_stop(ours: Hello, foreigners: Collection[Hello]) -> str | None:
    """Say so if it is this node that is in the wrong cluster, since it must take no messages."""
    own_id = cluster_id(ours.founders)
    of_other_clusters = [
        peer for peer in foreigners if cluster_id(peer.founders) not in ours.supersedes
    ]
    for peer in of_other_clusters:
        if own_id in peer.supersedes:
            return (
                f"This node's cluster was given up when {peer.name!r} was recovered from it. To "
                "join the new one, start this node on an empty --data and add it as a member."
            )
        outvoted = 2 * len(of_other_clusters) > len(ours.members or ours.listed)
        if ours.name in peer.members and (outvoted or len(peer.members) > len(ours.members)):
            return (
                f"This node's data belongs to cluster {own_id}, but {peer.name!r} expects it in "
                f"cluster {cluster_id(peer.founders)}, of {', '.join(peer.members)}. To join that, "
                "list those nodes in --cluster and start on an empty --data."
            )
    return None


def has_healthy_majority(ready: Collection[Hello]) -> bool:
    """Are these ready peers a majority of the members, as each of them knows the members?

    A peer that did not take part as its link opened names no members, and so does not count.
    """
    taking_part = [peer for peer in ready if peer.members]
    names = {peer.name for peer in taking_part}
    return bool(taking_part) and all(
        2 * len(names.intersection(peer.members)) > len(peer.members) for peer in taking_part
    )
