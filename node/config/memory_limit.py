"""How much memory a node may use, and how it shares that out."""

import contextlib
import os
from dataclasses import dataclass
from pathlib import Path

from quorumq.client.cgroups import cgroup_folders

# What a process takes while it moves the largest messages. Each is about 60 MiB when idle.
CORE_BYTES, FRONT_BYTES = 168 << 20, 128 << 20
TRAFFIC_BYTES_MAX = 2 << 30
STATE_BYTES_MIN = 8 << 20
CONNECTION_BYTES_MIN = 16 << 20
BYTES_PER_DEFAULT_PROCESS = 512 << 20
_LIMIT_FILES = "memory.max", "memory.high", "memory.limit_in_bytes"  # the last is of cgroup v1


def usable_memory_bytes(process: Path = Path("/proc/self")) -> int:
    """The lowest limit among the machine's memory and the process's cgroups."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    with contextlib.suppress(OSError, ValueError):  # only Linux has cgroups
        for folder in cgroup_folders(process, "memory"):
            for name in _LIMIT_FILES:
                with contextlib.suppress(OSError, ValueError):  # "max" is no limit
                    limits.append(int((folder / name).read_text()))
    return min(limits)


@dataclass(frozen=True)
class MemoryPlan:
    limit_bytes: int
    fronts: int

    @property
    def buffer_bytes(self) -> int:
        """A request's body takes about six times its size before it is stored."""
        return self.limit_bytes // 32

    @property
    def connection_bytes(self) -> int:
        """A third of the state's room is for loading a snapshot, when no client is served."""
        return max(self.spare_bytes // 3, CONNECTION_BYTES_MIN)

    @property
    def state_bytes(self) -> int:
        return max(self.spare_bytes, STATE_BYTES_MIN)

    @property
    def spare_bytes(self) -> int:
        """What is left beside the processes themselves, and the requests and answers under way."""
        traffic = min(self.limit_bytes // 4, TRAFFIC_BYTES_MAX)
        return self.limit_bytes - traffic - CORE_BYTES - FRONT_BYTES * self.fronts
