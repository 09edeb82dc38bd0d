"""The pytest fixtures, in a project whose environment points every client elsewhere."""

import os
import subprocess
import sys

from quorumq.chaos.harness.processes import HOST, reserved_ports

TESTS = """
import os
import boto3
from quorumq.client import BlockingClient

def environment():
    return {name: value for name, value in os.environ.items() if "PYTEST" not in name}

boto3.client("sqs", endpoint_url=os.environ["AWS_ENDPOINT_URL"])
BEFORE = environment(), boto3.DEFAULT_SESSION

def test_one_node(quorumq_endpoint):
    for service in "sqs", "sns", "sts":
        assert boto3.client(service).meta.endpoint_url == quorumq_endpoint
    credentials = boto3.DEFAULT_SESSION.get_credentials()
    assert (credentials.access_key, credentials.token) == ("test", None)
    boto3.client("sqs").create_queue(QueueName="jobs")
    with BlockingClient() as client:
        assert client.list_queues() == ["jobs"]

def test_a_cluster(quorumq_cluster):
    sqs = boto3.client("sqs")
    assert sqs.meta.endpoint_url in quorumq_cluster.endpoints
    quorumq_cluster.kill_leader()
    sqs.create_queue(QueueName="orders")
    with BlockingClient() as client:
        assert sorted(client.endpoints) == quorumq_cluster.endpoints
        assert client.list_queues() == ["orders"]

def test_all_is_put_back():
    assert (environment(), boto3.DEFAULT_SESSION) == BEFORE
"""


def test_plain_clients_reach_the_fixture_and_nothing_else(tmp_path):
    (tmp_path / "test_project.py").write_text(TESTS)
    with reserved_ports() as dead:
        elsewhere = f"http://{HOST}:{dead}"
        (tmp_path / "config").write_text(
            f"[profile work]\nregion=eu-west-1\nendpoint_url={elsewhere}\n"
            "ignore_configured_endpoint_urls=true\n"
        )
        urls = "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_SQS", "QUORUMQ_ENDPOINT", "http_proxy"
        secrets = "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"
        environment = os.environ | dict.fromkeys(urls, elsewhere) | dict.fromkeys(secrets, "fake")
        environment |= {
            "AWS_CONFIG_FILE": str(tmp_path / "config"),
            "AWS_PROFILE": "work",
            "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS": "true",
            "no_proxy": "",
        }
        command = [sys.executable, "-m", "pytest", "-q"]
        result = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=120
        )
    assert "3 passed" in result.stdout, result.stdout + result.stderr
