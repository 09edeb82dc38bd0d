"""What a user of unmodified boto3 sees while real nodes die."""

import itertools
import os
import random
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from botocore.exceptions import BotoCoreError, ClientError

from quorumq.chaos.harness.processes import Cluster, get, wait_for
from support import sdk
from support.up import up

pytestmark = pytest.mark.nodes


def bodies_of_1_kib(count, prefix=""):
    return [f"{prefix}{n}-{random.Random(n).randbytes(500).hex()}" for n in range(count)]


def test_default_boto3_sends_through_the_deaths_of_leaders_without_error_or_duplicate(tmp_path):
    with up(tmp_path) as cluster, ThreadPoolExecutor(6) as pool:
        url = sdk.new_queue(sdk.client(cluster.wait_until_ready().url))
        sent, stop = [], threading.Event()

        def keep_sending(sqs, sender):
            for number in itertools.count():
                if stop.is_set():
                    return
                sqs.send_message(QueueUrl=url, MessageBody=f"{sender}-{number}")
                sent.append(f"{sender}-{number}")

        def wait_for_more_sends():
            goal = len(sent) + 150
            wait_for(lambda: len(sent) >= goal or any(s.done() for s in senders), "more sends")

        # Several connections, so that some are to the leader itself.
        senders = [pool.submit(keep_sending, sdk.client(cluster.url), n) for n in range(6)]
        try:
            for _ in range(2):
                wait_for(lambda: sum(s["ready"] for s in cluster.statuses()) == 3, "all nodes")
                wait_for_more_sends()
                leader = cluster.leader()
                os.kill(leader["pid"], signal.SIGKILL)
                wait_for_more_sends()
                assert cluster.leader()["term"] > leader["term"]
        finally:
            stop.set()
        for sender in senders:
            sender.result()
        assert sorted(sdk.drain(sdk.client(cluster.url), url)) == sorted(sent)


def test_a_lease_holds_under_the_next_leader(cluster):
    old_leader = cluster.leader()
    sqs = sdk.client(old_leader.url)
    url = sdk.new_queue(sqs)
    sdk.send_all(sqs, url, ["to delete", "to hide", "to return"])
    to_delete, _ = sdk.receive(sqs, url, 2, VisibilityTimeout=600)
    [to_return] = sdk.receive(sqs, url, VisibilityTimeout=5)

    old_leader.kill()
    sqs = sdk.client(cluster.leader().url)
    sqs.delete_message(QueueUrl=url, ReceiptHandle=to_delete["ReceiptHandle"])

    [returned] = sdk.receive(sqs, url, WaitTimeSeconds=20, VisibilityTimeout=600)
    first, second = to_return["Attributes"], returned["Attributes"]
    assert (returned["Body"], second["ApproximateReceiveCount"]) == ("to return", "2")
    assert second["ApproximateFirstReceiveTimestamp"] == first["ApproximateFirstReceiveTimestamp"]
    assert sdk.counts(sqs, url) == (0, 2, 0)

    # The cluster's own clock shows that it did not come back early.
    sqs.send_message(QueueUrl=url, MessageBody="now")
    [now] = sdk.receive(sqs, url)
    hidden_ms = int(now["Attributes"]["SentTimestamp"])
    hidden_ms -= int(first["ApproximateFirstReceiveTimestamp"])
    assert hidden_ms >= 4990


def test_a_lease_holds_after_every_node_restarts(cluster):
    sqs = sdk.client(cluster.nodes[0].url)
    url = sdk.new_queue(sqs)
    sqs.send_message(QueueUrl=url, MessageBody="held")
    [held] = sdk.receive(sqs, url, VisibilityTimeout=600)

    for node in cluster.nodes:
        node.kill()
    cluster.start()
    assert sdk.receive(sqs, url) == []
    sqs.change_message_visibility(
        QueueUrl=url, ReceiptHandle=held["ReceiptHandle"], VisibilityTimeout=0
    )
    [again] = sdk.receive(sqs, url)
    assert (again["MessageId"], again["Body"]) == (held["MessageId"], "held")


