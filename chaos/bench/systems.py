"""The systems that the benchmark can start for itself: quorumq, and those it is compared with."""

import asyncio
import contextlib
import importlib
import os
import secrets
import signal
import ssl
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import uvloop

from quorumq.chaos.bench.drivers.driver import Load, Refused
from quorumq.chaos.bench.generators import measure_together
from quorumq.chaos.bench.https_nodes import serving_https
from quorumq.chaos.bench.link_delay import delayed_links
from quorumq.chaos.bench.run import Figures, Run
from quorumq.chaos.bench.slow_disk import SlowDisk, slow_disk
from quorumq.chaos.harness.processes import Cluster
from quorumq.chaos.harness.waiting import wait_for
from quorumq.client.transport import Credentials

PEERS = ("rabbitmq", "nats-sync", "nats", "fauxqs", "ceiling")
SLOWABLE = ("quorumq", "rabbitmq")  # NATS syncs without the C library, and the rest have no disk
SIGNALS = {"kill": signal.SIGKILL, "freeze": signal.SIGSTOP, "stop": signal.SIGTERM}


@dataclass(frozen=True)
class Setup:
    """What cannot be changed once quorumq has started."""

    signed: bool = False
    https: bool = False  # requests are then signed too, and have boto3's headers
    link_delay_ms: float = 0
    fronts: int = 0


@dataclass
class System:
    urls: list[str]
    pids: list[int]
    find_leader: Callable[[], int]
    credentials: Credentials | None = None
    disk: SlowDisk | None = None
    trust: ssl.SSLContext | None = None
    front_pids: list[int] = field(default_factory=list)

    def load(self, workload: str, **options: Any) -> Load:
        urls = list(map(urlsplit, self.urls))
        options |= {"trust": self.trust, "like_boto3": urls[0].scheme == "https"}
        pids = {"": self.pids + self.front_pids} if self.pids else {}
        if self.front_pids:
            pids |= {"leader_core_": [self.find_leader()], "fronts_": self.front_pids}
        return Load(urls, workload, credentials=self.credentials, pids=pids, **options)

    def measure(self, workload: str, slow_disk_ms: float = 0, **options: Any) -> Figures:
        if self.disk:
            self.disk.set_delay(slow_disk_ms)
        figures = self._run(workload, **options)
        if slow_disk_ms:
            figures["slowed_syncs"] = self.disk.slowed_syncs() if self.disk else 0
            if not figures["slowed_syncs"]:
                raise Refused("No sync was slowed, so these would not be a slow disk's figures.")
        return figures

    def _run(self, workload: str, generators: int = 1, **options: Any) -> Figures:
        """A workload that is one of `SIGNALS` is paced, and sends that signal to the leader."""
        if generators > 1:
            # The leader is found first, as a forked process takes its parent's nodes for dead.
            load = self.load(workload, **options)
            return measure_together(lambda: uvloop.run(Run(load).run()), generators)
        if workload not in SIGNALS:
            return uvloop.run(Run(self.load(workload, **options)).run())
        fault = partial(self._signal_leader, SIGNALS[workload])
        return uvloop.run(Run(self.load("latency", **options), fault).run())

    @contextlib.asynccontextmanager
    async def _signal_leader(self, number: signal.Signals) -> AsyncIterator[None]:
        os.kill(pid := await asyncio.to_thread(self.find_leader), number)
        try:
            yield
        finally:
            if number is signal.SIGSTOP:
                os.kill(pid, signal.SIGCONT)


@contextlib.contextmanager
def own_cluster(environment: Mapping[str, str] | None = None) -> Iterator[Cluster]:
    """The nodes are not yet started. They use the current directory, so its disk is measured."""
    with (
        tempfile.TemporaryDirectory(prefix="quorumq-bench-", dir=Path.cwd()) as folder,
        Cluster(Path(folder), environment=environment) as cluster,
    ):
        yield cluster


def as_system(cluster: Cluster, credentials: Credentials | None = None) -> System:
    pids = [node.process.pid for node in cluster.nodes if node.process]
    urls = [node.url for node in cluster.nodes]
    return System(urls, pids, lambda: int(cluster.leader().status()["pid"]), credentials)


@contextlib.contextmanager
def started(name: str, setup: Setup | None = None, slowable: bool = False) -> Iterator[System]:
    with slow_disk() if slowable else contextlib.nullcontext() as disk:
        extra = disk.environment if disk else {}
        with _ours(setup or Setup(), extra) if name == "quorumq" else _peer(name, extra) as system:
            system.disk = disk
            yield system


@contextlib.contextmanager
def _ours(setup: Setup, environment: dict[str, str]) -> Iterator[System]:
    credentials = (
        Credentials("bench", secrets.token_hex(20)) if setup.signed or setup.https else None
    )
    if credentials:
        environment = environment | {
            "QUORUMQ_ACCESS_KEY_ID": credentials.key_id,
            "QUORUMQ_SECRET_ACCESS_KEY": credentials.secret,
        }
    environment = environment | {"QUORUMQ_FRONTS": str(setup.fronts)}
    with own_cluster(environment) as cluster, contextlib.ExitStack() as stack:
        if setup.link_delay_ms:
            stack.enter_context(delayed_links(cluster, setup.link_delay_ms))
        trust = stack.enter_context(serving_https(cluster)) if setup.https else None
        nodes = cluster.start().nodes
        wait_for(lambda: all(len(n.front_pids()) == setup.fronts for n in nodes), "the fronts")
        front_pids = [pid for node in nodes for pid in node.front_pids()]
        yield replace(as_system(cluster, credentials), trust=trust, front_pids=front_pids)


@contextlib.contextmanager
def _peer(name: str, environment: dict[str, str]) -> Iterator[System]:
    if name.startswith("nats"):
        importlib.import_module("nats")  # so that its lack shows before any server starts
    peers("up", name, **environment)
    try:
        pids = list(map(int, peers("pids", name).split(",")))
        yield System(peers("urls", name).split(","), pids, lambda: int(peers("leader", name)))
    finally:
        peers("down", name)


def peers(*arguments: str, **variables: str) -> str:
    command = ["bash", str(Path(__file__).with_name("peers.sh")), *arguments]
    environment = os.environ | variables | {"PYTHON": sys.executable}
    return subprocess.check_output(command, env=environment, text=True).strip()
