"""Each fault does its harm, lets it last, and says what it did. The run then heals the cluster."""

import asyncio
import shutil
import signal
from collections.abc import Awaitable, Callable, Iterable
from itertools import product
from pathlib import Path
from random import Random
from typing import NamedTuple

from quorumq.chaos.processes import HOST, Node
from quorumq.chaos.real import sqlite_syncs
from quorumq.chaos.real.cluster import RiggedCluster, Stuck, until
from quorumq.chaos.real.power import SyncedCopies
from quorumq.chaos.real.rigged_node import Orders
from quorumq.client.errors import QuorumqError
from quorumq.client.transport import Transport

_YEAR_S = 365 * 86400


def _names(nodes: Iterable[Node]) -> str:
    return ", ".join(sorted(node.name for node in nodes))


class Faults:
    def __init__(self, cluster: RiggedCluster, random: Random) -> None:
        self._cluster, self._nodes, self._random = cluster, cluster.nodes, random
        # Damage can lie unnoticed. Until this node has been rebuilt, no other may lose data.
        self.suspect: Node | None = None

    async def kill_leader(self) -> str:
        return await self._kill([await self._cluster.leader()])

    async def kill_minority(self) -> str:
        return await self._kill(self._random.sample(self._nodes, len(self._nodes) // 2))

    async def kill_all(self) -> str:
        return await self._kill(self._nodes)

    async def power_loss(self) -> str:
        for node in self._nodes:  # all at once, before any is waited for
            node.signal(signal.SIGKILL)
        lost = sum([await self._lose_power(node) for node in self._nodes])
        return f"all nodes; {lost} unsynced bytes lost"

    async def freeze(self) -> str:
        node = await self._leader_or_any()
        node.signal(signal.SIGSTOP)
        try:
            await self._last()
        finally:
            node.signal(signal.SIGCONT)
        return node.name

    async def partition_leader(self) -> str:
        return await self._partition([await self._cluster.leader()])

    async def partition_halves(self) -> str:
        return await self._partition(self._random.sample(self._nodes, len(self._nodes) // 2))

    async def partition_bridge(self) -> str:
        bridge, *side = self._random.sample(self._nodes, len(self._nodes) // 2 + 1)
        return f"{await self._partition(side, bridge)}, bridged by {bridge.name}"

    async def partition_one_way(self) -> str:
        node, deaf = await self._leader_or_any(), self._random.random() < 0.5
        for other in self._others([node]):
            self._cluster.proxy.block(
                *((other.name, node.name) if deaf else (node.name, other.name))
            )
        await self._last()
        return f"{node.name} cannot {'hear' if deaf else 'speak'}"

    async def slow_links(self) -> str:
        delay_s = self._random.choice([0.02, 0.1, 0.2])
        for one, other in product(self._nodes, repeat=2):
            self._cluster.proxy.delay(one.name, other.name, delay_s * self._random.random())
        await self._last()
        return f"up to {delay_s * 1000:.0f} ms"

    async def clock_forward(self) -> str:
        return await self._set_clocks(self._random.choice([3600, _YEAR_S]))

    async def clock_back(self) -> str:
        return await self._set_clocks(-self._random.choice([3600, _YEAR_S]))

    async def disk_nearly_full(self) -> str:
        nodes = self._random.choice([self._nodes, [self._random.choice(self._nodes)]])
        for node in nodes:
            Orders(disk="nearly full").give(node.data)
        await self._last()
        return _names(nodes)

    async def disk_full(self) -> str:
        node = await self._leader_or_any()
        await self._order_death(node, Orders(disk="full"))
        await self._last()
        return node.name

    async def wipe(self) -> str:
        node = await self._node_to_harm()
        await self._kill([node])
        self._wipe(node)
        return node.name

    async def flip_bit(self) -> str:
        def flip(content: bytes, at: int) -> bytes:
            flipped = content[at] ^ 1 << self._random.randrange(8)
            return content[:at] + bytes([flipped]) + content[at + 1 :]

        return await self._damage(flip)

    async def truncate(self) -> str:
        return await self._damage(lambda content, at: content[:at])

    async def kill_in_checkpoint(self) -> str:
        node = await self._leader_or_any()
        await self._order_death(node, Orders(die_in="checkpoint"))
        return f"{node.name}; {await self._lose_power(node)} unsynced bytes lost"

    async def kill_in_snapshot(self) -> str:
        node = self._random.choice(self._nodes)
        last = (await asyncio.to_thread(node.status)).get("log", {}).get("last", 0)
        await asyncio.to_thread(node.kill)

        def left_behind() -> bool:
            logs = [other.status().get("log") for other in self._others([node])]
            return all(log and log["first"] > last + 20 for log in logs)

        await until(left_behind, "the log to be trimmed")
        Orders(die_in="install").give(node.data)
        node.start()
        # A node that has found damage, or one that leads by then, may need no snapshot.
        await until(lambda: not node.running or node.is_ready(), f"{node.name} to catch up")
        self._expect_no_error(node)
        return f"{node.name}; {await self._lose_power(node)} unsynced bytes lost"

    async def transfer(self) -> str:
        node = self._random.choice(self._others([await self._cluster.leader()]))
        await self._administer("transfer-leader", name=node.name)
        return f"to {node.name}"

    async def graceful_restart(self) -> str:
        node = await self._leader_or_any()
        process, node.process = node.process, None
        assert process
        process.terminate()
        try:
            await until(lambda: process.poll() is not None, f"{node.name} to stop")
        finally:
            node.process = process
        self._expect_no_error(node)
        await asyncio.to_thread(node.kill)
        return node.name

    async def membership(self) -> str:
        node, wiped = await self._node_to_harm(), self._random.random() < 0.5
        await self._administer("remove-member", name=node.name)
        await self._kill([node])
        if wiped:
            self._wipe(node)
        await self._administer("add-member", name=node.name, address=f"{HOST}:{node.peer_port}")
        return f"{node.name} removed, and added again{' empty' * wiped}"

    async def _last(self) -> None:
        await asyncio.sleep(self._random.uniform(0.5, 3))

    async def _leader_or_any(self) -> Node:
        chosen = self._random.choice([None, *self._nodes[1:], None, self._nodes[0]])
        return chosen or await self._cluster.leader()

    async def _node_to_harm(self) -> Node:
        return self.suspect or await self._leader_or_any()

    def _others(self, nodes: list[Node]) -> list[Node]:
        return [node for node in self._nodes if node not in nodes]

    async def _kill(self, nodes: list[Node]) -> str:
        for node in nodes:
            node.kill()
        await self._last()
        return _names(nodes)

    async def _lose_power(self, node: Node) -> int:
        node.kill()
        copies = SyncedCopies(node.data)
        return await asyncio.to_thread(copies.lose_power, self._random, sqlite_syncs.can_watch())

    async def _order_death(self, node: Node, orders: Orders) -> None:
        process, node.process = node.process, None  # so that its end counts as no crash
        assert process
        orders.give(node.data)
        try:
            await until(lambda: process.poll() is not None, f"{node.name} to meet its fault")
        finally:
            node.process = process
            node.kill()

    def _expect_no_error(self, node: Node) -> None:
        if node.process and (status := node.process.poll()) not in (None, 0, -signal.SIGKILL):
            raise Stuck(f"{node.name} ended with status {status}; see its log.")

    async def _partition(self, side: list[Node], bridge: Node | None = None) -> str:
        rest = [node for node in self._others(side) if node is not bridge]
        for one, other in product(side, rest):
            self._cluster.proxy.block(one.name, other.name)
            self._cluster.proxy.block(other.name, one.name)
        await self._last()
        if self._random.random() < 0.3:  # long enough for the links to be given up
            await asyncio.sleep(5)
        return f"{_names(side)} | {_names(rest)}"

    async def _set_clocks(self, offset_s: int) -> str:
        nodes = self._random.choice([self._nodes, [await self._leader_or_any()]])
        for node in nodes:
            Orders(clock_offset_s=offset_s).give(node.data)
        await self._last()
        return f"{_names(nodes)} by {offset_s / 3600:+,.0f} h"

    def _wipe(self, node: Node) -> None:
        shutil.rmtree(node.data)
        SyncedCopies(node.data).accept_as_synced()
        self.suspect = None

    async def _damage(self, spoil: Callable[[bytes, int], bytes]) -> str:
        node = self.suspect = await self._node_to_harm()
        node.kill()
        pattern = self._random.choice(["*.log", "*.log", "synced", "*.db", "*.db", "*.db-wal"])
        files = [
            path for path in sorted(node.data.glob(f"group-*/{pattern}")) if path.stat().st_size
        ]
        path: Path = self._random.choice(files or sorted(node.data.glob("group-*/*.db")))
        content = path.read_bytes()
        used = len(content.rstrip(b"\0")) or 1  # a log's padding would take most of the hits
        path.write_bytes(spoil(content, self._random.randrange(used)))
        SyncedCopies(node.data).accept_as_synced()
        return f"{node.name}, {path.name}"

    async def _administer(self, action: str, **query: str) -> None:
        endpoints, problem = [node.url for node in self._nodes if node.running], None
        async with Transport(endpoints, attempt_s=25) as transport:
            for _ in range(30):  # a refusal is right while a follower is not yet ready
                try:
                    await transport.page("POST", f"/admin/{action}", **query)
                    return
                except QuorumqError as error:
                    problem = error
                await asyncio.sleep(0.5)
        raise Stuck(f"{action} kept failing: {problem}")


class Kind(NamedTuple):
    inject: Callable[[Faults], Awaitable[str]]
    needs_peers: bool = True
    restarts: bool = False  # see history.Fault
    wrong_clock: bool = False


KINDS = {
    "kill-leader": Kind(Faults.kill_leader),
    "kill-minority": Kind(Faults.kill_minority),
    "kill-all": Kind(Faults.kill_all, needs_peers=False, restarts=True),
    "power-loss": Kind(Faults.power_loss, needs_peers=False, restarts=True),
    "freeze": Kind(Faults.freeze, needs_peers=False),
    "partition-leader": Kind(Faults.partition_leader),
    "partition-halves": Kind(Faults.partition_halves),
    "partition-one-way": Kind(Faults.partition_one_way),
    "partition-bridge": Kind(Faults.partition_bridge),
    "slow-links": Kind(Faults.slow_links),
    "clock-forward": Kind(Faults.clock_forward, needs_peers=False, wrong_clock=True),
    "clock-back": Kind(Faults.clock_back, needs_peers=False, wrong_clock=True),
    "disk-nearly-full": Kind(Faults.disk_nearly_full, needs_peers=False),
    "disk-full": Kind(Faults.disk_full, needs_peers=False, restarts=True),
    "wipe": Kind(Faults.wipe),
    "flip-bit": Kind(Faults.flip_bit),
    "truncate": Kind(Faults.truncate),
    "kill-in-checkpoint": Kind(Faults.kill_in_checkpoint, needs_peers=False, restarts=True),
    "kill-in-snapshot": Kind(Faults.kill_in_snapshot),
    "transfer": Kind(Faults.transfer),
    "graceful-restart": Kind(Faults.graceful_restart, needs_peers=False, restarts=True),
    "membership": Kind(Faults.membership),
}
