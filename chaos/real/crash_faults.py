"""Nodes that stop: killed, frozen, or without power."""

import asyncio
import signal

from quorumq.chaos.harness.processes import NodeProcess
from quorumq.chaos.real import sqlite_syncs
from quorumq.chaos.real.cluster import RiggedCluster, expect_no_error, order_death
from quorumq.chaos.real.power import UndoLogs
from quorumq.chaos.real.probes import Stuck, until
from quorumq.chaos.real.rigged_node import CATCH_UP_STEPS, Orders


async def kill_leader(cluster: RiggedCluster) -> str:
    return await cluster.kill([await cluster.leader()])


async def kill_minority(cluster: RiggedCluster) -> str:
    return await cluster.kill(cluster.random.sample(cluster.nodes, len(cluster.nodes) // 2))


async def kill_all(cluster: RiggedCluster) -> str:
    return await cluster.kill(cluster.nodes)


async def power_loss(cluster: RiggedCluster) -> str:
    for node in cluster.nodes:  # all at once, before any is waited for
        node.signal(signal.SIGKILL)
    lost = sum([await _lose_power(cluster, node) for node in cluster.nodes])
    return f"all nodes; {lost} unsynced bytes lost"


async def freeze(cluster: RiggedCluster) -> str:
    node = await cluster.leader_or_any()
    send = cluster.random.choice([node.signal, node.signal_all])  # its fronts may run on
    send(signal.SIGSTOP)
    try:
        await cluster.let_it_last()
    finally:
        send(signal.SIGCONT)
    return node.name


async def kill_in_checkpoint(cluster: RiggedCluster) -> str:
    node = await cluster.leader_or_any()
    await order_death(node, Orders(die_in="checkpoint"))
    return f"{node.name}; {await _lose_power(cluster, node)} unsynced bytes lost"


async def kill_in_snapshot(cluster: RiggedCluster) -> str:
    node, step = cluster.random.choice(cluster.nodes), cluster.random.choice(list(CATCH_UP_STEPS))
    await cluster.leave_behind(node)
    Orders(die_in=step).give(node)
    node.start()
    await until(lambda: not node.running or node.is_ready(), f"{node.name} to catch up")
    if node.running:
        raise Stuck(f"{node.name} was behind the trimmed log, but got ready without {step}.")
    expect_no_error(node)
    return f"{node.name}, while {step}; {await _lose_power(cluster, node)} unsynced bytes lost"


async def _lose_power(cluster: RiggedCluster, node: NodeProcess) -> int:
    node.kill()
    undo_logs = UndoLogs(node.data)
    return await asyncio.to_thread(undo_logs.lose_power, cluster.random, sqlite_syncs.can_watch())
