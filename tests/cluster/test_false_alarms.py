"""Sums that are wrong while the data is sound, and the way back from 0.2.0's false alarm."""

import re
import sqlite3
import subprocess
from contextlib import closing, suppress

import pytest
from botocore.config import Config
from botocore.exceptions import ClientError, ReadTimeoutError

from quorumq.chaos.harness.processes import Cluster, wait_for
from support import sdk
from support.operator import ROOT, fetch, launch_with, metrics_of, quorumq, set_aside, voters
from support.release import Release, install_working_tree_on
from support.sns_calls import RAW, subscribed

pytestmark = pytest.mark.nodes

QUICK_SCRUB = """
from quorumq.cluster import scrub
scrub.STEP_BYTES, scrub.STEP_S, scrub.REST_S = 100_000, 0.02, 0.1
"""
# Each takes the scrub a step, whereas it reads the plain messages faster than they are sent.
PUBLISHED = [f"published {number:03} {'x' * 60_000}" for number in range(40)]


class Traffic:
    """A topic's backlog, which stays, and plain sends beside it."""

    def __init__(self, node):
        sqs, sns = sdk.client(node.url), sdk.client(node.url, service="sns")
        self._backlog = subscribed(sns, sqs, topic := sdk.new_topic(sns), **RAW)
        self._plain, self._acknowledged = sdk.new_queue(sqs), []
        for body in PUBLISHED:
            sns.publish(TopicArn=topic, Message=body)

    def send(self, sqs):
        body = f"sent {len(self._acknowledged):05} {'x' * 20_000}"
        sqs.send_message(QueueUrl=self._plain, MessageBody=body)
        self._acknowledged.append(body)

    def assert_nothing_is_lost(self, node):
        sqs = sdk.client(node.url)
        assert sorted(sdk.drain(sqs, self._backlog)) == PUBLISHED
        assert set(sdk.drain(sqs, self._plain)) >= set(self._acknowledged)


def start_with_a_quick_scrub(cluster):
    launch_with(f"{QUICK_SCRUB}from quorumq.node import cli\ncli.main()", *cluster.nodes)
    cluster.start()


def false_alarms(cluster):
    return [metrics_of(node)["quorumq_false_alarms_total"] for node in cluster.nodes]


def test_a_topics_backlog_beside_plain_sends_raises_no_alarm(tmp_path):
    with Cluster(tmp_path, flags=["--checkpoint-bytes", "65536"]) as cluster:
        start_with_a_quick_scrub(cluster)
        traffic = Traffic(node := cluster.nodes[0])
        for each in cluster.nodes:
            wait_for(lambda each=each: each.status()["checkpoints"], "a checkpoint")
        sqs, before = sdk.client(node.url), node.status()["scrub_passes"]

        def has_scrubbed():
            traffic.send(sqs)
            return node.status()["scrub_passes"] >= before + 3

        wait_for(has_scrubbed, "three passes of the scrub")
        assert false_alarms(cluster) == [0, 0, 0]
        traffic.assert_nothing_is_lost(node)


@pytest.mark.parametrize("table", ["state", "payloads"])
@pytest.mark.parametrize("size", [1, 3])
def test_a_sum_that_is_wrong_on_every_node_takes_none_out(tmp_path, size, table):
    with Cluster(tmp_path, size) as cluster:
        traffic = Traffic(cluster.start().nodes[0])
        members = voters(cluster.leader().status())
        for node in cluster.nodes:
            quorumq("backup", "--endpoint", node.url, tmp_path / "backup")  # for its checkpoint
        for number, node in enumerate(cluster.nodes):
            node.kill()
            with closing(sqlite3.connect(node.data / "group-0/checkpoint.db")) as db, db:
                db.execute(f"UPDATE checkpoint SET {table} = {table} + {1 + number // 2}")

        start_with_a_quick_scrub(cluster)
        wait_for(lambda: false_alarms(cluster) == [1] * size, "every node to correct its sum")
        assert voters(cluster.start().leader().status()) == members
        assert not any(map(set_aside, cluster.nodes))
        traffic.assert_nothing_is_lost(cluster.nodes[-1])


def test_a_damaged_nodes_503_says_that_it_is_damaged(cluster):
    for each in cluster.nodes:
        each.kill()
    node = cluster.nodes[0]
    (node.data / "group-0/synced").unlink()
    node.start()
    wait_for(lambda: fetch(f"{node.url}/readyz") == (503, "not ready: damaged\n"), "the damage")
    with pytest.raises(ClientError, match=r"ServiceUnavailable.*data is damaged"):
        sdk.client(node.url, config=sdk.NO_RETRIES).create_queue(QueueName="q")


# In 0.2.0 it is a race whether a node takes its damaged peers for healthy. Here the test decides.
SETTING_ASIDE_ON_ORDER = """
from quorumq.cluster.host import Host
def start_over_on_order(host, state):
    order = host.directory.path.with_suffix(".order")
    if order.exists() and not host._jobs:
        order.unlink()
        state.old_replica.close()
        host._start_over(state.damage)
Host._try_to_start_over = start_over_on_order
"""


@pytest.mark.parametrize("setting_aside", [0, 1, 2, 3])
def test_the_changelog_brings_back_a_cluster_that_the_release_stopped(tmp_path, setting_aside):
    (folder := tmp_path / "release").mkdir()
    release = Release(folder, prelude=QUICK_SCRUB + SETTING_ASIDE_ON_ORDER)
    with Cluster(tmp_path, flags=["--checkpoint-bytes", "65536"]) as cluster:
        release.install_on(*cluster.nodes)
        traffic = Traffic(cluster.start().nodes[0])
        impatient = sdk.NO_RETRIES.merge(Config(read_timeout=1))
        clients = {node: sdk.client(node.url, config=impatient) for node in cluster.nodes}

        def damaged_majority():
            damaged = [node for node in cluster.nodes if "is damaged" in node.log_path.read_text()]
            if len(damaged) > 1:
                return damaged
            with suppress(ClientError, ReadTimeoutError):
                traffic.send(next(sqs for node, sqs in clients.items() if node not in damaged))
            return None

        wait_for(damaged_majority, "the release to stop")
        # A third node is damaged at the end of its pass, unless its peers stopped it first.
        with suppress(TimeoutError):
            wait_for(lambda: len(damaged_majority()) >= setting_aside, "the third node", 10)
        damaged = damaged_majority()
        for node in damaged[:setting_aside]:
            node.data.with_suffix(".order").touch()
            wait_for(lambda node=node: set_aside(node), "files to be set aside")

        for node in cluster.nodes:
            node.kill()
            install_working_tree_on(node)
        for node in cluster.nodes:
            node.start()
        if setting_aside > 1:
            for node in cluster.nodes:
                put_files_back_if_it_says_so(node)
        cluster.start()
        for node in cluster.nodes:
            traffic.send(sdk.client(node.url))
            wait_for(lambda node=node: len(voters(node.status())) == 3, "every node to vote")
        traffic.assert_nothing_is_lost(cluster.nodes[0])


def put_files_back_if_it_says_so(node):
    reason = wait_for(node.status, "the node to answer")["why_not_ready"] or ""
    if found := re.search(r"no vote since it set its files aside in (\S+)\.", reason):
        [recipe] = re.findall(r"```sh\n( *aside=.*?)```", (ROOT / "CHANGELOG.md").read_text(), re.S)
        node.kill()
        recipe = re.sub("aside=.*", f"aside={found[1]}", recipe, count=1)
        subprocess.run(["sh", "-ec", recipe], check=True)
        node.start()
