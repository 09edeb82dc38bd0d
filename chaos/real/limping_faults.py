"""Disks that work, but take long over every fsync."""

import asyncio
import re
import time
from functools import partial

from quorumq.chaos.harness.processes import Node, get
from quorumq.chaos.real.cluster import LogTail, Stuck, until
from quorumq.chaos.real.rigged_node import Orders
from quorumq.chaos.real.stage import Stage, names
from quorumq.cluster.raft.pace import PATIENCE_S

SYNC_S = 0.3
HAND_OVER_S_MAX = 10
LEADERS_TRIED_MAX = 6
WATCH_S = 2.5 * PATIENCE_S  # well past the time at which a leader would hand over
ELECTIONS_MAX = 2
_HANDING_OVER = "Handing over the lead"


async def limping_disk(stage: Stage) -> str:
    follower = stage.random.choice(stage.others([await stage.cluster.leader()]))
    nodes = stage.random.choice([None, None, [follower], stage.nodes])
    return await (_expect_steady_lead(stage, nodes) if nodes else _expect_hand_over(stage))


async def _expect_hand_over(stage: Stage) -> str:
    """A few fsyncs in a row outlast an election's timeout. A leader that is voted out so has
    shown nothing, and its successor limps next."""
    for _ in range(LEADERS_TRIED_MAX):
        leader = await stage.cluster.leader()
        began, log = time.monotonic(), LogTail(leader)
        Orders(sync_delay_s=SYNC_S).give(leader.data)
        successor = await until(
            partial(_leader_among, stage.others([leader])),
            f"the limping {leader.name} to hand over",
            HAND_OVER_S_MAX,
        )
        if log.lines_with(_HANDING_OVER):
            waited_s = time.monotonic() - began
            return f"{leader.name} handed the lead to {successor.name} after {waited_s:.1f} s"
        await stage.cluster.heal()
    raise Stuck(f"{LEADERS_TRIED_MAX} limping leaders were voted out, and none handed over.")


def _leader_among(nodes: list[Node]) -> Node | None:
    return next((node for node in nodes if node.status().get("role") == "leader"), None)


async def _expect_steady_lead(stage: Stage, nodes: list[Node]) -> str:
    """A leader may be voted out, as above. That is no flapping unless it goes on."""
    before_s = [await _time_in_syncs_s(node) for node in nodes]
    logs = [LogTail(node) for node in stage.nodes]
    for node in nodes:
        Orders(sync_delay_s=SYNC_S).give(node.data)
    await asyncio.sleep(WATCH_S)
    moves = sum(len(log.lines_with("Leading in term")) for log in logs)
    if nodes == stage.nodes and any(log.lines_with(_HANDING_OVER) for log in logs):
        raise Stuck("A leader handed over, though every disk was as slow as its own.")
    if moves > ELECTIONS_MAX:
        raise Stuck(f"The lead moved {moves} times in {WATCH_S} s, and no disk was any faster.")

    await stage.cluster.heal()  # a limping node may be too slow to give its metrics
    after_s = [await _time_in_syncs_s(node) for node in nodes]
    spent_s = min(after - before for before, after in zip(before_s, after_s, strict=True))
    if spent_s < SYNC_S:
        raise Stuck(f"Not all of {names(nodes)} got to sync the log on a limping disk.")
    return f"{names(nodes)} spent {spent_s:.1f} s in the log's fsyncs; changes of leader: {moves}"


async def _time_in_syncs_s(node: Node) -> float:
    def find() -> re.Match[bytes] | None:
        return re.search(rb"^quorumq_fsync_seconds_sum (\S+)", get(node.port, "/metrics")[1], re.M)

    return float((await until(find, f"the metrics of {node.name}"))[1])
