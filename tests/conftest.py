import os
import signal

import pytest
from hypothesis import settings

from quorumq.chaos.harness.processes import DEFAULT_ENVIRONMENT, Cluster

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
    parser.addoption("--fronts", default="0", help="Give the nodes of clusters this many fronts.")


def pytest_configure(config):
    DEFAULT_ENVIRONMENT["QUORUMQ_FRONTS"] = config.getoption("--fronts")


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
