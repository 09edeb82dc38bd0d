"""Real node processes on loopback, to start, kill and question."""

import base64
import http.client
import json
import os
import random
import secrets
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any, Self

from quorumq.chaos.harness.waiting import wait_for

HOST = "127.0.0.1"
PORT_BLOCK = 102
# Nodes that share one machine have no cores to spare, and no older cluster to wait for.
DEFAULT_ENVIRONMENT = {"QUORUMQ_FRONTS": "0", "QUORUMQ_FOUNDING_WAIT": "0"}


@contextmanager
def reserved_ports() -> Iterator[int]:
    """Yield the first of 101 free ports. They are too low for outgoing connections to take."""
    blocks = range(10_000, 19_000, PORT_BLOCK)
    for first in random.SystemRandom().sample(blocks, len(blocks)):
        with ExitStack() as held:
            try:  # the first port stays taken, which keeps other runs out of this block
                held.enter_context(socket.create_server((HOST, first)))
                for port in range(first + 1, first + PORT_BLOCK):
                    socket.create_server((HOST, port)).close()
            except OSError:
                continue
            yield first + 1
            return
    raise OSError("No block of free ports was found.")


def as_headers(basic: str) -> dict[str, str]:
    return {"Authorization": f"Basic {base64.b64encode(basic.encode()).decode()}"} if basic else {}


def get(port: int, path: str, basic: str = "") -> tuple[int, bytes]:
    """The status is 0 if nothing answers. `basic` is KEY:SECRET."""
    try:
        with closing(http.client.HTTPConnection(HOST, port, timeout=2)) as connection:
            connection.request("GET", path, headers=as_headers(basic))
            response = connection.getresponse()
            return response.status, response.read()
    except (OSError, http.client.HTTPException):
        return 0, b""


def clean_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not name.startswith("QUORUMQ_")}


class NodeProcess:
    def __init__(self, name: str, port: int, folder: Path, environment: Mapping[str, str]) -> None:
        self.name, self.port, self.peer_port = name, port, port + 50
        self.url = f"http://{HOST}:{port}"
        self.data, self.log_path = folder / name, folder / f"{name}.log"
        self.environment = dict(environment)
        self.module = "quorumq.node"
        self.flags: list[str] = []
        self.process: subprocess.Popen[bytes] | None = None

    @property
    def running(self) -> bool:
        return self.process is not None and self.process.poll() is None

    def start(self) -> None:
        self.kill()
        command = [sys.executable, "-P", "-m", self.module, "serve", "--name", self.name]
        command += ["--data", str(self.data), "--listen", f"{HOST}:{self.port}"]
        command += ["--peer-listen", f"{HOST}:{self.peer_port}", *self.flags]
        with self.log_path.open("ab") as log:
            self.process = subprocess.Popen(
                command,
                env=clean_environment() | self.environment,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                process_group=0,
            )

    def signal(self, number: int) -> None:
        if self.process:
            self.process.send_signal(number)

    def signal_all(self, number: int) -> None:
        """To the core and its fronts, as if to the whole machine."""
        if self.process and self.running:
            os.killpg(self.process.pid, number)

    def front_pids(self) -> list[int]:
        return [front["pid"] for front in self.status().get("fronts", ())]

    def kill(self) -> None:
        if self.process:
            self.signal(signal.SIGKILL)
            self.process.communicate()
            self.process = None

    def is_ready(self) -> bool:
        return get(self.port, "/readyz")[0] == 200

    @property
    def basic(self) -> str:
        """The administrator's KEY:SECRET, or nothing."""
        key = [self.environment.get(f"QUORUMQ_{n}") for n in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY")]
        return ":".join(filter(None, key))

    def status(self) -> dict[str, Any]:
        """The node's /status page, which is empty if the node does not answer."""
        code, body = get(self.port, "/status", self.basic)
        return json.loads(body) if code == 200 else {}


class Cluster:
    """Nodes that list each other as members. Leaving its `with` block kills them all."""

    def __init__(
        self,
        folder: Path,
        size: int = 3,
        flags: Sequence[str] = (),
        environment: Mapping[str, str] | None = None,
    ) -> None:
        self._cleanup = ExitStack()
        self.first_port = self._cleanup.enter_context(reserved_ports())
        defaults = DEFAULT_ENVIRONMENT | {"QUORUMQ_CLUSTER_SECRET": secrets.token_hex(32)}
        environment = {**defaults, **(environment or {})}
        if "QUORUMQ_ACCESS_KEY_ID" not in environment:
            flags = [*flags, "--no-auth"]
        folder.mkdir(parents=True, exist_ok=True)
        self.nodes = [
            NodeProcess(f"n{number}", self.first_port + number, folder, environment)
            for number in range(1, size + 1)
        ]
        listed = ",".join(f"{node.name}={HOST}:{node.peer_port}" for node in self.nodes)
        for node in self.nodes:
            node.flags = [*flags, "--cluster", listed]
            self._cleanup.callback(node.kill)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def start(self) -> Self:
        """Start the nodes that are not running, and wait until all are ready."""
        for node in self.nodes:
            if not node.running:
                node.start()

        def all_ready() -> bool:
            for node in self.nodes:
                if not node.running:
                    raise RuntimeError(f"Node {node.name} ended:\n{node.log_path.read_text()}")
            return all(node.is_ready() for node in self.nodes)

        wait_for(all_ready, "every node to be ready")
        return self

    def leader(self) -> NodeProcess:
        def find() -> NodeProcess | None:
            for node in self.nodes:
                status = node.status() if node.running else {}
                if status.get("role") == "leader" and status["ready"]:
                    return node
            return None

        return wait_for(find, "a leader")

    def followers(self) -> list[NodeProcess]:
        leader = self.leader()
        return [node for node in self.nodes if node.running and node is not leader]