def test_killing_every_node_under_load_loses_nothing_and_revives_nothing(cluster):
    url = sdk.new_queue(sdk.client(cluster.nodes[0].url), VisibilityTimeout=2)
    offered, acknowledged, being_deleted, deleted = set(), set(), set(), set()

    def produce(sqs, name):
        for batch in itertools.count():
            bodies = bodies_of_1_kib(10, f"{name}-{batch}-")
            offered.update(bodies)
            sdk.send_all(sqs, url, bodies)
            acknowledged.update(bodies)

    def consume(sqs):
        while True:
            if messages := sdk.receive(sqs, url, 5, WaitTimeSeconds=1):
                being_deleted.update(message["Body"] for message in messages)
                sdk.delete_all(sqs, url, messages)
                deleted.update(message["Body"] for message in messages)

    def busy_enough():
        checkpoints = min(node.status().get("checkpoints", 0) for node in cluster.nodes)
        return checkpoints >= 5 and len(deleted) >= 100

    with ThreadPoolExecutor(4) as pool:
        clients = [sdk.client(node.url, config=sdk.NO_RETRIES) for node in cluster.nodes]
        workers = [pool.submit(produce, sqs, n) for n, sqs in enumerate(clients)]
        workers.append(pool.submit(consume, clients[0]))
        try:
            wait_for(busy_enough, "several checkpoints")
        finally:
            for node in cluster.nodes:
                node.signal(signal.SIGKILL)
    assert all(isinstance(worker.exception(), BotoCoreError) for worker in workers)

    for node in cluster.nodes:
        node.start()
    found = sdk.drain(sdk.client(cluster.start().nodes[1].url), url)
    assert len(found) == len(set(found)) > 0
    assert acknowledged - being_deleted <= set(found) <= offered - deleted


def test_a_follower_catches_up_by_snapshot_and_then_serves_every_body_as_leader(cluster):
    leader = cluster.leader()
    behind, _ = cluster.followers()
    sqs = sdk.client(leader.url)
    url = sdk.new_queue(sqs)
    stopped_at = behind.status()["log"]["last"]
    behind.kill()
    bodies = bodies_of_1_kib(1500)
    sdk.send_all(sqs, url, bodies)
    wait_for(lambda: leader.status()["log"]["first"] > stopped_at + 5, "the log to be trimmed")

    cluster.start()
    assert behind.status()["snapshots_installed"] >= 1
    # Leave it the only node with the last entry, so that only it can win.
    leader = cluster.leader()
    if leader is not behind:
        [other] = [node for node in cluster.nodes if node not in (leader, behind)]
        other.kill()
        sdk.new_queue(sdk.client(leader.url))
        leader.kill()
        other.start()
    assert cluster.leader() is behind
    assert sorted(sdk.drain(sdk.client(behind.url), url)) == sorted(bodies)


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP], ids=["dead", "silent"])
def test_a_leader_without_a_majority_acknowledges_nothing_and_is_not_ready(cluster, fault):
    leader, followers = cluster.leader(), cluster.followers()
    sqs = sdk.client(leader.url, config=sdk.NO_RETRIES)
    url = sdk.new_queue(sqs)
    for follower in followers:
        follower.signal(fault)

    with ThreadPoolExecutor(4) as pool:
        send = pool.submit(sqs.send_message, QueueUrl=url, MessageBody="unsafe")
        read = pool.submit(sdk.counts, sqs, url)
        short_poll = pool.submit(sdk.receive, sqs, url)
        long_poll = pool.submit(sdk.receive, sqs, url, WaitTimeSeconds=1)
    for refused in send, read, short_poll:
        with pytest.raises(ClientError, match="ServiceUnavailable") as error:
            refused.result()
        assert error.value.response["ResponseMetadata"]["HTTPStatusCode"] == 503
    assert long_poll.result() == []
    assert get(leader.port, "/readyz")[0] == 503
    assert get(leader.port, "/healthz")[0] == 200
    assert leader.status()["role"] != "leader"


def test_a_node_on_an_empty_directory_rejoins_under_a_new_id(cluster):
    def ids(node):
        return {member["name"]: member["id"] for member in node.status()["members"]}

    first, second, third = cluster.nodes
    sqs = sdk.client(first.url)
    url = sdk.new_queue(sqs)
    sdk.send_all(sqs, url, ["kept"])
    before = ids(first)

    first.kill()
    shutil.rmtree(first.data)
    cluster.start()
    after = ids(first)
    assert after["n1"] != before["n1"]
    assert after == before | {"n1": after["n1"]}

    wait_for(lambda: ids(third) == after, "the change to spread")
    second.kill()  # so the new node's vote and disk are needed
    assert sdk.drain(sqs, url) == ["kept"]


@pytest.mark.parametrize("size", [1, 5])
def test_clusters_of_one_and_five_keep_messages_through_the_most_failures_they_can(tmp_path, size):
    with Cluster(tmp_path, size) as cluster:
        sqs = sdk.client(cluster.start().leader().url)
        url = sdk.new_queue(sqs)
        sdk.send_all(sqs, url, ["kept"])
        if size == 1:
            cluster.nodes[0].start()
        for _ in range(size // 2):
            cluster.leader().kill()
        assert sdk.drain(sdk.client(cluster.leader().url), url) == ["kept"]
