"""What `compare` measures, in named sets."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from quorumq.chaos.bench.systems import PEERS, SIGNALS, SLOWABLE, Setup

_OURS = ("quorumq",)
_RIVALS = ("quorumq", "rabbitmq")
_REPLICATED = (*_RIVALS, "nats-sync", "nats")
_POLLERS = {"pollers": 4}
_SLOW = _POLLERS | {"slow_disk_ms": 2}
_FIVE_RAW = {"fanout": "raw", "queues": 5}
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
        unit = "deliveries/s" if "fanout" in self.options else "msg/s"
        return {f"{self.title}, {unit}": "messages_per_s"}


_PLAIN = [Test(workload, title, workload, _POLLERS) for workload, title in _NAMES.items()]
_SLOW_DISK = [
    Test(f"{workload}-slow-disk", f"{title}, 2 ms disk", workload, _SLOW, SLOWABLE)
    for workload, title in _NAMES.items()
]
_FANOUT = [
    Test(f"{workload}-fanout", f"{_NAMES[workload]} to 5 queues", workload, _FIVE_RAW, _RIVALS)
    for workload in ("batch", "single")
]


def _beside_plain(
    name: str,
    title: str,
    setup: Setup | None = None,
    paced: bool = False,
    plains: Sequence[Test] = _PLAIN,
    **options: Any,
) -> list[Test]:
    return [
        replace(
            plain,
            name=f"{plain.name}-{name}",
            title=f"{plain.title}, {title}",
            options=plain.options | options,
            systems=_OURS,
            setup=setup or Setup(),
            plain=plain.name,
        )
        for plain in plains
        if paced or plain.workload != "latency"
    ]


# Tests with the same setup are neighbours, so that they share one start of the system.
SETS = {
    "main": [*_PLAIN, *_SLOW_DISK],
    "failover": [
        Test("freeze", "Pause, freeze", "freeze", systems=_REPLICATED),
        Test("kill", "Pause, kill -9", "kill", systems=_REPLICATED),
        Test("stop", "Pause, SIGTERM", "stop", systems=_OURS),
    ],
    "wide": [
        *_PLAIN,
        *_beside_plain("query", "query protocol", protocol="query"),
        *_beside_plain("attributes", "3 attributes", attributes=3),
        *_beside_plain("fifo", "FIFO with 100 groups", groups=100),
        *_beside_plain("queues", "100 queues", queues=100),
        Test("100-kib", "Singles of 100 KiB", "single", {"size": 100 << 10, "conns": 16}, _RIVALS),
        Test("1-mib", "Singles of 1 MiB", "single", {"size": 1 << 20, "conns": 8}, _RIVALS),
        *_beside_plain("https", "HTTPS as boto3", Setup(https=True)),
        *_beside_plain("apart", "nodes 1 ms apart", Setup(link_delay_ms=1), paced=True),
    ],
    "fanout": [*_FANOUT, *_beside_plain("envelope", "envelope", plains=_FANOUT, fanout="envelope")],
}
TESTS = {test.name: test for tests in SETS.values() for test in tests}
