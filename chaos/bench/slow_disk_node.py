"""`quorumq serve` on a disk whose every fsync takes 10 ms longer."""

import time
from collections.abc import Callable

from quorumq.chaos.real import sqlite_syncs
from quorumq.cluster.disk.files import DiskFile
from quorumq.node import cli

DELAY_S = 0.01


def _slow_sync(file: DiskFile, real: Callable[[DiskFile], None] = DiskFile.sync) -> None:
    time.sleep(DELAY_S)
    real(file)


if __name__ == "__main__":
    DiskFile.sync = _slow_sync  # type: ignore[method-assign, assignment]
    if sqlite_syncs.can_watch():
        sqlite_syncs.watch(lambda: time.sleep(DELAY_S))
    cli.main(prog_name="quorumq")
