"""Lost disks, damaged files and full disks."""

import os
import shutil
import sqlite3
import subprocess
from contextlib import closing, contextmanager

import pytest
from botocore.exceptions import ClientError
from operations.tools import fetch, quorumq, voters, wait_for_log

from quorumq.chaos.processes import Cluster, wait_for
from support import sdk

BODIES = [f"{number:03} " + "x" * 1000 for number in range(200)]


@pytest.fixture
def url(cluster):
    sqs = sdk.client(cluster.nodes[0].url)
    url = sdk.new_queue(sqs, VisibilityTimeout=1)
    sdk.send_all(sqs, url, BODIES)
    for node in cluster.nodes:
        wait_for(lambda node=node: node.status()["checkpoints"], "a checkpoint")
    return url


def flip_a_bit(path, at):
    content = bytearray(path.read_bytes())
    content[at] ^= 1
    path.write_bytes(content)


def damage_log(node):
    flip_a_bit(max(node.data.glob("group-0/*.log"), key=lambda path: path.stat().st_size), 200)


def truncate_checkpoint(node):
    for path in node.data.glob("group-0/checkpoint.db*"):
        os.truncate(path, 100)


def damage_identity(node):
    flip_a_bit(node.data / "identity.json", 40)


def damage_payloads(node):
    with closing(sqlite3.connect(node.data / "group-0/checkpoint.db")) as database, database:
        assert database.execute("UPDATE payloads SET value = zeroblob(length(value))").rowcount


def set_aside(node):
    return list(node.data.glob("set-aside-*"))


def test_a_node_rebuilds_under_a_new_id_whatever_it_has_lost(cluster, url):
    node, other, _ = cluster.nodes
    for count, damage in enumerate([damage_log, truncate_checkpoint, damage_identity], 1):
        old_id = voters(node.status())[node.name]
        node.kill()
        damage(node)
        cluster.start()
        assert voters(node.status())[node.name] != old_id
        assert len(set_aside(node)) == count
        assert node.log_path.read_text().count("Moved the damaged files") == count
        sdk.send_all(sdk.client(node.url), sdk.new_queue(sdk.client(node.url)), BODIES[:10])

    old_id = voters(other.status())[other.name]
    other.kill()
    shutil.rmtree(other.data)
    cluster.start()
    assert voters(other.status())[other.name] != old_id
    assert set(sdk.drain(sdk.client(other.url), url)) == set(BODIES)


def test_damaged_files_stay_in_place_until_the_others_are_healthy(cluster, url):
    damaged, sound, _ = cluster.nodes
    for node in cluster.nodes:
        node.kill()
    truncate_checkpoint(damaged)

    damaged.start()
    sound.start()
    wait_for_log(damaged, "Start the other nodes")
    assert not damaged.is_ready()
    assert not sound.is_ready()
    assert "quorumq_damaged 1" in fetch(f"{damaged.url}/metrics")[1]
    assert set_aside(damaged) == []

    cluster.start()
    [aside] = set_aside(damaged)
    assert (aside / "group-0/checkpoint.db").stat().st_size == 100
    assert set(sdk.drain(sdk.client(damaged.url), url)) == set(BODIES)


def test_a_damaged_payload_is_never_served(cluster, url):
    node = cluster.nodes[0]
    node.kill()
    damage_payloads(node)
    cluster.start()

    sqs = sdk.client(node.url)
    received = sdk.receive(sqs, url, WaitTimeSeconds=5)
    assert {message["Body"] for message in received} <= set(BODIES)
    wait_for(lambda: set_aside(node) and node.is_ready(), "the node to rebuild")
    assert set(sdk.drain(sqs, url)) == set(BODIES)


def test_a_damaged_payload_is_never_replicated(cluster, url):
    damaged, sound, behind = cluster.nodes
    behind.kill()
    sqs = sdk.client(sound.url)
    reached, filler = sound.status()["log"]["last"], sdk.new_queue(sqs)

    def outrun():
        sdk.send_all(sqs, filler, BODIES)
        return min(node.status()["log"]["first"] for node in (damaged, sound)) > reached + 5

    wait_for(outrun, "the logs to be trimmed")
    damaged.kill()
    damage_payloads(damaged)
    damaged.start()
    wait_for(damaged.is_ready, "it to rejoin")
    quorumq("leader", "transfer", damaged.name, "--endpoint", sound.url)

    # The leader finds the damage as it copies its checkpoint for the node that is behind.
    behind.start()
    wait_for(lambda: set_aside(damaged), "the damage to be found")
    cluster.start()
    assert set(sdk.drain(sdk.client(behind.url), url)) == set(BODIES)
    assert set_aside(behind) == []


@contextmanager
def small_disk(path):
    path.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", path]).returncode:
        pytest.skip("may not mount a tmpfs, which takes root")
    try:
        yield
    finally:
        subprocess.run(["umount", path], check=True)


def test_a_nearly_full_disk_refuses_sends_until_messages_are_consumed(tmp_path):
    flags = ["--disk-reserve-bytes", str(20 << 20), "--checkpoint-bytes", "262144"]
    with small_disk(tmp_path / "n3"), Cluster(tmp_path, flags=flags) as cluster:
        roomy = cluster.start().nodes[0]
        sqs = sdk.client(roomy.url, config=sdk.NO_RETRIES)
        url, sent, errors = sdk.new_queue(sqs), [], []

        def send():
            body = f"{len(sent):04} " + "x" * 100_000
            try:
                sqs.send_message(QueueUrl=url, MessageBody=body)
            except ClientError as error:
                errors.append(error.response)
                return False
            sent.append(body)
            return True

        wait_for(lambda: not send(), "the disk to fill")
        assert errors[0]["ResponseMetadata"]["HTTPStatusCode"] == 503
        assert "n3 is nearly full" in errors[0]["Error"]["Message"]

        assert sorted(sdk.drain(sqs, url)) == sent
        wait_for(send, "sends to resume")
        assert all(node.is_ready() for node in cluster.nodes)
