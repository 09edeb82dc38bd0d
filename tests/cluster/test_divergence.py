"""Directories that go back in time, and replicas that come to differ."""

import shutil
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest

from quorumq.chaos.harness.processes import wait_for
from support import sdk
from support.operator import fetch, launch_with, quorumq, set_aside, stop, voters, wait_for_log

pytestmark = pytest.mark.nodes

# A fault in our own apply: it stores one payload wrongly, with a sound checksum.
MISAPPLYING = """
from quorumq.node.queues.state.change_tracker import ChangeTracker
add = ChangeTracker.add_payload
def add_wrongly(tracker, key, payload):
    ChangeTracker.add_payload = add
    add(tracker, key, payload[::-1])
ChangeTracker.add_payload = add_wrongly
from quorumq.node.cli import main
main()
"""


def copy_of(cluster, node):
    stop(node.process)
    copy = shutil.copytree(node.data, node.data.with_name("copy"))
    cluster.start()
    return copy


def put_back(copy, node):
    shutil.rmtree(node.data)
    copy.rename(node.data)


def start(*nodes):
    for node in nodes:
        node.start()
    wait_for(lambda: all(node.is_ready() for node in nodes), "the nodes to be ready")


@pytest.mark.parametrize("later_sends", [50, 900])
def test_a_node_with_another_history_sets_it_aside_and_rebuilds(cluster, later_sends):
    a, b, c = cluster.nodes
    url = sdk.new_queue(sqs := sdk.client(b.url))
    sdk.send_all(sqs, url, shared := [f"shared {number}" for number in range(250)])
    copy = copy_of(cluster, b)
    c.kill()
    start(a, b)
    sdk.send_all(sqs, url, [f"forgotten {number}" for number in range(500)])
    a.kill()
    b.kill()

    put_back(copy, b)
    start(b, c)
    sdk.send_all(
        sqs, url, later := [f"later {number} {'x' * 500}" for number in range(later_sends)]
    )
    c.kill()
    wait_for(lambda: b.status()["role"] != "leader", "B to step down")
    assert "may be out of date" in quorumq("queue", "list", "--endpoint", b.url)

    # One against one settles nothing, and whichever node sees the dispute shows no counts.
    a.start()
    sees_it = wait_for(
        lambda: [n for n in (a, b) if "history differs" in n.status().get("why_not_ready", "")],
        "the dispute to show",
    )
    target = {"X-Amz-Target": "QuorumQ.DescribeQueues"}
    with pytest.raises(HTTPError, match="503"):
        urlopen(Request(sees_it[0].url, b"{}", target))

    cluster.start()
    assert "ACKNOWLEDGED MESSAGES MAY EXIST ONLY HERE" in quorumq("status", "--endpoint", a.url)
    assert [len(set_aside(node)) for node in (a, b, c)] == [1, 0, 0]
    assert sorted(sdk.drain(sdk.client(a.url), url)) == sorted(shared + later)
    assert quorumq("salvage", *set_aside(a), **a.environment).count('"Body":"forgotten') == 500


def test_a_node_that_is_seen_to_have_gone_back_has_lost_its_disk(cluster):
    restored, behind = cluster.followers()
    copy, old_id = copy_of(cluster, restored), voters(cluster.leader().status())[restored.name]
    behind.kill()
    url = sdk.new_queue(sqs := sdk.client(cluster.leader().url))
    sdk.send_all(sqs, url, bodies := [f"{number:03}" for number in range(100)])

    restored.kill()
    put_back(copy, restored)
    restored.start()
    wait_for_log(restored, "gone back in time")
    cluster.start()
    assert voters(restored.status())[restored.name] != old_id
    assert len(set_aside(restored)) == 1
    assert sorted(sdk.drain(sdk.client(restored.url), url)) == bodies


def test_a_replica_that_has_applied_wrongly_is_found_while_it_runs(cluster):
    faulty, sound, _ = cluster.nodes
    launch_with(MISAPPLYING, faulty)
    start(faulty)
    url, sent = sdk.new_queue(sqs := sdk.client(sound.url)), []

    def has_rebuilt():
        sent.append(f"{len(sent):04}")
        sqs.send_message(QueueUrl=url, MessageBody=sent[-1])
        return set_aside(faulty) and faulty.is_ready()

    wait_for(has_rebuilt, "it to rebuild")
    assert "differs from that of n2 and n3" in faulty.log_path.read_text()
    assert "quorumq_set_aside_folders 1" in fetch(f"{faulty.url}/metrics")[1]
    assert sorted(sdk.drain(sdk.client(faulty.url), url)) == sent
