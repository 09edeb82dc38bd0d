"""Finds the cgroups that limit this process."""

import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath


def cgroup_folders(process: Path, controller: str) -> Iterator[Path]:
    """The process's cgroups for this controller, and those of their ancestors that it can see."""
    groups = {}  # by the type of their file system
    for line in os.fsdecode((process / "cgroup").read_bytes()).splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            groups["cgroup" if controllers else "cgroup2"] = PurePosixPath(group)
    for line in os.fsdecode((process / "mountinfo").read_bytes()).splitlines():
        mount, _, file_system = line.partition(" - ")
        top, mount_point = mount.split(" ")[3:5]
        own = groups.get(file_system.partition(" ")[0])
        if own and own.is_relative_to(top):  # a container's mount often starts at its own group
            below_top = own.relative_to(top)
            yield from (Path(mount_point, each) for each in (below_top, *below_top.parents))
