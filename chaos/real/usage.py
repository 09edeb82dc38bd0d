"""Measures the memory and disk that each node uses, once they should have levelled off."""

import contextlib
import re

from quorumq.chaos.harness.processes import NodeProcess, get
from quorumq.chaos.judge.history import Usage

WRITE_AHEAD_LOG_BYTES = 16 << 20  # SQLite keeps its file up to this size


def measure(node: NodeProcess, at: float) -> Usage | None:
    """None until the node's log has reached its full length."""
    _, metrics = get(node.port, "/metrics", node.basic)
    memory = re.search(rb"^process_resident_memory_bytes (\S+)", metrics, re.M)
    segments = sorted(node.data.glob("group-0/*.log"))
    if not memory or not segments or int(segments[0].stem) == 1:
        return None
    disk_bytes = 0
    for path in node.data.rglob("*"):
        if path != segments[-1]:  # that one grows until it is replaced
            with contextlib.suppress(FileNotFoundError):
                allowed = WRITE_AHEAD_LOG_BYTES if path.name.endswith("-wal") else 0
                disk_bytes += max(path.stat().st_size - allowed, 0)
    objects = int(node.data.with_suffix(".objects").read_text())
    return Usage(at, node.name, int(float(memory[1])), objects, disk_bytes)
