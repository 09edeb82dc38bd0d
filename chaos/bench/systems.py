"""The systems that the benchmark can start for itself: quorumq, and those it is compared with."""

import asyncio
import contextlib
import os
import secrets
import signal
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from quorumq.chaos.bench.driver import Load
from quorumq.chaos.bench.run import Fault
from quorumq.chaos.harness.processes import Cluster
from quorumq.client.transport import Credentials

PEERS = ("rabbitmq", "nats-sync", "nats", "fauxqs", "ceiling")


@dataclass
class System:
    urls: list[str]
    pids: list[int]
    find_leader: Callable[[], int]
    credentials: Credentials | None = None

    def load(self, workload: str, **options: Any) -> Load:
        urls = list(map(urlsplit, self.urls))
        return Load(urls, workload, credentials=self.credentials, pids=self.pids, **options)

    def fault(self, number: signal.Signals) -> Fault:
        @contextlib.asynccontextmanager
        async def signal_the_leader() -> AsyncIterator[None]:
            os.kill(pid := await asyncio.to_thread(self.find_leader), number)
            try:
                yield
            finally:
                if number is signal.SIGSTOP:
                    os.kill(pid, signal.SIGCONT)

        return signal_the_leader


@contextlib.contextmanager
def own_cluster(
    credentials: Credentials | None = None, flags: Sequence[str] = ()
) -> Iterator[Cluster]:
    """Not yet started. Its data is under the current directory, so that is the disk measured."""
    environment = {}
    if credentials:
        environment["QUORUMQ_ACCESS_KEY_ID"] = credentials.key_id
        environment["QUORUMQ_SECRET_ACCESS_KEY"] = credentials.secret
    with (
        tempfile.TemporaryDirectory(prefix="quorumq-bench-", dir=Path.cwd()) as folder,
        Cluster(Path(folder), 3, flags, environment) as cluster,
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
