import subprocess
import sys
import uuid
from pathlib import Path

import pytest

from quorumq.chaos.harness.processes import HOST, Cluster, get, reserved_ports, wait_for
from quorumq.client import BlockingClient, Client
from support.up import QUORUMQ


@pytest.fixture(autouse=True)
def _cached_bytecode(tmp_path_factory, monkeypatch):
    """Most of these tests start Pythons, which take twice as long if they compile each time."""
    if sys.dont_write_bytecode:
        monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
        monkeypatch.setenv("PYTHONPYCACHEPREFIX", str(tmp_path_factory.getbasetemp() / "bytecode"))


@pytest.fixture(scope="session")
def moto_endpoint():
    with reserved_ports() as port:
        command = [sys.executable, "-m", "moto.server", "-H", HOST, "-p", str(port)]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as server:
            try:
                wait_for(lambda: get(port, "/moto-api/")[0], "moto")
                yield f"http://{HOST}:{port}"
            finally:
                server.kill()


@pytest.fixture(scope="session")
def _three_nodes(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("three")) as cluster:
        yield cluster


@pytest.fixture
def healed_cluster(_three_nodes):
    """Three nodes to kill. Bringing one back is quicker than founding a cluster for each test."""
    return _three_nodes.start()


@pytest.fixture(params=["quorumq", pytest.param("moto", marks=pytest.mark.third_party)])
def endpoint(request):
    return request.getfixturevalue(f"{request.param}_endpoint")


@pytest.fixture
async def client(endpoint):
    # moto applies a retry a second time, so a slow answer must not lead to one.
    async with Client(endpoint, attempt_s=60) as client:
        yield client


@pytest.fixture
def name():
    return f"q-{uuid.uuid4().hex[:12]}"


@pytest.fixture
def blocking(quorumq_endpoint):
    """A client of the node that the commands will use too."""
    with BlockingClient() as client:
        yield client


@pytest.fixture
def start(tmp_path):
    """Starts a quorumq command in the test's folder, as a shell would start a foreground job."""
    started = []

    def start(*arguments, **options):
        log = Path(tmp_path, f"stderr-{len(started)}")
        with log.open("wb") as stderr:
            process = subprocess.Popen(
                [QUORUMQ, *map(str, arguments)],
                cwd=tmp_path,
                stderr=stderr,
                process_group=0,
                **options,
            )
        process.log = log.read_text
        started.append(process)
        return process

    yield start
    for process in started:
        with process:
            process.kill()
        print(process.log())
