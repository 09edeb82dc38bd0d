"""What the faults share: the cluster, the choice of a victim, and the steps that several take."""

import asyncio
import shutil
import signal
from collections.abc import Iterable
from random import Random

from quorumq.chaos.harness.processes import Node
from quorumq.chaos.real.backlog import Backlog
from quorumq.chaos.real.cluster import CHECKPOINT_BYTES, RiggedCluster, Stuck, until
from quorumq.chaos.real.power import UndoLogs
from quorumq.chaos.real.rigged_node import Orders
from quorumq.client.errors import QuorumqError
from quorumq.client.transport import Transport
from quorumq.cluster.raft.replica import SPARE_SEGMENTS


def names(nodes: Iterable[Node]) -> str:
    return ", ".join(sorted(node.name for node in nodes))


def expect_no_error(node: Node) -> None:
    if node.process and (status := node.process.poll()) not in (None, 0, -signal.SIGKILL):
        raise Stuck(f"{node.name} ended with status {status}; see its log.")


async def order_death(node: Node, orders: Orders) -> None:
    process, node.process = node.process, None  # so that its end counts as no crash
    assert process
    orders.give(node.data)
    try:
        await until(lambda: process.poll() is not None, f"{node.name} to meet its fault")
    finally:
        node.process = process
        node.kill()


class Stage:
    def __init__(self, cluster: RiggedCluster, backlog: Backlog, random: Random) -> None:
        self.cluster, self.nodes, self.random = cluster, cluster.nodes, random
        self._backlog = backlog
        # Damage can lie unnoticed. Until this node has been rebuilt, no other may lose data.
        self.suspect: Node | None = None

    async def let_it_last(self) -> None:
        await asyncio.sleep(self.random.uniform(0.5, 3))

    async def leader_or_any(self) -> Node:
        chosen = self.random.choice([None, *self.nodes[1:], None, self.nodes[0]])
        return chosen or await self.cluster.leader()

    async def node_to_harm(self) -> Node:
        return self.suspect or await self.leader_or_any()

    def others(self, nodes: list[Node]) -> list[Node]:
        return [node for node in self.nodes if node not in nodes]

    async def kill(self, nodes: list[Node]) -> str:
        for node in nodes:
            node.kill()
        await self.let_it_last()
        return names(nodes)

    def wipe(self, node: Node) -> None:
        for path in list(node.data.iterdir()):  # the folder itself may be a mount point
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        UndoLogs(node.data).accept_as_synced()
        self.suspect = None

    async def fill_segments(self, count: int) -> None:
        """The load alone would take seconds for each. These messages stay in the backlog."""
        for _ in range(count):
            await self._backlog.send([CHECKPOINT_BYTES // 2])

    async def leave_behind(self, node: Node) -> None:
        """Kill the node, and wait until it needs a snapshot that names payloads it lacks."""
        node.kill()
        await self.fill_segments(1)
        others = self.others([node])
        last = max(await until(lambda: log_indexes(others, "last"), "the others to answer"))
        await self.fill_segments(SPARE_SEGMENTS + 4)
        await until(
            lambda: min(log_indexes(others, "first"), default=0) > last, "the log to be trimmed"
        )

    async def administer(self, action: str, **query: str) -> None:
        endpoints, problem = [node.url for node in self.nodes if node.running], None
        async with Transport(endpoints, attempt_s=25) as transport:
            for _ in range(30):  # a refusal is right while a follower is not yet ready
                try:
                    await transport.page("POST", f"/admin/{action}", **query)
                    return
                except QuorumqError as error:
                    problem = error
                await asyncio.sleep(0.5)
        raise Stuck(f"{action} kept failing: {problem}")


def log_indexes(nodes: list[Node], which: str) -> list[int]:
    """One of the figures in /status, for each node. Empty unless all of them have a log."""
    logs = [node.status().get("log", {}) for node in nodes]
    return [log[which] for log in logs] if all(logs) else []
