"""Data that is lost, damaged or out of date. Only one node is harmed until it has been rebuilt."""

import asyncio
import contextlib
import os
import shutil
from collections.abc import Callable
from pathlib import Path

from quorumq.chaos.harness.processes import NodeProcess
from quorumq.chaos.real import probes
from quorumq.chaos.real.cluster import CHECKPOINT_BYTES, RiggedCluster
from quorumq.chaos.real.power import UndoLogs
from quorumq.chaos.real.probes import LogTail, NoBackup, Stuck, take_backup, until, until_past

_FILES_TO_DAMAGE = ("*.log", "*.log", "synced", "notes", "*.db", "*.db", "*.db-wal")
_ENTRIES_TO_FORGET = 20


async def wipe(cluster: RiggedCluster) -> str:
    node = await cluster.node_to_harm()
    await cluster.kill([node])
    cluster.wipe(node)
    return node.name


async def flip_bit(cluster: RiggedCluster) -> str:
    def flip(path: Path, at: int) -> None:
        with path.open("r+b") as file:
            [byte] = os.pread(file.fileno(), 1, at)
            os.pwrite(file.fileno(), bytes([byte ^ 1 << cluster.random.randrange(8)]), at)

    return await _damage(cluster, flip)


async def truncate(cluster: RiggedCluster) -> str:
    return await _damage(cluster, os.truncate)


async def roll_back(cluster: RiggedCluster) -> str:
    node = await cluster.node_to_harm()
    node.kill()
    copy = node.data.with_suffix(".copy")
    shutil.rmtree(copy, ignore_errors=True)
    await asyncio.to_thread(shutil.copytree, node.data, copy)
    await cluster.heal()
    if cluster.random.random() < 0.5:  # a leader is found out differently from a follower
        await cluster.administer("transfer-leader", name=node.name)

    last = await probes.last_index([node], node.name)
    beyond_copy = last + _ENTRIES_TO_FORGET
    await until_past(beyond_copy, cluster.nodes, "committed", "every node to commit more")
    role = "the leader" if node is await cluster.leader() else "a follower"
    old_id = await until(lambda: _id_of(node), f"{node.name} to answer")
    node.kill()
    shutil.rmtree(node.data)
    copy.rename(node.data)
    UndoLogs(node.data).accept_as_synced()
    cluster.suspect, log = node, LogTail(node)

    await cluster.heal()
    if not log.lines_with("This node's data has gone back in time"):
        raise Stuck(f"{node.name}, {role}, was put back to an old copy, and nobody noticed.")
    new_id = await until(lambda: _id_of(node), f"{node.name} to answer")
    if new_id == old_id or not probes.set_aside_by(node):
        raise Stuck(f"{node.name} went back in time, but kept its id or its files.")
    return f"{node.name}, {role}; it was noticed, and id {old_id} rebuilt as {new_id}"


async def _damage(cluster: RiggedCluster, spoil: Callable[[Path, int], None]) -> str:
    node = cluster.suspect = await cluster.node_to_harm()
    node.kill()
    pattern = cluster.random.choice(_FILES_TO_DAMAGE)
    files = [path for path in sorted(node.data.glob(f"group-*/{pattern}")) if path.stat().st_size]
    path = cluster.random.choice(files or sorted(node.data.glob("group-*/*.db")))
    spoil(path, cluster.random.randrange(_unpadded_size(path) or 1))
    UndoLogs(node.data).accept_as_synced()
    log = LogTail(node)

    def is_settled() -> bool:
        """A backup finds the damage now. The scrub might find it during some later fault."""
        with contextlib.suppress(NoBackup):
            return log.shows_damage() or take_backup(node) > 0
        return False

    await cluster.heal()
    await until(is_settled, f"{node.name} to find the damage, or to read all its data")
    return f"{node.name}, {path.name}; {'found' if log.shows_damage() else 'it still reads whole'}"


def _unpadded_size(path: Path) -> int:
    """A log ends in zeros, where damage would land most often and prove nothing."""
    with path.open("rb") as file:
        tail_at = file.seek(max(path.stat().st_size - CHECKPOINT_BYTES, 0))
        return tail_at + len(file.read().rstrip(b"\0"))


def _id_of(node: NodeProcess) -> int | None:
    members = node.status().get("members", ())
    return next((each["id"] for each in members if each["name"] == node.name), None)
