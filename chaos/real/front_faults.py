"""Fronts that die or hang, under a core that goes on."""

import os
import signal
from functools import partial

from quorumq.chaos.real.cluster import RiggedCluster
from quorumq.chaos.real.probes import until


async def _harm(cluster: RiggedCluster, number: signal.Signals) -> str:
    node = await cluster.leader_or_any()
    fronts = await until(node.front_pids, f"the fronts of {node.name}")
    harmed = set(cluster.random.sample(fronts, cluster.random.randint(1, len(fronts))))
    for pid in harmed:
        os.kill(pid, number)

    def are_replaced() -> bool:
        serving = node.front_pids()
        return len(serving) >= len(fronts) and harmed.isdisjoint(serving)

    await until(are_replaced, f"{node.name} to replace its fronts")
    return f"{node.name} replaced {len(harmed)} of {len(fronts)}"


kill, freeze = partial(_harm, number=signal.SIGKILL), partial(_harm, number=signal.SIGSTOP)
