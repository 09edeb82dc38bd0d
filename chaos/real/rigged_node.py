"""`quorumq serve`, with faults wired in from outside. A production node has none of this.

Orders come in a file beside the data directory, so they hold across restarts.
"""

import asyncio
import errno
import functools
import os
import random
import resource
import shutil
import signal
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal
from weakref import WeakKeyDictionary

import msgspec

from quorumq.chaos.harness.processes import NodeProcess
from quorumq.chaos.real import periods, sqlite_syncs
from quorumq.chaos.real.power import UndoLogs
from quorumq.cluster.disk.files import DiskFile, DiskFolder
from quorumq.node import cli
from quorumq.node.front.access import authentication
from quorumq.node.serve import Node
from quorumq.node.storage.snapshots import StateSnapshot
from quorumq.node.storage.store import Store

RESERVE_BYTES = 32 << 20  # small, so that a little data is enough to crowd a small disk
CATCH_UP_STEPS = {
    "making room": (StateSnapshot, "make_room"),
    "storing the state": (StateSnapshot, "store"),
    "storing payloads": (Store, "store_payloads"),
}


class Orders(msgspec.Struct):
    clock_offset_s: float = 0
    disk: Literal["roomy", "nearly full", "full"] = "roomy"
    sync_delay_s: float = 0
    die_in: str = ""  # "checkpoint", or one of CATCH_UP_STEPS
    open_files_max: int = 0  # read only at the start
    write_digest: bool = False

    def give(self, *nodes: NodeProcess) -> None:
        for node in nodes:
            _write_atomically(node.data.with_suffix(".orders"), msgspec.json.encode(self))


def _write_atomically(path: Path, content: bytes) -> None:
    draft = path.with_name(f"{path.name}-draft")
    draft.write_bytes(content)
    draft.replace(path)


def _wrap(owner: object, name: str, wrapper: Callable[..., Any]) -> None:
    """Replace a function by `wrapper`, which is called with the original and its arguments."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def wrapped(*arguments: object) -> Any:
        return wrapper(original, *arguments)

    setattr(owner, name, wrapped)


class _FaultHooks:
    def __init__(self, data: Path) -> None:
        self._data, self._undo_logs = data, UndoLogs(data)
        self._paths: WeakKeyDictionary[DiskFile, Path] = WeakKeyDictionary()
        self._undoing = threading.Lock()  # the log is written on the loop, and may be synced off it
        self._fuse = threading.local()  # syncs left until the process dies, in this thread
        self._read_orders()

    def install(self) -> None:
        if limit := self._orders.open_files_max:
            resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit))
        if os.environ[periods.VARIABLE] == periods.SHORT.name:
            periods.shorten()
        _wrap(time, "time", lambda real: real() + self._orders.clock_offset_s)
        # A node with a wrong clock must still accept signatures, or no call would test that clock.
        authentication.SKEW_S_MAX = sys.maxsize
        _wrap(shutil, "disk_usage", self._disk_usage)
        _wrap(DiskFile, "__init__", self._open)
        _wrap(DiskFile, "write", self._write)
        _wrap(DiskFile, "truncate", self._truncate)
        _wrap(DiskFile, "sync", self._sync_file)
        _wrap(DiskFolder, "sync", self._sync_folder)
        _wrap(Store, "freeze", self._freeze)
        for step, (owner, method) in CATCH_UP_STEPS.items():
            _wrap(owner, method, functools.partial(self._maybe_die_in, step))
        _wrap(Node, "run", self._run)
        if sqlite_syncs.can_watch():
            sqlite_syncs.watch(self._before_sync, self._undo_logs)

    def _read_orders(self) -> None:
        text = self._data.with_suffix(".orders").read_bytes()
        self._orders = msgspec.json.decode(text, type=Orders)

    def _disk_usage(self, real: Callable[..., Any], path: Path) -> Any:
        usage = real(path)
        return usage if self._orders.disk == "roomy" else usage._replace(free=RESERVE_BYTES // 3)

    def _open(self, real: Callable[..., None], file: DiskFile, path: Path) -> None:
        real(file, path)
        self._paths[file] = path
        self._undo_logs.note_open(path)

    def _write(self, real: Callable[..., None], file: DiskFile, offset: int, data: bytes) -> None:
        with self._undoing:
            self._undo_logs.before_change(self._paths[file], offset, offset + len(data))
        # A copy-on-write disk needs space even where the log has been padded.
        needs_space = self._paths[file].suffix == ".log" or offset + len(data) > file.size()
        if self._orders.disk == "full" and needs_space:
            real(file, offset, data[: len(data) // 2])
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        real(file, offset, data)

    def _truncate(self, real: Callable[..., None], file: DiskFile, size: int) -> None:
        self._undo_logs.before_change(self._paths[file], size, sys.maxsize)
        real(file, size)

    def _sync_file(self, real: Callable[..., None], file: DiskFile) -> None:
        path = self._paths[file]
        self._before_sync()
        real(file)
        with self._undoing:
            self._undo_logs.note_sync(path)

    def _sync_folder(self, real: Callable[..., None], folder: DiskFolder) -> None:
        self._before_sync()
        real(folder)

    def _freeze(self, real: Callable[..., Any], *arguments: object) -> Callable[[], object]:
        return functools.partial(self._maybe_die_in, "checkpoint", real(*arguments))

    def _maybe_die_in(self, step: str, real: Callable[..., object], *arguments: object) -> object:
        if self._orders.die_in != step:
            return real(*arguments)
        self._fuse.left = random.randint(0, 1)
        real(*arguments)
        os.kill(os.getpid(), signal.SIGKILL)  # the step is on disk, but the node never learns it
        return None

    def _before_sync(self) -> None:
        if self._orders.sync_delay_s:
            time.sleep(self._orders.sync_delay_s)
        if hasattr(self._fuse, "left"):
            self._fuse.left -= 1
            if self._fuse.left < 0:
                os.kill(os.getpid(), signal.SIGKILL)

    async def _run(self, real: Callable[..., Any], node: Node) -> None:
        asyncio.get_running_loop().add_reader(sys.stdin, os._exit, 0)  # stdin ends with the run
        tasks = [asyncio.create_task(job) for job in (self._obey(node), self._count_objects())]
        try:
            await real(node)
        finally:
            for task in tasks:
                task.cancel()

    async def _count_objects(self) -> None:
        while True:
            _write_atomically(self._data.with_suffix(".objects"), b"%d" % sys.getallocatedblocks())
            await asyncio.sleep(1)

    async def _obey(self, node: Node) -> None:
        digested_index = 0
        while True:
            await asyncio.sleep(0.1)
            self._read_orders()
            self._undo_logs.forget_deleted()
            replica = node.host.replica if self._orders.write_digest else None
            if replica and replica.applied.index != digested_index:  # a digest is slow to take
                digested_index = replica.applied.index
                digest = f"{digested_index} {node.queues.state.digest()}"
                _write_atomically(self._data.with_suffix(".digest"), digest.encode())


if __name__ == "__main__":
    _FaultHooks(Path(sys.argv[sys.argv.index("--data") + 1])).install()
    cli.main(prog_name="quorumq")
