"""The table of all real faults. To add one, write it in a `*_faults.py` and list it here.

A fault does its harm, lets it last, and returns a line about what it saw. The run then heals the
cluster. A fault raises `Stuck` if the cluster does not do what is promised under it.
"""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import NamedTuple

from quorumq.chaos.real import (
    clock_faults,
    crash_faults,
    data_faults,
    descriptor_faults,
    disk_faults,
    mounts,
    network_faults,
    operator_faults,
)
from quorumq.chaos.real.cluster import RiggedCluster


class FaultKind(NamedTuple):
    inject: Callable[[RiggedCluster], Awaitable[str]]
    needs_peers: bool = True
    restarts: bool = False  # this and the next are explained in `history.Fault`
    wrong_clock: bool = False
    prepare: Callable[[int], str] = lambda _nodes: ""  # says why this machine does not allow it


FAULTS = {
    "kill-leader": FaultKind(crash_faults.kill_leader),
    "kill-minority": FaultKind(crash_faults.kill_minority),
    "kill-all": FaultKind(crash_faults.kill_all, needs_peers=False, restarts=True),
    "power-loss": FaultKind(crash_faults.power_loss, needs_peers=False, restarts=True),
    "freeze": FaultKind(crash_faults.freeze, needs_peers=False),
    "partition-leader": FaultKind(network_faults.partition_leader),
    "partition-halves": FaultKind(network_faults.partition_halves),
    "partition-one-way": FaultKind(network_faults.partition_one_way),
    "partition-bridge": FaultKind(network_faults.partition_bridge),
    "slow-links": FaultKind(network_faults.slow_links),
    "clock-forward": FaultKind(
        partial(clock_faults.jump, direction=1), needs_peers=False, wrong_clock=True
    ),
    "clock-back": FaultKind(
        partial(clock_faults.jump, direction=-1), needs_peers=False, wrong_clock=True
    ),
    "disk-nearly-full": FaultKind(disk_faults.disk_nearly_full, needs_peers=False),
    "disk-full": FaultKind(disk_faults.disk_full, needs_peers=False, restarts=True),
    "wipe": FaultKind(data_faults.wipe),
    "flip-bit": FaultKind(data_faults.flip_bit),
    "truncate": FaultKind(data_faults.truncate),
    "kill-in-checkpoint": FaultKind(
        crash_faults.kill_in_checkpoint, needs_peers=False, restarts=True
    ),
    "kill-in-snapshot": FaultKind(crash_faults.kill_in_snapshot),
    "transfer": FaultKind(operator_faults.transfer),
    "graceful-restart": FaultKind(
        operator_faults.graceful_restart, needs_peers=False, restarts=True
    ),
    "membership": FaultKind(operator_faults.membership),
    "roll-back": FaultKind(data_faults.roll_back),
    "limping-disk": FaultKind(disk_faults.limping_disk),
    "small-disk": FaultKind(
        disk_faults.small_disk, restarts=True, prepare=lambda _: mounts.enter_own_namespace()
    ),
    "descriptors": FaultKind(
        descriptor_faults.exhaust,
        needs_peers=False,
        restarts=True,
        prepare=descriptor_faults.prepare,
    ),
}
