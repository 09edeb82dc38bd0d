import subprocess
import sys

import pytest

from quorumq.chaos.harness.processes import HOST, get, reserved_ports, wait_for
from support import sdk
from support.keys import ADMIN, ADMIN_ENVIRONMENT, keyed_cluster
from support.unsteady_aws import unsteady_aws


@pytest.fixture
def moto():
    """Its account is 123456789012."""
    with reserved_ports() as port:
        command = [sys.executable, "-m", "moto.server", "-H", HOST, "-p", str(port)]
        with subprocess.Popen(
            command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        ) as server:
            try:
                wait_for(lambda: get(port, "/moto-api/")[0], "moto")
                yield f"http://{HOST}:{port}"
            finally:
                server.kill()


@pytest.fixture
def aws(tmp_path):
    with unsteady_aws(tmp_path / "aws") as stand_in:
        yield stand_in


@pytest.fixture
def node(tmp_path):
    with keyed_cluster(tmp_path, {}, size=1) as cluster:
        yield cluster.start().nodes[0]


@pytest.fixture
def ours(node):
    return sdk.client(node.url, ADMIN)


@pytest.fixture
def shell(node, tmp_path):
    """As after `. client.env`, with a profile for the source that has a session token."""
    (tmp_path / "aws-config").write_text(
        "[profile old]\nregion = us-east-1\naws_access_key_id = old\n"
        "aws_secret_access_key = old\naws_session_token = old\n"
    )
    return {
        "QUORUMQ_ENDPOINT": node.url,
        "AWS_CONFIG_FILE": str(tmp_path / "aws-config"),
        "AWS_DEFAULT_REGION": "eu-north-1",
        **{name.replace("QUORUMQ", "AWS"): value for name, value in ADMIN_ENVIRONMENT.items()},
    }
