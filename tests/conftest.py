import os
import signal

import pytest
from hypothesis import settings

from quorumq.chaos.harness.processes import DEFAULT_ENVIRONMENT, Cluster, NodeProcess

# Plain `pytest` leaves these out. It runs what needs no node, or only one that many tests share.
KINDS = {
    "nodes": "starts, stops or breaks nodes of its own",
    "browser": "drives the console in Chromium",
    "third_party": "runs other people's programs: SDKs, a balancer, a stand-in for AWS",
    "campaign": "runs the chaos tool, the simulator or the benchmark",
}

# No client may reach for real credentials, a metadata service or a proxy.
for name in list(os.environ):
    if name.startswith(("AWS_", "QUORUMQ_")):
        del os.environ[name]
os.environ |= {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "no_proxy": "127.0.0.1,localhost",
}

# A shell's background job ignores Ctrl-C, and so would the commands that tests send it to.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    text = "Give every node this many fronts, and run the tests of actions on a cluster."
    parser.addoption("--fronts", help=text)


def pytest_configure(config):
    DEFAULT_ENVIRONMENT["QUORUMQ_FRONTS"] = config.getoption("--fronts") or "0"
    for kind, meaning in KINDS.items():
        config.addinivalue_line("markers", f"{kind}: {meaning}")
    if config.args_source is config.ArgsSource.TESTPATHS and not config.option.markexpr:
        config.option.markexpr = f"not ({' or '.join(KINDS)})"


@pytest.fixture(autouse=True)
def _own_nodes_need_a_kind(request, monkeypatch):
    """A node is the test's own if its data is in the test's folder."""

    def start_if_shared(node, start=NodeProcess.start):
        if node.data.is_relative_to(request.getfixturevalue("tmp_path")):
            pytest.fail("This test starts a node of its own. Give it a kind, such as `nodes`.")
        start(node)

    if "tmp_path" in request.fixturenames and not any(map(request.node.get_closest_marker, KINDS)):
        monkeypatch.setattr(NodeProcess, "start", start_if_shared)


@pytest.fixture(scope="session")
def shared_cluster(tmp_path_factory):
    """Three nodes without keys, for tests that use queues of their own and break nothing."""
    with Cluster(tmp_path_factory.mktemp("shared")) as cluster:
        yield cluster.start()


@pytest.fixture
def cluster(tmp_path):
    """Three nodes to break. They checkpoint and trim their logs early."""
    with Cluster(tmp_path, flags=["--checkpoint-bytes", "65536"]) as cluster:
        yield cluster.start()
