"""Rigged node processes whose peer links all pass through a proxy."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from itertools import permutations
from pathlib import Path
from typing import TypeVar

from quorumq.chaos.harness.processes import HOST, Cluster, Node
from quorumq.chaos.real.proxy import PeerProxy
from quorumq.chaos.real.rigged_node import RESERVE_BYTES, Orders
from quorumq.cluster.disk.directory import SET_ASIDE_PREFIX

CHECKPOINT_BYTES = 128 << 10  # small, so that checkpoints, trims and snapshots are frequent
HEAL_S = 90
_FIRST_PROXY_PORT = 60

T = TypeVar("T")


class Stuck(Exception):
    pass


async def until(condition: Callable[[], T | None], what: str, seconds: float = HEAL_S) -> T:
    """The condition may block. It runs off the loop, which carries the load and the peer links."""
    deadline = asyncio.get_running_loop().time() + seconds
    while not (result := await asyncio.to_thread(condition)):
        if asyncio.get_running_loop().time() > deadline:
            raise Stuck(f"Waited {seconds:.0f} s for {what}.")
        await asyncio.sleep(0.1)
    return result


def set_aside_by(node: Node) -> list[Path]:
    return list(node.data.glob(f"{SET_ASIDE_PREFIX}*"))


class LogTail:
    """What a node logs from now on."""

    def __init__(self, node: Node) -> None:
        self._path, self._start = node.log_path, node.log_path.stat().st_size

    def lines_with(self, text: str) -> list[str]:
        with self._path.open("rb") as log:
            log.seek(self._start)
            lines = log.read().decode(errors="replace").splitlines()
        return [line for line in lines if text in line]

    def shows_damage(self) -> bool:
        return bool(self.lines_with("is damaged") or self.lines_with("Rebuilding from the other"))


def _last_words(node: Node) -> str:
    lines = node.log_path.read_text(errors="replace").strip().splitlines()
    return lines[-1] if lines else "it left no log"


class Ended(Stuck):
    """Nodes have ended that nobody had stopped."""

    def __init__(self, nodes: list[Node]) -> None:
        self.last_words = [f"{node.name}: {_last_words(node)}" for node in nodes]
        super().__init__(f"A node is not running. {self.last_words[0]}")


class RiggedCluster:
    def __init__(self, nodes: list[Node], proxy: PeerProxy) -> None:
        self.nodes, self.proxy = nodes, proxy

    def _ended_by_themselves(self) -> list[Node]:
        return [node for node in self.nodes if node.process and not node.running]

    async def leader(self) -> Node:
        def find() -> Node | None:
            statuses = [(node.status(), node) for node in self.nodes if node.running]
            leaders = [(s["term"], node) for s, node in statuses if s.get("role") == "leader"]
            return max(leaders, key=lambda pair: pair[0])[1] if leaders else None

        return await until(find, "a leader")

    async def heal(self) -> None:
        self.proxy.heal()
        for node in self.nodes:
            Orders().give(node.data)
            if node.process is None:
                node.start()
        await self.wait_until_whole()

    async def wait_until_whole(self) -> None:
        await until(
            lambda: self._ended_by_themselves() or self._is_whole(), "every node to be ready"
        )
        if ended := self._ended_by_themselves():
            raise Ended(ended)

    async def digests(self) -> dict[str, str]:
        def at_one_index() -> dict[str, str] | None:
            paths = {node.name: node.data.with_suffix(".digest") for node in self.nodes}
            if not all(path.exists() for path in paths.values()):
                return None
            found = {name: path.read_text().split() for name, path in paths.items()}
            level = len({index for index, _ in found.values()}) == 1
            return {name: digest for name, (_, digest) in found.items()} if level else None

        for node in self.nodes:
            Orders(write_digest=True).give(node.data)
        return await until(at_one_index, "the replicas to reach the same entry")

    def _is_whole(self) -> bool:
        statuses = [node.status() for node in self.nodes]
        if not all(status.get("ready") for status in statuses):
            return False
        voters = {tuple(each["id"] for each in s["members"] if each["voter"]) for s in statuses}
        return len(voters) == 1 and len(voters.pop()) == len(self.nodes)


@asynccontextmanager
async def rigged_cluster(folder: Path, size: int) -> AsyncIterator[RiggedCluster]:
    proxy = PeerProxy()
    flags = ["--checkpoint-bytes", str(CHECKPOINT_BYTES)]
    flags += ["--disk-reserve-bytes", str(RESERVE_BYTES)]
    with Cluster(folder, size, flags) as cluster:
        try:
            seen_from = {node: {node.name: node.peer_port} for node in cluster.nodes}
            first_port = cluster.first_port + _FIRST_PROXY_PORT
            for port, (caller, called) in enumerate(permutations(cluster.nodes, 2), first_port):
                await proxy.listen(port, caller.name, called.name, called.peer_port)
                seen_from[caller][called.name] = port
            for node, ports in seen_from.items():
                node.module = "quorumq.chaos.real.rigged_node"
                node.flags[-1] = ",".join(f"{name}={HOST}:{port}" for name, port in ports.items())
            yield RiggedCluster(cluster.nodes, proxy)
        finally:
            await proxy.close()
