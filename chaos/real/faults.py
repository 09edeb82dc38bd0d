"""Each fault does its harm, lets it last, and says what it saw. The run then heals the cluster.

A fault raises `Stuck` if the cluster does not do what is promised under it.
"""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

from quorumq.chaos.real import (
    clock_faults,
    crash_faults,
    data_faults,
    descriptor_faults,
    disk_faults,
    limping_faults,
    network_faults,
    operator_faults,
)
from quorumq.chaos.real.stage import Stage


class Kind(NamedTuple):
    inject: Callable[[Stage], Awaitable[str]]
    needs_peers: bool = True
    restarts: bool = False  # see history.Fault
    wrong_clock: bool = False


KINDS = {
    "kill-leader": Kind(crash_faults.kill_leader),
    "kill-minority": Kind(crash_faults.kill_minority),
    "kill-all": Kind(crash_faults.kill_all, needs_peers=False, restarts=True),
    "power-loss": Kind(crash_faults.power_loss, needs_peers=False, restarts=True),
    "freeze": Kind(crash_faults.freeze, needs_peers=False),
    "partition-leader": Kind(network_faults.partition_leader),
    "partition-halves": Kind(network_faults.partition_halves),
    "partition-one-way": Kind(network_faults.partition_one_way),
    "partition-bridge": Kind(network_faults.partition_bridge),
    "slow-links": Kind(network_faults.slow_links),
    "clock-forward": Kind(clock_faults.forward, needs_peers=False, wrong_clock=True),
    "clock-back": Kind(clock_faults.back, needs_peers=False, wrong_clock=True),
    "disk-nearly-full": Kind(disk_faults.disk_nearly_full, needs_peers=False),
    "disk-full": Kind(disk_faults.disk_full, needs_peers=False, restarts=True),
    "wipe": Kind(data_faults.wipe),
    "flip-bit": Kind(data_faults.flip_bit),
    "truncate": Kind(data_faults.truncate),
    "kill-in-checkpoint": Kind(crash_faults.kill_in_checkpoint, needs_peers=False, restarts=True),
    "kill-in-snapshot": Kind(crash_faults.kill_in_snapshot),
    "transfer": Kind(operator_faults.transfer),
    "graceful-restart": Kind(operator_faults.graceful_restart, needs_peers=False, restarts=True),
    "membership": Kind(operator_faults.membership),
    "roll-back": Kind(data_faults.roll_back),
    "limping-disk": Kind(limping_faults.limping_disk),
    "small-disk": Kind(disk_faults.small_disk, restarts=True),
    "descriptors": Kind(descriptor_faults.exhaust, needs_peers=False, restarts=True),
}
