"""How many cores this process may really use."""

import contextlib
import math
import os
from pathlib import Path

from quorumq.client.cgroups import cgroup_folders


def usable_cores(process: Path = Path("/proc/self")) -> int:
    """The lowest limit among the process's affinity and its cgroups' CPU quotas, rounded up."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limits = [cores or 1]
    with contextlib.suppress(OSError, ValueError):  # only Linux has cgroups
        limits += filter(None, map(_quota, cgroup_folders(process, "cpu")))
    return min(limits)


def _quota(folder: Path) -> int | None:
    for names in ["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]:  # v2, then v1
        with contextlib.suppress(OSError):
            quota, period = " ".join((folder / name).read_text() for name in names).split()
            return math.ceil(int(quota) / int(period)) if quota.isdigit() else None
    return None
