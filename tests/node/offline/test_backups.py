"""Backup, restore, and recovery from one survivor."""

import os
import shutil
import subprocess
import sys

import pytest
from botocore.exceptions import ClientError

from quorumq.chaos.harness.processes import Cluster, wait_for
from support import sdk
from support.load import Load
from support.operator import listed_as, quorumq, refusal, voters, wait_for_log

pytestmark = pytest.mark.nodes


def assert_void(sqs, url, message):
    with pytest.raises(ClientError, match="ReceiptHandleIsInvalid"):
        sqs.delete_message(QueueUrl=url, ReceiptHandle=message["ReceiptHandle"])


def test_a_backup_of_a_busy_cluster_restores_to_other_nodes(cluster, tmp_path):
    source, file = cluster.followers()[0], tmp_path / "backup"
    secret = source.environment
    sqs = sdk.client(source.url)
    url = sdk.new_queue(sqs, MaximumMessageSize=2048)
    sqs.tag_queue(QueueUrl=url, Tags={"team": "billing"})
    sdk.send_all(sqs, url, ["one", "two"])
    [held] = sdk.receive(sqs, url, 1, VisibilityTimeout=1)
    with Load(sqs):
        quorumq("backup", "--endpoint", source.url, file)
    assert file.stat().st_mode & 0o077 == 0

    assert "in use" in refusal("restore", "--data", source.data, file, **secret)
    for node in cluster.nodes:
        node.kill()
    assert "not empty" in refusal("restore", "--data", source.data, file, **secret)

    with Cluster(tmp_path / "new", environment=secret) as new:
        for node in new.nodes:
            node.name = f"other-{node.name}"
            node.flags[-1] = ",".join(f"other-{item}" for item in node.flags[-1].split(","))
            quorumq("restore", "--data", node.data, file, **secret)
        sqs = sdk.client(new.start().nodes[2].url)
        assert_void(sqs, url, held)
        assert sqs.list_queue_tags(QueueUrl=url)["Tags"] == {"team": "billing"}
        attributes = sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["All"])["Attributes"]
        assert attributes["MaximumMessageSize"] == "2048"
        assert sorted(sdk.drain(sqs, url)) == ["one", "two"]


def test_a_damaged_backup_or_a_wrong_secret_restores_nothing(tmp_path):
    file, data = tmp_path / "backup", tmp_path / "data"
    with Cluster(tmp_path, 1) as cluster:
        [node] = cluster.start().nodes
        quorumq("backup", "--endpoint", node.url, file)
    whole = file.read_bytes()
    assert "No backup" in refusal("backup", "--endpoint", node.url, file)
    assert file.read_bytes() == whole

    wrong = {"QUORUMQ_CLUSTER_SECRET": "w" * 32}
    assert "another cluster secret" in refusal("restore", "--data", data, file, **wrong)
    for content, message in [
        (whole[:-1], "damaged or incomplete"),
        (whole[:100] + bytes([whole[100] ^ 1]) + whole[101:], "damaged or incomplete"),
        (b"", "not a quorumq backup"),
        (whole.replace(b"backup 2", b"backup 9", 1), "Upgrade quorumq"),
    ]:
        file.write_bytes(content)
        assert message in refusal("restore", "--data", data, file, **node.environment)
    assert list(data.glob("*")) == []


def test_one_survivor_becomes_a_cluster_that_the_old_members_cannot_rejoin(cluster):
    survivor = cluster.leader()
    others = [node for node in cluster.nodes if node is not survivor]
    sqs = sdk.client(survivor.url)
    url = sdk.new_queue(sqs)
    sdk.send_all(sqs, url, ["one", "two"])
    [held] = sdk.receive(sqs, url, 1, VisibilityTimeout=1)
    for node in cluster.nodes:
        node.kill()

    recover = ["recover", "--data", survivor.data]
    identity = (survivor.data / "identity.json").read_bytes()
    assert "is lost" in refusal(*recover, typed="n\n", **survivor.environment)
    assert (survivor.data / "identity.json").read_bytes() == identity
    assert "2 messages" in quorumq(*recover, typed="y\n", **survivor.environment)
    survivor.start()
    wait_for(survivor.is_ready, "the survivor")
    assert_void(sqs, url, held)

    for node in others:
        node.start()
        assert node.process.wait(60) != 0
        wait_for_log(node, "was given up")
    for node in others:
        shutil.rmtree(node.data)
        node.start()
        quorumq("member", "add", listed_as(node), "--endpoint", survivor.url)
    assert len(voters(survivor.status())) == 3
    survivor.kill()
    assert sorted(sdk.drain(sdk.client(others[0].url), url)) == ["one", "two"]


@pytest.mark.parametrize(
    "step", ["ReplicatedQueues.save_as_restored", "Log.create", "DataDirectory.write_identity"]
)
def test_a_recovery_that_was_cut_short_starts_no_node_and_can_be_run_again(tmp_path, step):
    with Cluster(tmp_path, 1) as cluster:
        [node] = cluster.start().nodes
        url = sdk.new_queue(sqs := sdk.client(node.url))
        sdk.send_all(sqs, url, ["one", "two"])
        node.kill()

        recover = ["recover", "--yes", "--data", str(node.data)]
        dying = (
            "import os; from quorumq.node import cli; from quorumq.node.offline import rescue;"
            f"rescue.{step} = lambda *_, **__: os._exit(9); cli.main()"
        )
        command = [sys.executable, "-P", "-c", dying, *recover]
        assert subprocess.run(command, env=os.environ | node.environment).returncode == 9
        node.start()
        wait_for_log(node, "`quorumq recover` was interrupted")
        node.kill()

        assert "2 messages" in quorumq(*recover, **node.environment)
        assert sorted(sdk.drain(sdk.client(cluster.start().nodes[0].url), url)) == ["one", "two"]
