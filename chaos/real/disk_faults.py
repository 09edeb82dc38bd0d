"""Disks with little room, or none."""

import asyncio
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from quorumq.chaos.harness.processes import Node
from quorumq.chaos.real import mounts
from quorumq.chaos.real.cluster import Stuck, until
from quorumq.chaos.real.power import UndoLogs
from quorumq.chaos.real.probes import take_backup
from quorumq.chaos.real.rigged_node import RESERVE_BYTES, Orders
from quorumq.chaos.real.stage import Stage, names, order_death

# SQLite's write-ahead log comes and goes by over 16 MiB, which so small a reserve cannot absorb.
SMALL_DISK_FREE_BYTES = RESERVE_BYTES + (12 << 20)
SMALL_DISK_BACKLOG_MB = 48  # more than is free, so that no second copy fits


async def disk_nearly_full(stage: Stage) -> str:
    nodes = stage.random.choice([stage.nodes, [stage.random.choice(stage.nodes)]])
    for node in nodes:
        Orders(disk="nearly full").give(node.data)
    await stage.let_it_last()
    return names(nodes)


async def disk_full(stage: Stage) -> str:
    node = await stage.leader_or_any()
    await order_death(node, Orders(disk="full"))
    await stage.let_it_last()
    return node.name


async def small_disk(stage: Stage) -> str:
    with _on_own_disks(stage.nodes):
        await stage.cluster.heal()
        behind = stage.random.choice(stage.nodes)
        await stage.leave_behind(behind)  # first, since it takes sends, which a full disk refuses
        for node in stage.nodes:
            mounts.leave_free(node.data, SMALL_DISK_FREE_BYTES)
        await stage.cluster.heal()
        if not (await until(behind.status, f"{behind.name} to answer")).get("snapshots_installed"):
            raise Stuck(f"{behind.name} was behind the trimmed log, but installed no snapshot.")

        wiped = await stage.node_to_harm()
        wiped.kill()
        stage.wipe(wiped)
        await stage.cluster.heal()

        source = stage.random.choice(stage.nodes)
        backup_bytes = await asyncio.to_thread(take_backup, source)
        await stage.cluster.heal()  # stopping the nodes would hide one that has ended
        free_mib = [shutil.disk_usage(node.data).free >> 20 for node in stage.nodes]
    return (
        f"{behind.name} caught up, {wiped.name} was rebuilt and {source.name} gave a backup of "
        f"{backup_bytes >> 20} MiB, which left {min(free_mib)} to {max(free_mib)} MiB free"
    )


@contextmanager
def _on_own_disks(nodes: list[Node]) -> Iterator[None]:
    """The nodes are left stopped at both ends. The moves block the loop, which is idle then."""

    def stop() -> None:
        for node in nodes:
            node.kill()

    def accept_as_synced() -> None:
        for node in nodes:
            UndoLogs(node.data).accept_as_synced()

    stop()
    with ExitStack() as moved:
        moved.callback(accept_as_synced)
        for node in nodes:
            moved.enter_context(mounts.on_tmpfs(node.data))
        accept_as_synced()
        moved.callback(stop)
        yield
