"""Rigged nodes whose peer links pass through a proxy, and the steps that faults share."""

import asyncio
import re
import shutil
import signal
import sys
from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from itertools import permutations
from pathlib import Path
from random import Random

from quorumq.chaos.harness.processes import HOST, Cluster, NodeProcess
from quorumq.chaos.real.backlog import Backlog
from quorumq.chaos.real.periods import DEFAULT, VARIABLE, Periods
from quorumq.chaos.real.power import UndoLogs
from quorumq.chaos.real.probes import (
    ADMINISTRATOR,
    Stuck,
    last_index,
    leader_among,
    until,
    until_past,
)
from quorumq.chaos.real.proxy import PeerProxy
from quorumq.chaos.real.rigged_node import RESERVE_BYTES, Orders
from quorumq.client.errors import QuorumqError
from quorumq.client.transport import Transport
from quorumq.cluster.raft.replica import SPARE_SEGMENTS

CHECKPOINT_BYTES = 128 << 10  # small, so that checkpoints, trims and snapshots are frequent
USUAL_SYNC_DELAYS_S = (0, 0.002)  # with the second, a node syncs its log off the loop
_FIRST_PROXY_PORT = 60


def names(nodes: Iterable[NodeProcess]) -> str:
    return ", ".join(sorted(node.name for node in nodes))


def expect_no_error(node: NodeProcess) -> None:
    if node.process and (status := node.process.poll()) not in (None, 0, -signal.SIGKILL):
        raise Stuck(f"{node.name} ended with status {status}; see its log.")


async def order_death(node: NodeProcess, orders: Orders) -> None:
    orders.give(node)
    try:
        await until(lambda: not node.running, f"{node.name} to meet its fault")
    finally:
        node.kill()  # this also marks it as stopped on purpose


def _last_words(node: NodeProcess) -> str:
    lines = node.log_path.read_text(errors="replace").strip().splitlines()
    return lines[-1] if lines else "it left no log"


class Ended(Stuck):
    """Some nodes have exited, though no fault had stopped them."""

    def __init__(self, nodes: list[NodeProcess]) -> None:
        self.last_words = [f"{node.name}: {_last_words(node)}" for node in nodes]
        super().__init__(f"A node is not running. {self.last_words[0]}")


