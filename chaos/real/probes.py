"""Ways to ask a real node how it is doing, and to wait until the answer is right."""

import http.client
import secrets
import shutil
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TypeVar

from quorumq.chaos.harness.processes import HOST, NodeProcess, as_headers
from quorumq.chaos.harness.waiting import poll
from quorumq.client.transport import Credentials
from quorumq.cluster.disk.directory import SET_ASIDE_PREFIX
from quorumq.cluster.errors import CannotRun
from quorumq.node.offline import backup_file

HEAL_S = 90
ADMINISTRATOR = Credentials("chaos", secrets.token_hex(20))  # of the clusters that a run starts

T = TypeVar("T")


class Stuck(Exception):
    """The cluster did not do what it promises. The run ends with this as a violation."""


class NoBackup(Stuck):
    """The node refused a backup, or broke it off."""


async def until(condition: Callable[[], T | None], what: str, seconds: float = HEAL_S) -> T:
    if not (result := await poll(condition, seconds)):
        raise Stuck(f"Waited {seconds:.0f} s for {what}.")
    return result


def leader_among(nodes: list[NodeProcess]) -> NodeProcess | None:
    statuses = {node: node.status() for node in nodes if node.running}
    terms = {node: each["term"] for node, each in statuses.items() if each.get("role") == "leader"}
    return max(terms, key=lambda node: terms[node], default=None)


async def last_index(nodes: list[NodeProcess], what: str) -> int:
    return max(await until(lambda: _log_indexes(nodes, "last"), f"{what} to answer"))


async def until_past(index: int, nodes: list[NodeProcess], which: str, what: str) -> None:
    """Wait until the log's index of this name in /status is above `index` on all these nodes."""
    await until(lambda: min(_log_indexes(nodes, which), default=0) > index, what)


def _log_indexes(nodes: list[NodeProcess], which: str) -> list[int]:
    logs = [node.status().get("log", {}) for node in nodes]
    return [log[which] for log in logs] if all(logs) else []


def set_aside_by(node: NodeProcess) -> list[Path]:
    return list(node.data.glob(f"{SET_ASIDE_PREFIX}*"))


class LogTail:
    """What a node logs from now on, or from the byte at `start`."""

    def __init__(self, node: NodeProcess, start: int | None = None) -> None:
        self._path = node.log_path
        self._start = node.log_path.stat().st_size if start is None else start

    def lines_with(self, text: str) -> list[str]:
        with self._path.open("rb") as log:
            log.seek(self._start)
            lines = log.read().decode(errors="replace").splitlines()
        return [line for line in lines if text in line]

    def shows_damage(self) -> bool:
        return bool(self.lines_with("is damaged") or self.lines_with("Rebuilding from the other"))


def take_backup(node: NodeProcess) -> int:
    """Prove that the node can read all its data. Return the backup's size. This blocks."""
    path = node.data.with_suffix(f".backup-{secrets.token_hex(4)}")
    try:
        with closing(http.client.HTTPConnection(HOST, node.port, timeout=HEAL_S)) as connection:
            connection.request("GET", "/admin/backup", headers=as_headers(node.basic))
            response = connection.getresponse()
            if response.status != 200:
                raise NoBackup(f"{node.name} refused a backup: {response.read().decode().strip()}")
            with path.open("wb") as file:
                shutil.copyfileobj(response, file)
        backup_file.verify(path)
        return path.stat().st_size
    except (OSError, http.client.HTTPException) as error:
        raise NoBackup(f"{node.name} broke off a backup: {error!r}. See its log.") from error
    except CannotRun as error:
        raise Stuck(f"{node.name} gave a bad backup: {error}") from error
    finally:
        path.unlink(missing_ok=True)
