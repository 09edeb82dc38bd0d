"""Changing who is in a running cluster, and who leads it."""

import json
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from quorumq.chaos.harness.processes import Cluster, wait_for
from support import sdk
from support.load import Load
from support.operator import (
    list_nodes,
    listed_as,
    quorumq,
    refusal,
    run,
    stop,
    voters,
    wait_for_log,
)

pytestmark = pytest.mark.nodes

SMALL_LOG = ["--checkpoint-bytes", "65536"]


def grow(first, nodes):
    for node in nodes:
        if not node.running:
            list_nodes(node, nodes)
            node.start()
    for node in nodes:
        if node.name not in voters(first.status()):
            quorumq("member", "add", listed_as(node), "--endpoint", first.url)


def relist(node, nodes):
    list_nodes(node, nodes)
    node.start()
    wait_for(node.is_ready, node.name)
    return node


def alone(cluster):
    return relist(cluster.nodes[0], cluster.nodes[:1])


def test_going_from_one_to_three_to_five_to_three_under_load_loses_nothing(tmp_path):
    with Cluster(tmp_path, 5, SMALL_LOG) as cluster:
        _, n2, n3, n4, _ = cluster.nodes
        n1 = relist(alone(cluster), cluster.nodes[:3])
        with Load(sdk.client(n1.url)) as load:
            grow(n1, cluster.nodes[:3])
            load.carries_on()
            grow(n1, cluster.nodes)
            assert len(voters(n1.status())) == 5
            load.carries_on()

            # A balancer may send the request to the very node that it removes.
            quorumq("member", "remove", "n3", "--endpoint", n3.url)
            wait_for(lambda: not n3.is_ready(), "the removed node to turn unready")
            assert "n2 leads" in quorumq("leader", "transfer", "n2", "--endpoint", n4.url)
            quorumq("member", "remove", "n2", "--endpoint", n2.url)
            stop(n2.process)
            stop(n3.process)

        listed = json.loads(quorumq("member", "list", "--json", "--endpoint", n1.url))
        assert [member["name"] for member in listed] == ["n1", "n4", "n5"]


def test_a_node_that_has_not_caught_up_does_not_count_toward_the_majority(tmp_path):
    with Cluster(tmp_path) as cluster:
        n1 = relist(alone(cluster), cluster.nodes)
        for absent in cluster.nodes[1:]:
            shown = quorumq("member", "add", listed_as(absent), "--wait", 0, "--endpoint", n1.url)
        assert shown.count("awaited") == 2

        sqs = sdk.client(n1.url)
        url = sdk.new_queue(sqs)
        sdk.send_all(sqs, url, ["still served"])
        assert sdk.drain(sqs, url) == ["still served"]


def test_a_change_that_would_leave_no_live_majority_is_refused(cluster):
    leader, (dead, live) = cluster.leader(), cluster.followers()
    dead.kill()
    wait_for(lambda: not all(m["connected"] for m in leader.status()["members"]), "it to be missed")

    assert "no majority" in refusal("member", "remove", live.name, "--endpoint", live.url)
    assert "is not ready" in refusal("leader", "transfer", dead.name, "--endpoint", live.url)
    assert "not a member" in refusal("member", "remove", "n9", "--endpoint", live.url)

    quorumq("member", "remove", dead.name, "--endpoint", live.url)
    assert voters(live.status()).keys() == {leader.name, live.name}


def test_no_member_of_several_can_have_a_list_that_would_found_a_second_cluster(tmp_path):
    with Cluster(tmp_path) as cluster:
        n1, n2 = alone(cluster), cluster.nodes[1]
        url = sdk.new_queue(sdk.client(n1.url))
        sdk.send_all(sdk.client(n1.url), url, ["kept"])
        assert "n1 lists only itself" in refusal(
            "member", "add", listed_as(n2), "--endpoint", n1.url
        )

        relist(n1, cluster.nodes)
        grow(n1, cluster.nodes)
        before = n2.status()
        list_nodes(n1, [n1])
        n1.start()
        assert n1.process.wait(60) != 0
        wait_for_log(n1, "--cluster lists only this node, but its cluster has 3 members")

        # With the full list, it waits for the others however long they take.
        for node in cluster.nodes:
            node.kill()
        shutil.rmtree(n1.data)
        list_nodes(n1, cluster.nodes)
        n1.start()
        wait_for_log(n1, "Waiting to meet n2, n3")
        cluster.start()
        assert n1.status()["cluster"] == before["cluster"]
        assert voters(n1.status())["n1"] != voters(before)["n1"]
        assert sdk.drain(sdk.client(n1.url), url) == ["kept"]


def test_a_node_that_has_founded_a_cluster_under_a_members_name_stops(cluster):
    n1 = cluster.nodes[0]
    for node in cluster.nodes:
        node.kill()
    shutil.rmtree(n1.data)
    alone(cluster)
    cluster.nodes[1].start()
    assert n1.process.wait(60) != 0
    wait_for_log(n1, "expects it in cluster")


def test_the_members_addresses_follow_the_lists(cluster):
    n1, _, n3 = cluster.nodes
    old_address = listed_as(n3).partition("=")[2]
    n3.peer_port += 10
    for node in cluster.nodes:
        list_nodes(node, cluster.nodes)
        node.start()
    cluster.start()

    def listed():
        members = json.loads(quorumq("member", "list", "--json", "--endpoint", n1.url))
        return [f"{member['name']}={member['address']}" for member in members]

    wait_for(lambda: listed() == list(map(listed_as, cluster.nodes)), "the new address")
    quorumq("member", "add", f"n4={old_address}", "--wait", 0, "--endpoint", n1.url)


def test_sigterm_hands_over_and_ends_long_polls_with_an_empty_answer(cluster):
    leader, (follower, _) = cluster.leader(), cluster.followers()
    polling = sdk.client(leader.url, config=sdk.NO_RETRIES)
    idle = sdk.new_queue(polling)
    sending = []
    polling.meta.events.register("before-send", lambda **_: sending.append(True))

    with (
        Load(sdk.client(follower.url, config=sdk.NO_RETRIES)) as load,
        ThreadPoolExecutor() as pool,
    ):
        poll = pool.submit(sdk.receive, polling, idle, WaitTimeSeconds=20)
        wait_for(lambda: sending, "the poll to be sent")
        load.carries_on()
        stop(leader.process)
        assert poll.result() == []
        assert cluster.leader() is not leader


def test_status_shows_the_lag_of_a_frozen_follower_and_why_a_member_is_not_ready(cluster):
    leader, (frozen, other) = cluster.leader(), cluster.followers()
    sqs = sdk.client(leader.url)
    url = sdk.new_queue(sqs)
    frozen.signal(signal.SIGSTOP)
    for _ in range(100):
        sqs.send_message(QueueUrl=url, MessageBody="missed")

    def lag_seen_by(node):
        return next(m for m in node.status()["members"] if m["name"] == frozen.name)["lag_entries"]

    for node in leader, other:
        wait_for(lambda node=node: (lag_seen_by(node) or 0) >= 100, "the lag to show")

    other.kill()
    (other.data / "group-0/synced").unlink()
    other.start()
    reason = f"{other.name} is not ready. The log in"
    wait_for(lambda: reason in run("status", "--endpoint", leader.url)[1], "the reason to show")
