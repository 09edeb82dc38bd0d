"""Peer links that are cut or slow."""

import asyncio
from itertools import product

from quorumq.chaos.harness.processes import NodeProcess
from quorumq.chaos.real.cluster import RiggedCluster, names


async def partition_leader(cluster: RiggedCluster) -> str:
    return await _partition(cluster, [await cluster.leader()])


async def partition_halves(cluster: RiggedCluster) -> str:
    return await _partition(cluster, cluster.random.sample(cluster.nodes, len(cluster.nodes) // 2))


async def partition_bridge(cluster: RiggedCluster) -> str:
    bridge, *side = cluster.random.sample(cluster.nodes, len(cluster.nodes) // 2 + 1)
    return f"{await _partition(cluster, side, bridge)}, bridged by {bridge.name}"


async def partition_one_way(cluster: RiggedCluster) -> str:
    node, deaf = await cluster.leader_or_any(), cluster.random.random() < 0.5
    for other in cluster.others(node):
        cluster.proxy.block(*((other, node) if deaf else (node, other)))
    await cluster.let_it_last()
    return f"{node.name} cannot {'hear' if deaf else 'speak'}"


async def slow_links(cluster: RiggedCluster) -> str:
    delay_s = cluster.random.choice([0.02, 0.1, 0.2])
    for one, other in product(cluster.nodes, repeat=2):
        cluster.proxy.delay(one, other, delay_s * cluster.random.random())
    await cluster.let_it_last()
    return f"up to {delay_s * 1000:.0f} ms"


async def _partition(
    cluster: RiggedCluster, side: list[NodeProcess], bridge: NodeProcess | None = None
) -> str:
    rest = [node for node in cluster.others(*side) if node is not bridge]
    for one, other in product(side, rest):
        cluster.proxy.block(one, other)
        cluster.proxy.block(other, one)
    await cluster.let_it_last()
    if cluster.random.random() < 0.3:  # long enough for the links to be given up
        await asyncio.sleep(5)
    return f"{names(side)} | {names(rest)}"
