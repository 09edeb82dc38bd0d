"""One node's data is lost, damaged or out of date. Never a second's, until the first is rebuilt."""

import asyncio
import contextlib
import os
import shutil
from collections.abc import Callable
from pathlib import Path

from quorumq.chaos.harness.processes import Node
from quorumq.chaos.real.cluster import CHECKPOINT_BYTES, LogTail, Stuck, set_aside_by, until
from quorumq.chaos.real.power import UndoLogs
from quorumq.chaos.real.probes import NoBackup, take_backup
from quorumq.chaos.real.stage import Stage, log_indexes

_FILES_TO_DAMAGE = ("*.log", "*.log", "synced", "notes", "*.db", "*.db", "*.db-wal")
_ENTRIES_TO_FORGET = 20


async def wipe(stage: Stage) -> str:
    node = await stage.node_to_harm()
    await stage.kill([node])
    stage.wipe(node)
    return node.name


async def flip_bit(stage: Stage) -> str:
    def flip(path: Path, at: int) -> None:
        with path.open("r+b") as file:
            [byte] = os.pread(file.fileno(), 1, at)
            os.pwrite(file.fileno(), bytes([byte ^ 1 << stage.random.randrange(8)]), at)

    return await _damage(stage, flip)


async def truncate(stage: Stage) -> str:
    return await _damage(stage, os.truncate)


async def roll_back(stage: Stage) -> str:
    node = await stage.node_to_harm()
    node.kill()
    copy = node.data.with_suffix(".copy")
    shutil.rmtree(copy, ignore_errors=True)
    await asyncio.to_thread(shutil.copytree, node.data, copy)
    await stage.cluster.heal()
    if stage.random.random() < 0.5:  # a leader has other witnesses than a follower
        await stage.administer("transfer-leader", name=node.name)

    [last] = await until(lambda: log_indexes([node], "last"), f"{node.name} to answer")
    await until(
        lambda: min(log_indexes(stage.nodes, "committed"), default=0) > last + _ENTRIES_TO_FORGET,
        "every node to commit more",
    )
    role = "the leader" if node is await stage.cluster.leader() else "a follower"
    old_id = await until(lambda: _id_of(node), f"{node.name} to answer")
    node.kill()
    shutil.rmtree(node.data)
    copy.rename(node.data)
    UndoLogs(node.data).accept_as_synced()
    stage.suspect, log = node, LogTail(node)

    await stage.cluster.heal()
    if not log.lines_with("This node's data has gone back in time"):
        raise Stuck(f"{node.name}, {role}, was put back to an old copy, and nobody noticed.")
    new_id = await until(lambda: _id_of(node), f"{node.name} to answer")
    if new_id == old_id or not set_aside_by(node):
        raise Stuck(f"{node.name} went back in time, but kept its id or its files.")
    return f"{node.name}, {role}; it was noticed, and id {old_id} rebuilt as {new_id}"


async def _damage(stage: Stage, spoil: Callable[[Path, int], None]) -> str:
    node = stage.suspect = await stage.node_to_harm()
    node.kill()
    pattern = stage.random.choice(_FILES_TO_DAMAGE)
    files = [path for path in sorted(node.data.glob(f"group-*/{pattern}")) if path.stat().st_size]
    path = stage.random.choice(files or sorted(node.data.glob("group-*/*.db")))
    spoil(path, stage.random.randrange(_unpadded_size(path) or 1))
    UndoLogs(node.data).accept_as_synced()
    log = LogTail(node)

    def is_settled() -> bool:
        """A backup reads at once what the scrub would come to during some later fault."""
        with contextlib.suppress(NoBackup):
            return log.shows_damage() or take_backup(node) > 0
        return False

    await stage.cluster.heal()
    await until(is_settled, f"{node.name} to find the damage, or to read all its data")
    return f"{node.name}, {path.name}; {'found' if log.shows_damage() else 'it still reads whole'}"


def _unpadded_size(path: Path) -> int:
    """A log's padding would take most of the hits."""
    with path.open("rb") as file:
        tail_at = file.seek(max(path.stat().st_size - CHECKPOINT_BYTES, 0))
        return tail_at + len(file.read().rstrip(b"\0"))


def _id_of(node: Node) -> int | None:
    members = node.status().get("members", ())
    return next((each["id"] for each in members if each["name"] == node.name), None)
