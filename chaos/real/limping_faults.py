"""Disks that work, but take long over every fsync."""

import asyncio
import re
import time

from quorumq.chaos.processes import Node, get
from quorumq.chaos.real.cluster import LogTail, Stuck, until
from quorumq.chaos.real.rigged_node import Orders
from quorumq.chaos.real.stage import Stage, names
from quorumq.cluster.pace import PATIENCE_S

SYNC_S = 0.3
HAND_OVER_S_MAX = 10
WATCH_S = 2.5 * PATIENCE_S  # long enough for a lead that flaps to move twice


async def limping_disk(stage: Stage) -> str:
    leader = await stage.cluster.leader()
    follower = stage.random.choice(stage.others([leader]))
    nodes = stage.random.choice([[leader], [leader], [follower], stage.nodes])
    before_s = [await _time_in_syncs_s(node) for node in nodes]
    for node in nodes:
        Orders(sync_delay_s=SYNC_S).give(node.data)
    if nodes == [leader]:
        seen = await _expect_hand_over(stage, leader)
    else:
        seen = await _expect_steady_lead(stage)
    await stage.cluster.heal()  # a limping node may be too slow to give its metrics
    after_s = [await _time_in_syncs_s(node) for node in nodes]
    spent_s = min(after - before for before, after in zip(before_s, after_s, strict=True))
    if spent_s < SYNC_S:
        raise Stuck(f"Not all of {names(nodes)} got to sync the log on a limping disk.")
    return f"{names(nodes)}, {spent_s:.1f} s in the log's fsyncs; {seen}"


async def _expect_hand_over(stage: Stage, leader: Node) -> str:
    def successor() -> Node | None:
        others = stage.others([leader])
        return next((node for node in others if node.status().get("role") == "leader"), None)

    began, log = time.monotonic(), LogTail(leader)
    node = await until(successor, f"the limping {leader.name} to hand over", HAND_OVER_S_MAX)
    how = "was handed" if log.lines_with("Handing over the lead") else "won"
    return f"{node.name} {how} the lead after {time.monotonic() - began:.1f} s"


async def _expect_steady_lead(stage: Stage) -> str:
    """A few fsyncs in a row outlast an election's timeout, so one new leader is no flapping."""
    logs = [LogTail(node) for node in stage.nodes]
    await asyncio.sleep(WATCH_S)
    moves = sum(len(log.lines_with("Leading in term")) for log in logs)
    if moves > 1:
        raise Stuck(f"The lead moved {moves} times in {WATCH_S} s, and no disk was any faster.")
    return "the lead moved once" if moves else "the lead stayed"


async def _time_in_syncs_s(node: Node) -> float:
    def find() -> re.Match[bytes] | None:
        return re.search(rb"^quorumq_fsync_seconds_sum (\S+)", get(node.port, "/metrics")[1], re.M)

    return float((await until(find, f"the metrics of {node.name}"))[1])
