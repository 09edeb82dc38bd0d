"""The table of all real faults. To add one, write it in a `*_faults.py` and list it here.

A fault does its harm, lets it last, and returns a line about what it saw. The run then heals the
cluster. A fault raises `Stuck` if the cluster does not do what is promised under it.
"""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

from quorumq.chaos.real import (
    clock_faults,
    crash_faults,
    data_faults,
    descriptor_faults,
    disk_faults,
    front_faults,
    mounts,
    network_faults,
    operator_faults,
)
from quorumq.chaos.real.cluster import RiggedCluster


class _Kind(NamedTuple):
    inject: Callable[[RiggedCluster], Awaitable[str]]
    needs_peers: bool = True
    needs_fronts: bool = False
    restarts: bool = False  # this and the next are explained in `history.Fault`
    wrong_clock: bool = False
    prepare: Callable[[int], str] = lambda _nodes: ""  # says why this machine does not allow it


FAULTS = {
    "kill-leader": _Kind(crash_faults.kill_leader),
    "kill-minority": _Kind(crash_faults.kill_minority),
    "kill-all": _Kind(crash_faults.kill_all, needs_peers=False, restarts=True),
    "power-loss": _Kind(crash_faults.power_loss, needs_peers=False, restarts=True),
    "freeze": _Kind(crash_faults.freeze, needs_peers=False),
    "front-kill": _Kind(front_faults.kill, needs_peers=False, needs_fronts=True),
    "front-freeze": _Kind(front_faults.freeze, needs_peers=False, needs_fronts=True),
    "partition-leader": _Kind(network_faults.partition_leader),
    "partition-halves": _Kind(network_faults.partition_halves),
    "partition-one-way": _Kind(network_faults.partition_one_way),
    "partition-bridge": _Kind(network_faults.partition_bridge),
    "slow-links": _Kind(network_faults.slow_links),
    "clock-forward": _Kind(clock_faults.forward, needs_peers=False, wrong_clock=True),
    "clock-back": _Kind(clock_faults.back, needs_peers=False, wrong_clock=True),
    "disk-nearly-full": _Kind(disk_faults.disk_nearly_full, needs_peers=False),
    "disk-full": _Kind(disk_faults.disk_full, needs_peers=False, restarts=True),
    "wipe": _Kind(data_faults.wipe),
    "flip-bit": _Kind(data_faults.flip_bit),
    "truncate": _Kind(data_faults.truncate),
    "kill-in-checkpoint": _Kind(crash_faults.kill_in_checkpoint, needs_peers=False, restarts=True),
    "kill-in-snapshot": _Kind(crash_faults.kill_in_snapshot),
    "transfer": _Kind(operator_faults.transfer),
    "graceful-restart": _Kind(operator_faults.graceful_restart, needs_peers=False, restarts=True),
    "membership": _Kind(operator_faults.membership),
    "roll-back": _Kind(data_faults.roll_back),
    "limping-disk": _Kind(disk_faults.limping_disk),
    "small-disk": _Kind(disk_faults.small_disk, restarts=True, prepare=mounts.enter_own_namespace),
    "descriptors": _Kind(
        descriptor_faults.exhaust,
        needs_peers=False,
        restarts=True,
        prepare=descriptor_faults.prepare,
    ),
}