class RiggedCluster:
    def __init__(self, nodes: list[NodeProcess], seed: int) -> None:
        self.nodes, self.proxy, self.random = nodes, PeerProxy(), Random(seed)
        self.backlog = Backlog([node.url for node in nodes], Random(seed))
        # Damage can lie unnoticed. Until this node has been rebuilt, no other may lose data.
        self.suspect: NodeProcess | None = None
        self.errands_may_begin = asyncio.Event()
        self.errands_may_begin.set()

    async def leader(self) -> NodeProcess:
        return await until(lambda: leader_among(self.nodes), "a leader")

    async def let_it_last(self) -> None:
        await asyncio.sleep(self.random.uniform(0.5, 3))

    async def leader_or_any(self) -> NodeProcess:
        chosen = self.random.choice([None, *self.nodes[1:], None, self.nodes[0]])
        return chosen or await self.leader()

    async def node_to_harm(self) -> NodeProcess:
        return self.suspect or await self.leader_or_any()

    def others(self, *nodes: NodeProcess) -> list[NodeProcess]:
        return [node for node in self.nodes if node not in nodes]

    async def kill(self, nodes: list[NodeProcess]) -> str:
        for node in nodes:
            node.kill()
        await self.let_it_last()
        return names(nodes)

    def wipe(self, node: NodeProcess) -> None:
        for path in list(node.data.iterdir()):  # the folder itself may be a mount point
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        UndoLogs(node.data).accept_as_synced()
        self.suspect = None

    async def fill_segments(self, count: int) -> None:
        """Grow the log by sending to the backlog. The load alone takes seconds a segment."""
        for _ in range(count):
            await self.backlog.send([CHECKPOINT_BYTES // 2])

    async def leave_behind(self, node: NodeProcess) -> None:
        """Kill the node, and move on until it needs a snapshot and payloads to catch up."""
        node.kill()
        await self.fill_segments(1)
        others = self.others(node)
        last = await last_index(others, "the others")
        await self.fill_segments(SPARE_SEGMENTS + 4)
        await until_past(last, others, "first", "the log to be trimmed")

    async def administer(self, action: str, **query: str) -> None:
        endpoints, problem = [node.url for node in self.nodes if node.running], None
        async with Transport(endpoints, ADMINISTRATOR, attempt_s=25) as transport:
            for _ in range(30):  # a refusal is right while a follower is not yet ready
                try:
                    await transport.call_path("POST", f"/admin/{action}", **query)
                    return
                except QuorumqError as error:
                    problem = error
                await asyncio.sleep(0.5)
        raise Stuck(f"{action} kept failing: {problem}")

    async def heal(self) -> None:
        self.proxy.heal()
        for node in self.nodes:
            Orders(sync_delay_s=self.random.choice(USUAL_SYNC_DELAYS_S)).give(node)
            if node.process is None:
                node.start()
        await self.wait_until_whole()

    async def wait_until_whole(self) -> None:
        """On a busy machine a rebuild can be slow, so it has time for as long as it advances."""
        lacking = sys.maxsize
        while True:
            try:
                await until(lambda: self._crashed() or self._is_whole(), "every node to be ready")
                break
            except Stuck as stuck:
                reasons = [node.status().get("why_not_ready") or "" for node in self.nodes]
                counts = re.findall(
                    "([0-9]+) messages are still", " ".join(reasons).replace(",", "")
                )
                before, lacking = lacking, sum(map(int, counts))
                if not 0 < lacking < before:
                    raise Stuck(" ".join([str(stuck), *filter(None, reasons)])) from None
        if ended := self._crashed():
            raise Ended(ended)

    async def digests(self) -> dict[str, str]:
        def at_one_index() -> dict[str, str] | None:
            paths = {node.name: node.data.with_suffix(".digest") for node in self.nodes}
            if not all(path.exists() for path in paths.values()):
                return None
            found = {name: path.read_text().split() for name, path in paths.items()}
            level = len({index for index, _ in found.values()}) == 1
            return {name: digest for name, (_, digest) in found.items()} if level else None

        Orders(write_digest=True).give(*self.nodes)
        return await until(at_one_index, "the replicas to reach the same entry")

    def _crashed(self) -> list[NodeProcess]:
        return [node for node in self.nodes if node.process and not node.running]

    def _is_whole(self) -> bool:
        statuses = [node.status() for node in self.nodes]
        if not all(status.get("ready") for status in statuses):
            return False
        voters = {tuple(each["id"] for each in s["members"] if each["voter"]) for s in statuses}
        return len(voters) == 1 and len(voters.pop()) == len(self.nodes)


@asynccontextmanager
async def rigged_cluster(
    folder: Path,
    size: int,
    fronts: int,
    seed: int,
    periods: Periods = DEFAULT,
    small_log: bool = True,
) -> AsyncIterator[RiggedCluster]:
    """The faults need a small log, to leave a node behind it."""
    flags = ["--fronts", str(fronts), "--disk-reserve-bytes", str(RESERVE_BYTES)]
    if small_log:
        flags += ["--checkpoint-bytes", str(CHECKPOINT_BYTES)]
    async with AsyncExitStack() as cleanup:
        environment = {
            "QUORUMQ_ACCESS_KEY_ID": ADMINISTRATOR.key_id,
            "QUORUMQ_SECRET_ACCESS_KEY": ADMINISTRATOR.secret,
            VARIABLE: periods.name,
        }
        processes = cleanup.enter_context(Cluster(folder, size, flags, environment))
        cluster = RiggedCluster(processes.nodes, seed)
        cleanup.push_async_callback(cluster.proxy.close)
        cleanup.push_async_callback(cluster.backlog.close)
        seen_from = {node: {node.name: node.peer_port} for node in cluster.nodes}
        first_port = processes.first_port + _FIRST_PROXY_PORT
        for port, (caller, called) in enumerate(permutations(cluster.nodes, 2), first_port):
            await cluster.proxy.listen(port, caller, called)
            seen_from[caller][called.name] = port
        for node, ports in seen_from.items():
            node.module = "quorumq.chaos.real.rigged_node"
            node.flags[-1] = ",".join(f"{name}={HOST}:{port}" for name, port in ports.items())
        await cluster.heal()
        yield cluster
