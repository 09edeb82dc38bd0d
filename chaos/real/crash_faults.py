"""Nodes that stop: killed, frozen, or without power."""

import asyncio
import signal

from quorumq.chaos.harness.processes import Node
from quorumq.chaos.real import sqlite_syncs
from quorumq.chaos.real.cluster import Stuck, until
from quorumq.chaos.real.power import UndoLogs
from quorumq.chaos.real.rigged_node import CATCH_UP_STEPS, Orders
from quorumq.chaos.real.stage import Stage, expect_no_error, order_death


async def kill_leader(stage: Stage) -> str:
    return await stage.kill([await stage.cluster.leader()])


async def kill_minority(stage: Stage) -> str:
    return await stage.kill(stage.random.sample(stage.nodes, len(stage.nodes) // 2))


async def kill_all(stage: Stage) -> str:
    return await stage.kill(stage.nodes)


async def power_loss(stage: Stage) -> str:
    for node in stage.nodes:  # all at once, before any is waited for
        node.signal(signal.SIGKILL)
    lost = sum([await _lose_power(stage, node) for node in stage.nodes])
    return f"all nodes; {lost} unsynced bytes lost"


async def freeze(stage: Stage) -> str:
    node = await stage.leader_or_any()
    node.signal(signal.SIGSTOP)
    try:
        await stage.let_it_last()
    finally:
        node.signal(signal.SIGCONT)
    return node.name


async def kill_in_checkpoint(stage: Stage) -> str:
    node = await stage.leader_or_any()
    await order_death(node, Orders(die_in="checkpoint"))
    return f"{node.name}; {await _lose_power(stage, node)} unsynced bytes lost"


async def kill_in_snapshot(stage: Stage) -> str:
    node, step = stage.random.choice(stage.nodes), stage.random.choice(list(CATCH_UP_STEPS))
    await stage.leave_behind(node)
    Orders(die_in=step).give(node.data)
    node.start()
    await until(lambda: not node.running or node.is_ready(), f"{node.name} to catch up")
    if node.running:
        raise Stuck(f"{node.name} was behind the trimmed log, but got ready without {step}.")
    expect_no_error(node)
    return f"{node.name}, while {step}; {await _lose_power(stage, node)} unsynced bytes lost"


async def _lose_power(stage: Stage, node: Node) -> int:
    node.kill()
    undo_logs = UndoLogs(node.data)
    return await asyncio.to_thread(undo_logs.lose_power, stage.random, sqlite_syncs.can_watch())
