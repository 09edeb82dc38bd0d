"""How many cores this process may really use."""

import contextlib
import math
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath


def usable_cores(process: Path = Path("/proc/self")) -> int:
    """The lowest limit among the process's affinity and its cgroups' CPU quotas, rounded up."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limits = [cores or 1]
    with contextlib.suppress(OSError, ValueError):  # only Linux has cgroups
        limits += filter(None, map(_quota, _cgroup_folders(process)))
    return min(limits)


def _cgroup_folders(process: Path) -> Iterator[Path]:
    """The process's cgroups for CPU time, and those of their ancestors that it can see."""
    groups = {}  # by the type of their file system
    for line in os.fsdecode((process / "cgroup").read_bytes()).splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):
            groups["cgroup" if controllers else "cgroup2"] = PurePosixPath(group)
    for line in os.fsdecode((process / "mountinfo").read_bytes()).splitlines():
        mount, _, file_system = line.partition(" - ")
        top, mount_point = mount.split(" ")[3:5]
        own = groups.get(file_system.partition(" ")[0])
        if own and own.is_relative_to(top):  # a container's mount often starts at its own group
            below_top = own.relative_to(top)
            yield from (Path(mount_point, each) for each in (below_top, *below_top.parents))


def _quota(folder: Path) -> int | None:
    for names in ["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]:  # v2, then v1
        with contextlib.suppress(OSError):
            quota, period = " ".join((folder / name).read_text() for name in names).split()
            return math.ceil(int(quota) / int(period)) if quota.isdigit() else None
    return None
