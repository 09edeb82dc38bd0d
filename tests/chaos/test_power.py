"""What the undo logs bring back after a power cut."""

import os
import sys
from random import Random

import pytest

from quorumq.chaos.real.power import BLOCK_BYTES, UndoLogs


class NothingSurvives(Random):
    def random(self):
        return 1.0

    def choice(self, options):
        return options[0]


@pytest.mark.parametrize("seed", range(20))
def test_a_file_goes_back_to_what_was_last_synced(tmp_path, seed):
    random, path, synced = Random(seed), tmp_path / "n1/file", b""
    path.parent.mkdir()
    undo_logs = UndoLogs(path.parent)
    with path.open("w+b") as file:
        for step in random.choices(["write", "truncate", "sync", "restart"], [6, 2, 1, 1], k=40):
            at = random.randrange(4 * BLOCK_BYTES)
            if step == "write":
                data = random.randbytes(random.randrange(2 * BLOCK_BYTES))
                undo_logs.before_change(path, at, at + len(data))
                os.pwrite(file.fileno(), data, at)
            elif step == "truncate":
                undo_logs.before_change(path, at, sys.maxsize)
                file.truncate(at)
            elif step == "sync":
                undo_logs.note_sync(path)
                synced = path.read_bytes()
            else:
                undo_logs = UndoLogs(path.parent)

    UndoLogs(path.parent).lose_power(NothingSurvives(), with_sqlite=True)
    assert path.read_bytes() == synced
