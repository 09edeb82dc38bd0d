"""What `compare` measures, in named sets."""

from dataclasses import dataclass, field
from typing import Any

from quorumq.chaos.bench.systems import PEERS, SIGNALS, SLOWABLE, Setup

_OURS = ("quorumq",)
_REPLICATED = ("quorumq", "rabbitmq", "nats-sync", "nats")
_POLLERS = {"pollers": 4}
_SLOW = _POLLERS | {"slow_disk_ms": 2}
_NAMES = {"batch": "Batches", "single": "Singles", "latency": "Delivery"}


@dataclass(frozen=True)
class Test:
    name: str  # as the results have it
    title: str
    workload: str
    options: dict[str, Any] = field(default_factory=dict)  # for `System.measure`
    systems: tuple[str, ...] = ("quorumq", *PEERS)
    setup: Setup = field(default_factory=Setup)
    plain: str = ""  # the test of ours that this is compared with, instead of with RabbitMQ

    def rows(self) -> dict[str, str]:
        """The figure that each of its rows shows, by heading."""
        if self.workload in SIGNALS:
            return {f"{self.title}, ms": "pause_ms"}
        if self.workload == "latency":
            return {f"{self.title}, p{n}, ms": f"delivery_p{n}_ms" for n in (50, 99)}
        return {f"{self.title}, msg/s": "messages_per_s"}


_PLAIN = [Test(workload, title, workload, _POLLERS) for workload, title in _NAMES.items()]
_SLOW_DISK = [
    Test(f"{workload}-slow-disk", f"{title}, 2 ms disk", workload, _SLOW, SLOWABLE)
    for workload, title in _NAMES.items()
]

# Tests with the same setup are neighbours, so that they share one start of the system.
SETS = {
    "main": [*_PLAIN, *_SLOW_DISK],
    "failover": [
        Test("freeze", "Pause, freeze", "freeze", systems=_REPLICATED),
        Test("kill", "Pause, kill -9", "kill", systems=_REPLICATED),
        Test("stop", "Pause, SIGTERM", "stop", systems=_OURS),
    ],
}
TESTS = {test.name: test for tests in SETS.values() for test in tests}
