"""`quorumq serve`, with faults wired in from outside. A production node has none of this.

Orders come in a file beside the data directory, so they hold across restarts.
"""

import asyncio
import errno
import functools
import os
import random
import shutil
import signal
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import msgspec

from quorumq.chaos.real import sqlite_syncs
from quorumq.chaos.real.power import SyncedCopies
from quorumq.cluster.files import DiskFile, DiskFolder
from quorumq.node import cli
from quorumq.node.serve import Node
from quorumq.node.storage.snapshots import StateSnapshot
from quorumq.node.storage.store import Store


class Orders(msgspec.Struct):
    clock_offset_s: float = 0
    disk: Literal["roomy", "nearly full", "full"] = "roomy"
    die_in: Literal["", "checkpoint", "install"] = ""
    write_digest: bool = False

    def give(self, data: Path) -> None:
        draft = data.with_suffix(".draft")
        draft.write_bytes(msgspec.json.encode(self))
        draft.replace(data.with_suffix(".orders"))


def _wrap(owner: object, name: str, wrapper: Callable[..., Any]) -> None:
    """`wrapper` gets the original, and then its arguments."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def wrapped(*arguments: object) -> Any:
        return wrapper(original, *arguments)

    setattr(owner, name, wrapped)


class _Rig:
    def __init__(self, data: Path) -> None:
        self._data, self._copies = data, SyncedCopies(data)
        self._paths: dict[int, Path] = {}
        self._fuse = threading.local()  # syncs left until the process dies, in this thread
        self._read_orders()

    def install(self) -> None:
        _wrap(time, "time", lambda real: real() + self._orders.clock_offset_s)
        _wrap(shutil, "disk_usage", self._disk_usage)
        _wrap(DiskFile, "__init__", self._open)
        _wrap(DiskFile, "write", self._write)
        _wrap(DiskFile, "sync", self._sync_file)
        _wrap(DiskFolder, "sync", self._sync_folder)
        _wrap(Store, "freeze", self._freeze)
        for owner, step in (
            (StateSnapshot, "make_room"),
            (StateSnapshot, "store"),
            (Store, "store_payloads"),
        ):
            _wrap(owner, step, functools.partial(self._maybe_die_in, "install", 0.5))
        _wrap(Node, "run", self._run)
        if sqlite_syncs.can_watch():
            sqlite_syncs.watch(self._burn_fuse, self._copies.note_sync)

    def _read_orders(self) -> None:
        self._orders = msgspec.json.decode(
            self._data.with_suffix(".orders").read_bytes(), type=Orders
        )

    def _disk_usage(self, real: Callable[..., Any], path: Path) -> Any:
        return real(path) if self._orders.disk == "roomy" else real(path)._replace(free=100 << 20)

    def _open(self, real: Callable[..., None], file: DiskFile, path: Path) -> None:
        real(file, path)
        self._paths[id(file)] = path

    def _write(self, real: Callable[..., None], file: DiskFile, offset: int, data: bytes) -> None:
        # A copy-on-write disk needs space even where the log has been padded.
        needs_space = self._paths[id(file)].suffix == ".log" or offset + len(data) > file.size()
        if self._orders.disk == "full" and needs_space:
            real(file, offset, data[: len(data) // 2])
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        real(file, offset, data)

    def _sync_file(self, real: Callable[..., None], file: DiskFile) -> None:
        self._burn_fuse()
        real(file)
        self._copies.note_sync(self._paths[id(file)])

    def _sync_folder(self, real: Callable[..., None], folder: DiskFolder) -> None:
        self._burn_fuse()
        real(folder)

    def _freeze(self, real: Callable[..., Any], *arguments: object) -> Callable[[], object]:
        return functools.partial(self._maybe_die_in, "checkpoint", 1, real(*arguments))

    def _maybe_die_in(
        self, step: str, chance: float, real: Callable[..., object], *arguments: object
    ) -> object:
        if self._orders.die_in != step or random.random() >= chance:
            return real(*arguments)
        self._fuse.left = random.randint(0, 1)
        real(*arguments)
        os.kill(os.getpid(), signal.SIGKILL)  # it is saved, but the node will never know
        return None

    def _burn_fuse(self) -> None:
        if hasattr(self._fuse, "left"):
            self._fuse.left -= 1
            if self._fuse.left < 0:
                os.kill(os.getpid(), signal.SIGKILL)

    async def _run(self, real: Callable[..., Any], node: Node) -> None:
        asyncio.get_running_loop().add_reader(sys.stdin, os._exit, 0)  # the run has ended
        obeying = asyncio.create_task(self._obey(node))
        try:
            await real(node)
        finally:
            obeying.cancel()

    async def _obey(self, node: Node) -> None:
        while True:
            await asyncio.sleep(0.1)
            self._read_orders()
            self._copies.forget_deleted()
            if self._orders.write_digest and (replica := node.host.replica):
                digest = f"{replica.applied.index} {node.queues.state.digest()}"
                self._data.with_suffix(".digest-draft").write_text(digest)
                self._data.with_suffix(".digest-draft").replace(self._data.with_suffix(".digest"))


if __name__ == "__main__":
    _Rig(Path(sys.argv[sys.argv.index("--data") + 1])).install()
    cli.main(prog_name="quorumq")
