"""Fixtures for the tests of quorumq's users. Every pytest run loads this, so it imports little."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from quorumq.chaos.harness.processes import Cluster


class QuorumqCluster:
    def __init__(self, cluster: "Cluster") -> None:
        self._cluster = cluster
        self.endpoints = [node.url for node in cluster.nodes]

    def leader(self) -> str:
        """The leader's endpoint, once there is one."""
        return self._cluster.leader().url

    def kill_leader(self) -> str:
        """Kill the leader as `kill -9` would, and return its endpoint."""
        leader = self._cluster.leader()
        leader.kill()
        return leader.url

    def restart(self) -> None:
        """Start the killed nodes again, and wait until all are ready."""
        self._cluster.start()


@pytest.fixture(scope="session")
def _quorumq_node(tmp_path_factory: pytest.TempPathFactory) -> Iterator["Cluster"]:
    from quorumq.chaos.harness.processes import Cluster

    with Cluster(tmp_path_factory.mktemp("quorumq"), size=1) as cluster:
        yield cluster


@pytest.fixture
def quorumq_endpoint(_quorumq_node: "Cluster") -> str:
    """The URL of a real quorumq node that has no queues and takes any credentials."""
    [node] = _quorumq_node.start().nodes
    while urls := _call(node.url, "ListQueues").get("QueueUrls"):
        for url in urls:
            _call(node.url, "DeleteQueue", QueueUrl=url)
    return node.url


@pytest.fixture
def quorumq_cluster(tmp_path_factory: pytest.TempPathFactory) -> Iterator[QuorumqCluster]:
    """Three new quorumq nodes, with `endpoints`, `leader()`, `kill_leader()` and `restart()`."""
    from quorumq.chaos.harness.processes import Cluster

    with Cluster(tmp_path_factory.mktemp("quorumq"), size=3) as cluster:
        yield QuorumqCluster(cluster.start())


def _call(endpoint: str, action: str, **parameters: str) -> Any:
    """This avoids our client, because importing aiohttp takes longer than these calls do."""
    import json
    from urllib.request import ProxyHandler, Request, build_opener

    headers = {"Content-Type": "application/x-amz-json-1.0", "X-Amz-Target": f"AmazonSQS.{action}"}
    request = Request(endpoint, json.dumps(parameters).encode(), headers)
    with build_opener(ProxyHandler({})).open(request, timeout=60) as response:
        return json.loads(response.read() or "{}")
