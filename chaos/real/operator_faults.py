"""What an operator does on purpose."""

import asyncio
import signal

from quorumq.chaos.harness.processes import HOST
from quorumq.chaos.real.cluster import RiggedCluster, expect_no_error
from quorumq.chaos.real.probes import until


async def transfer(cluster: RiggedCluster) -> str:
    node = cluster.random.choice(cluster.others(await cluster.leader()))
    await cluster.administer("transfer-leader", name=node.name)
    return f"to {node.name}"


async def graceful_restart(cluster: RiggedCluster) -> str:
    node = await cluster.leader_or_any()
    node.signal(signal.SIGTERM)
    await until(lambda: not node.running, f"{node.name} to stop")
    expect_no_error(node)
    await asyncio.to_thread(node.kill)
    return node.name


async def membership(cluster: RiggedCluster) -> str:
    node, wiped = await cluster.node_to_harm(), cluster.random.random() < 0.5
    await cluster.administer("remove-member", name=node.name)
    await cluster.kill([node])
    if wiped:
        cluster.wipe(node)
    await cluster.administer("add-member", name=node.name, address=f"{HOST}:{node.peer_port}")
    return f"{node.name} removed, and added again{' empty' if wiped else ''}"
