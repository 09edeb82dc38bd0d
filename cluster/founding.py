"""How a node with an empty directory comes to belong to a cluster.

Only the first node by name founds one, and only when it has met every listed node and none has
a history. So a node that lost its disk can never start a second, empty cluster beside the first.
Everyone else adopts the cluster of a peer. A node that is not among the founders has no vote
until the leader makes it a member.
"""

from collections.abc import Mapping

from quorumq.cluster.address import Address
from quorumq.cluster.entries import Member, Members
from quorumq.cluster.messages import Hello


def find_founders(listed: Mapping[str, Address], hellos: Mapping[str, Hello], me: str) -> Members:
    """The founders of the cluster to join, or none yet. `hellos` includes this node's own."""
    if known := {hello.founders for hello in hellos.values() if hello.founders}:
        return known.pop() if len(known) == 1 else ()
    names = sorted(listed)
    if me == names[0] and all(name in hellos and hellos[name].listed == names for name in names):
        return tuple(Member(hellos[name].node_id, name, str(listed[name])) for name in names)
    return ()
