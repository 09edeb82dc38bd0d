"""What an operator does on purpose."""

import asyncio

from quorumq.chaos.harness.processes import HOST
from quorumq.chaos.real.cluster import until
from quorumq.chaos.real.stage import Stage, expect_no_error


async def transfer(stage: Stage) -> str:
    node = stage.random.choice(stage.others([await stage.cluster.leader()]))
    await stage.administer("transfer-leader", name=node.name)
    return f"to {node.name}"


async def graceful_restart(stage: Stage) -> str:
    node = await stage.leader_or_any()
    process, node.process = node.process, None
    assert process
    process.terminate()
    try:
        await until(lambda: process.poll() is not None, f"{node.name} to stop")
    finally:
        node.process = process
    expect_no_error(node)
    await asyncio.to_thread(node.kill)
    return node.name


async def membership(stage: Stage) -> str:
    node, wiped = await stage.node_to_harm(), stage.random.random() < 0.5
    await stage.administer("remove-member", name=node.name)
    await stage.kill([node])
    if wiped:
        stage.wipe(node)
    await stage.administer("add-member", name=node.name, address=f"{HOST}:{node.peer_port}")
    return f"{node.name} removed, and added again{' empty' * wiped}"
