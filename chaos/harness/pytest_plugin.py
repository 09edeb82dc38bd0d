"""Fixtures for the tests of quorumq's users. Every pytest run loads this, so it imports little."""

import os
import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from quorumq.chaos.harness.processes import Cluster


_Aim = Callable[[list[str]], None]

# Not all of AWS_* is cleared, as an application's own settings often begin so too.
_CLEARED = (
    "AWS_PROFILE",
    "AWS_DEFAULT_PROFILE",
    "AWS_SESSION_TOKEN",
    "AWS_SECURITY_TOKEN",
    "AWS_CREDENTIAL_EXPIRATION",
    "AWS_ACCOUNT_ID",
    "AWS_CA_BUNDLE",
    "AWS_DEFAULTS_MODE",
    "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS",
    "AWS_USE_FIPS_ENDPOINT",
    "AWS_USE_DUALSTACK_ENDPOINT",
    "AWS_CSM_ENABLED",
    "QUORUMQ_ACCESS_KEY_ID",
    "QUORUMQ_SECRET_ACCESS_KEY",
)
_SET = {
    "AWS_ACCESS_KEY_ID": "test",
    "AWS_SECRET_ACCESS_KEY": "test",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_REGION": "us-east-1",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "AWS_EC2_METADATA_DISABLED": "true",
}


class QuorumqCluster:
    def __init__(self, cluster: "Cluster", aim_clients: _Aim) -> None:
        self._cluster, self._aim_clients = cluster, aim_clients
        self.endpoints = [node.url for node in cluster.nodes]
        self._aim_at_a_follower()

    def leader(self) -> str:
        """The leader's endpoint, once there is one."""
        return self._cluster.leader().url

    def kill_leader(self) -> str:
        """Kill the leader as `kill -9` would, and return its endpoint."""
        leader = self._cluster.leader()
        self._aim_at_a_follower()
        leader.kill()
        return leader.url

    def restart(self) -> None:
        """Start the killed nodes again, and wait until all are ready."""
        self._cluster.start()

    def _aim_at_a_follower(self) -> None:
        """An AWS SDK takes only one endpoint, which should outlive `kill_leader`."""
        followers = [node.url for node in self._cluster.followers()]
        self._aim_clients(sorted(self.endpoints, key=lambda url: url not in followers))


@pytest.fixture
def _quorumq_aim(monkeypatch: pytest.MonkeyPatch) -> Iterator[_Aim]:
    """Makes a client that is given no arguments reach these endpoints, until the test ends."""
    # boto3's default session remembers the credentials and files that it first saw.
    earlier_session = _swap_boto3_session(None)
    for name in _CLEARED:
        monkeypatch.delenv(name, raising=False)
    for name, value in _SET.items():
        monkeypatch.setenv(name, value)
    direct = os.environ.get("no_proxy", os.environ.get("NO_PROXY", ""))
    if direct != "*":
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.setenv(name, f"{direct},127.0.0.1".lstrip(","))

    def aim(endpoints: list[str]) -> None:
        monkeypatch.setenv("QUORUMQ_ENDPOINT", ",".join(endpoints))
        for service in "SQS", "SNS", "STS":
            monkeypatch.setenv(f"AWS_ENDPOINT_URL_{service}", endpoints[0])
        # Kept, this would contradict QUORUMQ_ENDPOINT. Cleared, it would send the rest to AWS.
        if os.environ.get("AWS_ENDPOINT_URL"):
            monkeypatch.setenv("AWS_ENDPOINT_URL", endpoints[0])

    yield aim
    _swap_boto3_session(earlier_session)


def _swap_boto3_session(session: object) -> object:
    boto3: Any = sys.modules.get("boto3")
    if boto3:
        session, boto3.DEFAULT_SESSION = boto3.DEFAULT_SESSION, session
        return session
    return None


@pytest.fixture(scope="session")
def _quorumq_node(tmp_path_factory: pytest.TempPathFactory) -> Iterator["Cluster"]:
    from quorumq.chaos.harness.processes import Cluster

    with Cluster(tmp_path_factory.mktemp("quorumq"), size=1) as cluster:
        yield cluster


@pytest.fixture
def quorumq_endpoint(_quorumq_node: "Cluster", _quorumq_aim: _Aim) -> str:
    """The URL of a real quorumq node that has no queues or topics, and takes any credentials."""
    [node] = _quorumq_node.start().nodes
    while urls := _call(node.url, "AmazonSQS.ListQueues").get("QueueUrls"):
        for url in urls:
            _call(node.url, "AmazonSQS.DeleteQueue", QueueUrl=url)
    while topics := _call(node.url, "QuorumQTopics.ListTopics")["Topics"]:
        for topic in topics:
            _call(node.url, "QuorumQTopics.DeleteTopic", **topic)
    _quorumq_aim([node.url])
    return node.url


@pytest.fixture
def quorumq_cluster(
    tmp_path_factory: pytest.TempPathFactory, _quorumq_aim: _Aim
) -> Iterator[QuorumqCluster]:
    """Three new quorumq nodes, with `endpoints`, `leader()`, `kill_leader()` and `restart()`."""
    from quorumq.chaos.harness.processes import Cluster

    with Cluster(tmp_path_factory.mktemp("quorumq"), size=3) as cluster:
        yield QuorumqCluster(cluster.start(), _quorumq_aim)


def _call(endpoint: str, action: str, **parameters: str) -> Any:
    """This avoids our client, because importing aiohttp takes longer than these calls do."""
    import json
    from urllib.request import ProxyHandler, Request, build_opener

    headers = {"Content-Type": "application/x-amz-json-1.0", "X-Amz-Target": action}
    request = Request(endpoint, json.dumps(parameters).encode(), headers)
    with build_opener(ProxyHandler({})).open(request, timeout=60) as response:
        return json.loads(response.read() or "{}")
