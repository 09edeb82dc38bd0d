"""A node that must not start says why, in one message, and touches no data."""

import json
import shutil
import socket
import sqlite3
from contextlib import closing

import pytest

from quorumq.chaos.harness.processes import Cluster, wait_for
from support import sdk

pytestmark = pytest.mark.nodes


def contents(folder):
    """SQLite keeps a cache in -shm, and may leave an empty -wal, even when it only reads."""
    return {
        path.relative_to(folder): content
        for path in folder.rglob("*")
        if path.is_file() and not path.name.endswith("-shm") and (content := path.read_bytes())
    }


def refusal(node):
    before = contents(node.data)
    node.log_path.unlink(missing_ok=True)
    node.start()
    assert node.process.wait(60) != 0
    assert contents(node.data) == before
    [message] = [line for line in node.log_path.read_text().splitlines() if "Error" in line]
    assert "Traceback" not in node.log_path.read_text()
    return message


@pytest.fixture(scope="module")
def used(tmp_path_factory):
    """A stopped single node with messages in its log and in its checkpoint."""
    flags = ["--checkpoint-bytes", "65536"]
    with Cluster(tmp_path_factory.mktemp("used"), 1, flags) as cluster:
        [node] = cluster.start().nodes
        sqs = sdk.client(node.url)
        sdk.send_all(sqs, sdk.new_queue(sqs), ["x" * 1000] * 400)
        wait_for(lambda: node.status()["log"]["first"] > 1, "the log to be trimmed")
    return node


@pytest.fixture
def node(used, tmp_path):
    with Cluster(tmp_path, 1, environment=used.environment) as cluster:
        shutil.copytree(used.data, cluster.nodes[0].data)
        yield cluster.nodes[0]


def edit_checkpoint(node, statement):
    with closing(sqlite3.connect(node.data / "group-0/checkpoint.db")) as database, database:
        database.execute(statement)


def test_a_locked_directory(node, tmp_path):
    node.start()
    wait_for(node.is_ready, "the first node")
    with Cluster(tmp_path / "second", 1, environment=node.environment) as second:
        [intruder] = second.nodes
        intruder.data = node.data
        intruder.start()
        assert intruder.process.wait(60) == 1
        assert "is in use by another quorumq process" in intruder.log_path.read_text()
    assert node.is_ready()


def test_a_directory_of_other_files(node):
    shutil.rmtree(node.data)
    node.data.mkdir()
    (node.data / "thesis.tex").write_text("mine")
    assert "is not empty (it holds 'thesis.tex')" in refusal(node)


def test_a_file_instead_of_a_directory(node):
    node.data = node.data / "identity.json"
    assert "as a data directory" in refusal(node)


def test_the_directory_of_another_node(node):
    node.name, node.flags = "n7", ["--no-auth", "--cluster", "n7=127.0.0.1:1"]
    assert "belongs to node 'n1', but this node is 'n7'" in refusal(node)


def test_the_directory_of_another_cluster_with_the_same_names_and_secret(cluster, tmp_path):
    node = cluster.nodes[0]
    with Cluster(tmp_path / "other", environment=node.environment) as other:
        other.start()
    node.kill()
    node.data = other.nodes[0].data
    node.start()
    assert node.process.wait(60) == 1
    assert "Error: This node's data belongs to cluster" in node.log_path.read_text()
    assert cluster.leader()


def test_a_directory_from_a_later_release(node):
    (node.data / "identity.json").write_text(json.dumps({"format": 99, "shape": "unknown"}))
    assert "has data format 99" in refusal(node)


def test_a_wrong_secret(node):
    node.environment["QUORUMQ_CLUSTER_SECRET"] = "another secret, and long enough too"
    assert "was written under another cluster secret" in refusal(node)


def test_a_short_secret(node):
    node.environment["QUORUMQ_CLUSTER_SECRET"] = "hunter2"
    message = refusal(node)
    assert "has 7 characters, and needs 32" in message
    assert "hunter2" not in message


def test_a_new_node_with_a_wrong_secret_is_kept_out_until_it_has_the_right_one(tmp_path):
    with Cluster(tmp_path) as cluster:
        stranger = cluster.nodes[2]
        right = dict(stranger.environment)
        stranger.environment["QUORUMQ_CLUSTER_SECRET"] = "another secret, and long enough too"
        for node in cluster.nodes:
            node.start()
        for node in cluster.nodes:
            complaint = "does not have this node's cluster secret"
            wait_for(lambda: complaint in node.log_path.read_text(), "a complaint")  # noqa: B023
            assert not node.is_ready()

        stranger.kill()
        stranger.environment = right
        cluster.start()


@pytest.mark.parametrize(("port", "flag"), [("port", "--listen"), ("peer_port", "--peer-listen")])
def test_a_taken_port(node, port, flag):
    with socket.create_server(("127.0.0.1", getattr(node, port))):
        assert f"Address already in use. Free that address, or change {flag}" in refusal(node)


@pytest.mark.parametrize("pattern", ["identity.json", "*/*.log", "*/synced", "*/checkpoint.db"])
@pytest.mark.parametrize("fault", ["overwritten", "truncated", "missing"])
def test_a_damaged_file(node, pattern, fault):
    edit_checkpoint(node, "SELECT count(*) FROM state")  # closing folds its write-ahead log in
    path = sorted(node.data.glob(pattern))[-2 if "log" in pattern else 0]
    content = path.read_bytes()
    if fault == "missing":
        path.unlink()
    elif fault == "truncated":
        path.write_bytes(content[: len(content) // 2])
    else:
        path.write_bytes(content[:10] + b"rot" + content[13:])
    assert "damaged" in refusal(node)


@pytest.mark.parametrize(
    "statement",
    [
        "DELETE FROM state WHERE key = (SELECT max(key) FROM state)",
        "UPDATE state SET value = zeroblob(length(value)) WHERE key > 0",
        "UPDATE state SET key = key + 1000000 WHERE key > 0",
        "UPDATE checkpoint SET position = zeroblob(length(position))",
    ],
)
def test_a_checkpoint_that_sqlite_itself_finds_sound(node, statement):
    edit_checkpoint(node, statement)
    assert "checkpoint.db is damaged" in refusal(node)


def test_a_checkpoint_that_does_not_reach_the_log(node):
    (node.data / "group-0/checkpoint.db-wal").unlink()
    assert "but the log starts at entry" in refusal(node)
