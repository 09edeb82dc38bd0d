"""Disks that are full, small or slow."""

import asyncio
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

from quorumq.chaos.harness.processes import NodeProcess, get
from quorumq.chaos.real import mounts
from quorumq.chaos.real.cluster import RiggedCluster, names, order_death
from quorumq.chaos.real.power import UndoLogs
from quorumq.chaos.real.probes import LogTail, Stuck, leader_among, take_backup, until
from quorumq.chaos.real.rigged_node import RESERVE_BYTES, Orders
from quorumq.cluster.raft.pace import PATIENCE_S

# SQLite's write-ahead log comes and goes by over 16 MiB, which so small a reserve cannot absorb.
SMALL_DISK_FREE_BYTES = RESERVE_BYTES + (12 << 20)
SMALL_DISK_BACKLOG_MB = 48  # more than is free, so that no second copy fits

LIMPING_SYNC_S = 0.3
HAND_OVER_S_MAX = 10
LEADERS_TRIED_MAX = 20  # about half are voted out
WATCH_S = 2.5 * PATIENCE_S  # well past the time at which a leader would hand over
ELECTIONS_MAX = 2
_HANDING_OVER = "Handing over the lead"


async def disk_nearly_full(cluster: RiggedCluster) -> str:
    nodes = cluster.random.choice([cluster.nodes, [cluster.random.choice(cluster.nodes)]])
    Orders(disk="nearly full").give(*nodes)
    await cluster.let_it_last()
    return names(nodes)


async def disk_full(cluster: RiggedCluster) -> str:
    node = await cluster.leader_or_any()
    await order_death(node, Orders(disk="full"))
    await cluster.let_it_last()
    return node.name


async def small_disk(cluster: RiggedCluster) -> str:
    with _on_own_disks(cluster.nodes):
        await cluster.heal()
        behind = cluster.random.choice(cluster.nodes)
        await cluster.leave_behind(behind)  # this sends, so it must precede the lack of space
        for node in cluster.nodes:
            mounts.leave_free(node.data, SMALL_DISK_FREE_BYTES)
        await cluster.heal()
        if not (await until(behind.status, f"{behind.name} to answer")).get("snapshots_installed"):
            raise Stuck(f"{behind.name} was behind the trimmed log, but installed no snapshot.")

        wiped = await cluster.node_to_harm()
        wiped.kill()
        cluster.wipe(wiped)
        await cluster.heal()

        source = cluster.random.choice(cluster.nodes)
        backup_bytes = await asyncio.to_thread(take_backup, source)
        await cluster.heal()  # stopping the nodes would hide one that has ended
        free_mib = [shutil.disk_usage(node.data).free >> 20 for node in cluster.nodes]
    return (
        f"{behind.name} caught up, {wiped.name} was rebuilt and {source.name} gave a backup of "
        f"{backup_bytes >> 20} MiB, which left {min(free_mib)} to {max(free_mib)} MiB free"
    )


@contextmanager
def _on_own_disks(nodes: list[NodeProcess]) -> Iterator[None]:
    """Entering and leaving both stop the nodes. The moves block the loop, which is idle then."""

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


async def limping_disk(cluster: RiggedCluster) -> str:
    follower = cluster.random.choice(cluster.others(await cluster.leader()))
    nodes = cluster.random.choice([None, None, [follower], cluster.nodes])
    # Errands fill a segment of the run's small log every moment. Beginning the next takes several
    # fsyncs in a row, which would get every limping leader voted out.
    cluster.errands_may_begin.clear()
    try:
        return await (_expect_steady_lead(cluster, nodes) if nodes else _expect_hand_over(cluster))
    finally:
        cluster.errands_may_begin.set()


async def _expect_hand_over(cluster: RiggedCluster) -> str:
    """A few slow fsyncs in a row outlast an election's timeout, so a limping leader may be voted
    out before it hands over. That proves nothing, and its successor is made to limp next."""
    for _ in range(LEADERS_TRIED_MAX):
        leader = await cluster.leader()
        began, log = time.monotonic(), LogTail(leader)
        Orders(sync_delay_s=LIMPING_SYNC_S).give(leader)
        successor = await until(
            partial(leader_among, cluster.others(leader)),
            f"the limping {leader.name} to hand over",
            HAND_OVER_S_MAX,
        )
        if log.lines_with(_HANDING_OVER):
            waited_s = time.monotonic() - began
            return f"{leader.name} handed the lead to {successor.name} after {waited_s:.1f} s"
        await cluster.heal()
    raise Stuck(f"{LEADERS_TRIED_MAX} limping leaders were voted out, and none handed over.")


async def _expect_steady_lead(cluster: RiggedCluster, nodes: list[NodeProcess]) -> str:
    """A limping leader may be voted out, but the lead must not keep moving."""
    before_s = [await _time_in_syncs_s(node) for node in nodes]
    logs = [LogTail(node) for node in cluster.nodes]
    Orders(sync_delay_s=LIMPING_SYNC_S).give(*nodes)
    await asyncio.sleep(WATCH_S)
    moves = sum(len(log.lines_with("Leading in term")) for log in logs)
    if nodes == cluster.nodes and any(log.lines_with(_HANDING_OVER) for log in logs):
        raise Stuck("A leader handed over, though every disk was as slow as its own.")
    if moves > ELECTIONS_MAX:
        raise Stuck(f"The lead moved {moves} times in {WATCH_S} s, and no disk was any faster.")

    await cluster.heal()  # a limping node may be too slow to give its metrics
    after_s = [await _time_in_syncs_s(node) for node in nodes]
    spent_s = min(after - before for before, after in zip(before_s, after_s, strict=True))
    if spent_s < LIMPING_SYNC_S:
        raise Stuck(f"Not all of {names(nodes)} got to sync the log on a limping disk.")
    return f"{names(nodes)} spent {spent_s:.1f} s in the log's fsyncs; changes of leader: {moves}"


async def _time_in_syncs_s(node: NodeProcess) -> float:
    def find() -> re.Match[bytes] | None:
        _, page = get(node.port, "/metrics", node.basic)
        return re.search(rb"^quorumq_fsync_seconds_sum (\S+)", page, re.M)

    return float((await until(find, f"the metrics of {node.name}"))[1])
