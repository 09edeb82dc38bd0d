"""The systems that the benchmark can start for itself: quorumq, and those it is compared with."""

import asyncio
import contextlib
import os
import secrets
import signal
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import uvloop

from quorumq.chaos.bench.driver import Load
from quorumq.chaos.bench.run import Figures, Run
from quorumq.chaos.harness.processes import Cluster
from quorumq.client.transport import Credentials

PEERS = ("rabbitmq", "nats-sync", "nats", "fauxqs", "ceiling")
SIGNALS = {"kill": signal.SIGKILL, "freeze": signal.SIGSTOP, "stop": signal.SIGTERM}


@dataclass
class System:
    urls: list[str]
    pids: list[int]
    find_leader: Callable[[], int]
    credentials: Credentials | None = None

    def load(self, workload: str, **options: Any) -> Load:
        urls = list(map(urlsplit, self.urls))
        return Load(urls, workload, credentials=self.credentials, pids=self.pids, **options)

    def measure(self, workload: str, **options: Any) -> Figures:
        """A workload that is one of `SIGNALS` is paced, and sends that signal to the leader."""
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
def own_cluster(credentials: Credentials | None = None) -> Iterator[Cluster]:
    """The nodes are not yet started. They use the current directory, so its disk is measured."""
    environment = {}
    if credentials:
        environment["QUORUMQ_ACCESS_KEY_ID"] = credentials.key_id
        environment["QUORUMQ_SECRET_ACCESS_KEY"] = credentials.secret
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
def started(name: str, signed: bool = False) -> Iterator[System]:
    if name == "quorumq":
        credentials = Credentials("bench", secrets.token_hex(20)) if signed else None
        with own_cluster(credentials) as cluster:
            yield as_system(cluster.start(), credentials)
        return
    peers("up", name)
    try:
        pids = list(map(int, peers("pids", name).split(",")))
        yield System(peers("urls", name).split(","), pids, lambda: int(peers("leader", name)))
    finally:
        peers("down", name)


def peers(*arguments: str) -> str:
    command = ["bash", str(Path(__file__).with_name("peers.sh")), *arguments]
    environment = os.environ | {"PYTHON": sys.executable}
    return subprocess.check_output(command, env=environment, text=True).strip()
