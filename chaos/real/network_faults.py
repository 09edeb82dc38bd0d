"""Peer links that are cut or slow."""

import asyncio
from itertools import product

from quorumq.chaos.harness.processes import Node
from quorumq.chaos.real.stage import Stage, names


async def partition_leader(stage: Stage) -> str:
    return await _partition(stage, [await stage.cluster.leader()])


async def partition_halves(stage: Stage) -> str:
    return await _partition(stage, stage.random.sample(stage.nodes, len(stage.nodes) // 2))


async def partition_bridge(stage: Stage) -> str:
    bridge, *side = stage.random.sample(stage.nodes, len(stage.nodes) // 2 + 1)
    return f"{await _partition(stage, side, bridge)}, bridged by {bridge.name}"


async def partition_one_way(stage: Stage) -> str:
    node, deaf = await stage.leader_or_any(), stage.random.random() < 0.5
    for other in stage.others([node]):
        stage.cluster.proxy.block(*((other.name, node.name) if deaf else (node.name, other.name)))
    await stage.let_it_last()
    return f"{node.name} cannot {'hear' if deaf else 'speak'}"


async def slow_links(stage: Stage) -> str:
    delay_s = stage.random.choice([0.02, 0.1, 0.2])
    for one, other in product(stage.nodes, repeat=2):
        stage.cluster.proxy.delay(one.name, other.name, delay_s * stage.random.random())
    await stage.let_it_last()
    return f"up to {delay_s * 1000:.0f} ms"


async def _partition(stage: Stage, side: list[Node], bridge: Node | None = None) -> str:
    rest = [node for node in stage.others(side) if node is not bridge]
    for one, other in product(side, rest):
        stage.cluster.proxy.block(one.name, other.name)
        stage.cluster.proxy.block(other.name, one.name)
    await stage.let_it_last()
    if stage.random.random() < 0.3:  # long enough for the links to be given up
        await asyncio.sleep(5)
    return f"{names(side)} | {names(rest)}"
