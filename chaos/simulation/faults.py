"""All simulated faults. To add one, write a method here and list it in `FAULTS`, at the end.

Faults overlap freely, except that only one at a time may lose a disk or change the members.
"""

import asyncio
import sys
from collections.abc import Awaitable, Callable
from itertools import product
from typing import NamedTuple

from quorumq.chaos.harness.workload import Workload
from quorumq.chaos.judge.history import Call, Fault
from quorumq.chaos.simulation.cluster import SimulatedCluster
from quorumq.chaos.simulation.node import RESERVE_BYTES, Server
from quorumq.cluster.peers.messages import Change


class SimulatedFaults:
    def __init__(self, cluster: SimulatedCluster, workload: Workload) -> None:
        self._cluster, self._workload, self._random = cluster, workload, cluster.random
        self._loop = asyncio.get_running_loop()
        self._reconfiguring = False

    async def inject_for(self, seconds: float) -> list[asyncio.Task[None]]:
        """Each seed draws its own mix. Returns the faults, some of which may still last."""
        random, kinds = self._random, list(FAULTS)
        weights, rate = [random.random() ** 2 for _ in kinds], random.choice([0.7, 1.5, 3])
        until, tasks = self._loop.time() + seconds, []
        while self._loop.time() < until:
            leader = self._cluster.leader()
            target = random.choice(self._cluster.servers)
            target = leader.server if leader and random.random() < 0.5 else target
            lasting_s = random.choice([0.1, 0.5, 3]) * random.random()
            [kind] = random.choices(kinds, weights)
            tasks.append(asyncio.create_task(self._inject(kind, target, lasting_s)))
            await asyncio.sleep(min(random.expovariate(rate), 2))
        return tasks

    async def _inject(self, name: str, target: Server, seconds: float) -> None:
        kind, began = FAULTS[name], self._workload.now()
        fault = Fault(name, target.name, began, began, kind.restarts, kind.wrong_clock)
        self._workload.events.append(fault)
        await kind.inject(self, target, seconds)
        # A restart ends with an election; a wrong time stays in the log until the next entry.
        fault.ended = self._workload.now() + (5 if fault.restarts or fault.wrong_clock else 0)

    async def _stay_down(self, servers: list[Server], seconds: float) -> None:
        for server in servers:
            self._cluster.down_until[server.name] = self._loop.time() + seconds
        await asyncio.sleep(seconds)

    async def kill(self, target: Server, seconds: float) -> None:
        target.kill()
        await self._stay_down([target], seconds)

    async def lose_power(self, target: Server, seconds: float) -> None:
        """The power fails at a coming sync, and so within a write, checkpoint, trim or install."""
        target.folder.syncs_until_power_cut = self._random.randrange(5)
        await self._stay_down([target], seconds + 0.3)

    async def lose_all_power(self, _: Server, seconds: float) -> None:
        """As a rule it comes just after a send was acknowledged. The minority with the quickest
        disks may return late, so that the others must manage with what theirs have."""
        until, sends = self._loop.time() + 2, list[Call]()
        while self._loop.time() < until and all(each.outcome != "ok" for each in sends):
            calls = [each for each in self._workload.events[-20:] if isinstance(each, Call)]
            sends = [each for each in calls if (each.action, each.outcome) == ("send", "unknown")]
            await asyncio.sleep(0.002)
        servers = sorted(self._cluster.servers, key=lambda server: server.sync_s)
        for server in servers:
            server.lose_power()
        late = servers[: self._random.choice([0, 1, (len(servers) - 1) // 2])]
        await asyncio.gather(
            self._stay_down(servers, seconds / 3), self._stay_down(late, seconds / 3 + 1.5)
        )

    async def freeze(self, target: Server, seconds: float) -> None:
        target.frozen_until = self._loop.time() + seconds
        await asyncio.sleep(seconds)

    async def partition(self, target: Server, seconds: float) -> None:
        servers, random = self._cluster.servers, self._random
        side = [target, *([random.choice(servers)] if random.random() < 0.5 else [])]
        rest = [server for server in servers if server not in side]
        bridged, silent = random.random() < 0.3, random.random() < 0.5
        for one, other in product(side, rest[bridged:]):
            self._block(one, other, seconds)
            self._block(other, one, seconds)
            if not silent and one.process:
                one.process.disconnect(other.id)
        await asyncio.sleep(seconds)

    async def block_one_way(self, target: Server, seconds: float) -> None:
        inward = self._random.random() < 0.5
        for other in self._others(target):
            self._block(*((other, target) if inward else (target, other)), seconds)
        await asyncio.sleep(seconds)

    async def break_link(self, target: Server, _: float) -> None:
        for other in self._others(target):
            if target.process and self._random.random() < 0.6:
                target.process.disconnect(other.id)

    async def slow_down(self, target: Server, seconds: float) -> None:
        for other in self._others(target):
            for direction in target.directions[other.name], other.directions[target.name]:
                direction.slow_until = self._loop.time() + seconds
                direction.delay_s = self._random.choice([0.05, 0.2])
        await asyncio.sleep(seconds)

    async def set_clock(self, target: Server, seconds: float) -> None:
        target.wall_offset_s = self._random.choice([-1, 1]) * self._random.choice([60, 86400 * 365])
        await asyncio.sleep(seconds)
        target.wall_offset_s = 0

    async def transfer(self, target: Server, _: float) -> None:
        self._ask(Change("transfer", target.name))

    async def restart_gracefully(self, target: Server, seconds: float) -> None:
        if process := target.process:
            process.replica.engine.retiring = True
            if process.replica.engine.leads:
                process.step(process.replica.ask_for, Change("transfer", ""))
            process.calls.end_long_polls()
            await asyncio.sleep(0.3)
            if process.alive:
                await self.kill(target, seconds)

    async def wipe(self, target: Server, seconds: float) -> None:
        if self._may_reconfigure(target) and len(self._cluster.servers) >= 3:
            self._reconfiguring = True
            target.kill()
            target.wipe()
            await self._stay_down([target], seconds)
            await self._until_whole()

    async def roll_back(self, target: Server, seconds: float) -> None:
        """Put an old copy of the disk back. The node must then be found out, or catch up. No
        protocol can save what only the newer disk held, so the others catch up first."""
        cluster = self._cluster
        if not (self._may_reconfigure(target) and len(cluster.servers) >= 3 and target.process):
            return
        self._reconfiguring, copy = True, target.folder.copy()
        await asyncio.sleep(seconds)
        target.kill()
        cluster.held_down.add(target.name)
        await cluster.until_all_have_applied([e for e in cluster.servers if e is not target])
        target.folder, target.is_rolled_back = copy, True
        cluster.held_down.remove(target.name)
        while not (target.process and target.process.ready):
            await asyncio.sleep(0.1)
        target.is_rolled_back = False
        await self._until_whole()

    async def leave_behind(self, target: Server, seconds: float) -> None:
        """Keep it down until it needs a snapshot. During that, it or the leader loses power."""
        cluster, last = self._cluster, target.process.replica.log.last if target.process else 0
        target.kill()
        for _ in range(40):
            if (leader := cluster.leader()) and leader.replica.log.first > last:
                break
            await self._stay_down([target], 0.1)
        for _ in range(100):
            await asyncio.sleep(0.02)
            if target.process and target.process.queues.store.lacking:
                leader = cluster.leader()
                victim = leader.server if leader and self._random.random() < 0.5 else target
                victim.lose_power()
                await self._stay_down([victim], seconds)
                return

    async def fill_disk(self, target: Server, seconds: float) -> None:
        """The node is also made to fall behind, because it then has the most to write."""
        target.space.free_bytes = int(RESERVE_BYTES * self._random.choice([0.1, 0.4, 0.9]))
        for other in self._others(target):
            self._block(other, target, seconds / 2)
        await asyncio.sleep(2 * seconds)
        target.space.free_bytes = sys.maxsize

    async def limp(self, target: Server, seconds: float) -> None:
        target.sync_s = self._random.choice([0.02, 0.3, 0.8])
        await asyncio.sleep(self._random.choice([seconds, 5]))
        target.sync_s = target.usual_sync_s

    async def change_members(self, target: Server, _: float) -> None:
        cluster = self._cluster
        if not self._may_reconfigure(target):
            return
        self._reconfiguring = True
        if len(cluster.servers) < self._random.choice([2, 4, 7]):
            name = cluster.add_server().name
            await self._until_whole(Change("add", name, name))
            return
        while not cluster.has_removed(target.name):
            self._ask(Change("remove", target.name))
            await asyncio.sleep(0.1)
        cluster.servers.remove(target)
        target.kill()
        await self._until_whole()

    def _may_reconfigure(self, target: Server) -> bool:
        return not self._reconfiguring and target in self._cluster.servers

    async def _until_whole(self, change: Change | None = None) -> None:
        """Wait until all know the members, or one might count on a disk that is lost next."""
        while not self._cluster.is_whole():
            if change:
                self._ask(change)
            await asyncio.sleep(0.1)
        self._reconfiguring = False

    def _ask(self, change: Change) -> None:
        if processes := self._cluster.processes():
            process = self._random.choice(processes)
            process.step(process.replica.ask_for, change)

    def _others(self, target: Server) -> list[Server]:
        return [each for each in self._cluster.servers if each.name in target.directions]

    def _block(self, sender: Server, receiver: Server, seconds: float) -> None:
        if direction := sender.directions.get(receiver.name):
            direction.blocked_until = self._loop.time() + seconds


class _Kind(NamedTuple):
    inject: Callable[[SimulatedFaults, Server, float], Awaitable[None]]  # for so many seconds
    restarts: bool = False  # this and the next are explained in `history.Fault`
    wrong_clock: bool = False


FAULTS = {
    "kill": _Kind(SimulatedFaults.kill, restarts=True),
    "power-loss": _Kind(SimulatedFaults.lose_power, restarts=True),
    "power-loss-all": _Kind(SimulatedFaults.lose_all_power, restarts=True),
    "freeze": _Kind(SimulatedFaults.freeze),
    "partition": _Kind(SimulatedFaults.partition),
    "one-way": _Kind(SimulatedFaults.block_one_way),
    "broken-link": _Kind(SimulatedFaults.break_link),
    "slow-links": _Kind(SimulatedFaults.slow_down),
    "clock": _Kind(SimulatedFaults.set_clock, wrong_clock=True),
    "wipe": _Kind(SimulatedFaults.wipe, restarts=True),
    "roll-back": _Kind(SimulatedFaults.roll_back, restarts=True),
    "left-behind": _Kind(SimulatedFaults.leave_behind, restarts=True),
    "small-disk": _Kind(SimulatedFaults.fill_disk),
    "limping-disk": _Kind(SimulatedFaults.limp),
    "transfer": _Kind(SimulatedFaults.transfer),
    "graceful-restart": _Kind(SimulatedFaults.restart_gracefully, restarts=True),
    "membership": _Kind(SimulatedFaults.change_members, restarts=True),
}
