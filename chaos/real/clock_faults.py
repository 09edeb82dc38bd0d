"""Wall clocks that jump."""

from functools import partial

from quorumq.chaos.real.cluster import RiggedCluster, names
from quorumq.chaos.real.rigged_node import Orders

_JUMPS_S = (3600, 365 * 86400)


async def _jump(cluster: RiggedCluster, direction: int) -> str:
    offset_s = direction * cluster.random.choice(_JUMPS_S)
    nodes = cluster.random.choice([cluster.nodes, [await cluster.leader_or_any()]])
    Orders(clock_offset_s=offset_s).give(*nodes)
    await cluster.let_it_last()
    return f"{names(nodes)} by {offset_s / 3600:+,.0f} h"


forward, back = partial(_jump, direction=1), partial(_jump, direction=-1)
