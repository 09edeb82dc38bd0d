"""One seed: load and faults, then healing, a drain, and the history of it all."""

import asyncio
import logging
from random import Random

from quorumq.chaos.harness.workload import Workload
from quorumq.chaos.judge.history import Crash, End, Event, Start
from quorumq.chaos.simulation.cluster import SimulatedCluster
from quorumq.chaos.simulation.faults import SimulatedFaults
from quorumq.chaos.simulation.loop import SimulatedLoop
from quorumq.chaos.simulation.queues import SimulatedQueues
from quorumq.client.errors import Unreachable

FAULTS_S = 7
HEAL_S = 40


def simulate(seed: int) -> list[Event]:
    """The same seed gives the same history."""
    logging.disable()
    try:
        with asyncio.Runner(loop_factory=SimulatedLoop) as runner:
            return runner.run(_run(seed))
    finally:
        logging.disable(logging.NOTSET)


async def _run(seed: int) -> list[Event]:
    random, size = Random(seed), 5 if seed % 2 else 3
    cluster = SimulatedCluster(
        size, random, lambda what: workload.events.append(Crash(workload.now(), what))
    )
    queues = SimulatedQueues(lambda: cluster.servers, random)
    workload = Workload(queues, random, period_s=random.choice([0.2, 0.5]), body_bytes=60)
    workload.events.append(Start(f"Simulated seed {seed}, {size} nodes"))
    running = asyncio.create_task(cluster.keep_running())
    try:
        await queues.create()
    except Unreachable:
        return [*workload.events, End(workload.now(), "The cluster never took a call.")]
    workload.start(keys=queues)
    faults = await SimulatedFaults(cluster, workload).inject_for(FAULTS_S)

    try:
        async with asyncio.timeout(HEAL_S):
            await asyncio.gather(*faults)
        for server in cluster.servers:
            server.folder.syncs_until_power_cut = None
        stuck = await workload.drain(HEAL_S)
        async with asyncio.timeout(HEAL_S):
            while not stuck and not cluster.is_level(cluster.servers):
                await asyncio.sleep(0.1)
    except TimeoutError:
        await workload.stop()
        stuck = f"The members did not all catch up in {HEAL_S} s."
    running.cancel()
    digests = {each.server.name: each.queues.state.digest() for each in cluster.processes()}
    return [*workload.events, End(workload.now(), stuck, digests)]
