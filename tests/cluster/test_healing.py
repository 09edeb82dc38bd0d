"""Lost disks and damaged files."""

import os
import shutil
import sqlite3
from contextlib import closing

import pytest

from quorumq.chaos.harness.processes import wait_for
from support import sdk
from support.operator import fetch, outrun, quorumq, set_aside, voters, wait_for_log

pytestmark = pytest.mark.nodes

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


def edit_checkpoint(node, statement):
    with closing(sqlite3.connect(node.data / "group-0/checkpoint.db")) as database, database:
        assert database.execute(statement).rowcount


def damage_payloads(node):
    edit_checkpoint(node, "UPDATE payloads SET value = zeroblob(length(value))")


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
    wait_for(lambda: node.status()["scrub_passes"], "the scrub to rest")
    damage_payloads(node)

    sqs = sdk.client(node.url)
    received = sdk.receive(sqs, url, WaitTimeSeconds=5)
    assert {message["Body"] for message in received} <= set(BODIES)
    wait_for(lambda: set_aside(node) and node.is_ready(), "the node to rebuild")
    assert set(sdk.drain(sqs, url)) == set(BODIES)


def test_a_damaged_payload_is_never_replicated(cluster, url):
    """The node that is behind keeps its vote, or no majority would be left to finish the job."""
    damaged, _, behind = cluster.nodes
    wait_for(lambda: damaged.status()["scrub_passes"], "the scrub to rest")
    quorumq("leader", "transfer", cluster.nodes[1].name, "--endpoint", damaged.url)
    behind.kill()
    missed = [f"missed {body}" for body in BODIES]
    sdk.send_all(sdk.client(damaged.url), url, missed)
    outrun(cluster, behind)
    damage_payloads(damaged)

    # The follower finds the damage as it reads its payloads for the node that is behind.
    behind.start()
    wait_for_log(damaged, "checkpoint.db is damaged")
    wait_for_log(behind, "This node has all its payloads")
    with closing(sqlite3.connect(behind.data / "group-0/checkpoint.db")) as database:
        assert all(any(value) for (value,) in database.execute("SELECT value FROM payloads"))
    wait_for(lambda: set_aside(damaged) and damaged.is_ready(), "the node to rebuild")
    assert set(sdk.drain(sdk.client(behind.url), url)) == {*BODIES, *missed}
    assert set_aside(behind) == []


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE payloads SET value = zeroblob(9) WHERE key = (SELECT max(key) FROM payloads)",
        "DELETE FROM payloads WHERE key = (SELECT min(key) FROM payloads)",
    ],
)
def test_the_scrub_finds_damage_that_nobody_has_read(cluster, url, statement):
    node = cluster.nodes[0]
    node.kill()
    edit_checkpoint(node, statement)
    node.start()
    wait_for(lambda: set_aside(node) and node.is_ready(), "the node to rebuild")
    assert set(sdk.drain(sdk.client(node.url), url)) == set(BODIES)
