"""A node keeps nothing of the queues and topics that come and go."""

import json
import signal

import pytest

from quorumq.chaos.harness.processes import wait_for
from support import sdk
from support.keys import ADMIN, keyed_cluster, outcome
from support.operator import launch_with

pytestmark = pytest.mark.nodes

ROUNDS = 12
LATEST = 3  # a cache forgets only when it is given something new
SEARCHES_ITS_MEMORY = """
import gc, json, pathlib, re, signal, sys
from quorumq.cluster.raft import checkpoints
from quorumq.node import cli
from quorumq.node.front import cache

cache.KEEP_S, checkpoints.INTERVAL_MAX_S = 0, 0.5
report = pathlib.Path(sys.argv[sys.argv.index("--data") + 1]).with_suffix(".found")

def search(*_):
    re.purge()  # it holds 512 patterns at most
    gc.unfreeze()
    waiting, seen, found = gc.get_objects(), set(), set()
    while waiting:
        if id(each := waiting.pop()) not in seen:
            seen.add(id(each))
            waiting += [*each, *each.values()] if type(each) is dict else gc.get_referents(each)
            if type(each) is str and "temporary" in each:
                found.update(map(int, re.findall("temporary([0-9]+)", each)))
    report.with_suffix(".draft").write_text(json.dumps(sorted(found)))
    report.with_suffix(".draft").replace(report)

signal.signal(signal.SIGUSR1, search)
cli.main(prog_name="quorumq")
"""


def rounds_named_in(node):
    report = node.data.with_suffix(".found")
    report.unlink(missing_ok=True)
    node.process.send_signal(signal.SIGUSR1)
    wait_for(report.exists, "the search to end")
    return set(json.loads(report.read_text()))


def use_and_delete(node, name):
    sqs, sns = (sdk.client(node.url, ADMIN, service=each) for each in ("sqs", "sns"))
    deny = {"Effect": "Deny", "Action": "sqs:PurgeQueue", "Resource": sdk.queue_arn(name)}
    attributes = {"Policy": json.dumps({"Statement": [deny]})}
    url = sqs.create_queue(QueueName=name, Attributes=attributes)["QueueUrl"]
    topic = sns.create_topic(Name=name)["TopicArn"]
    sdk.subscribe(sns, topic, url, RawMessageDelivery="true")
    sns.publish(TopicArn=topic, Message="x" * 200_000)
    assert len(sdk.receive(sqs, url)) == 1
    assert outcome(sqs.purge_queue, QueueUrl=url) == "AccessDenied"
    sns.delete_topic(TopicArn=topic)
    sqs.delete_queue(QueueUrl=url)


def test_no_node_keeps_the_names_of_deleted_queues_and_topics(tmp_path):
    with keyed_cluster(tmp_path, {}) as cluster:
        launch_with(SEARCHES_ITS_MEMORY, *cluster.nodes)
        asked = cluster.start().followers()[0]
        for number in range(ROUNDS):
            use_and_delete(asked, f"temporary{number}")
        latest = set(range(ROUNDS - LATEST, ROUNDS))
        assert rounds_named_in(asked) & latest  # so the search can find them
        for node in cluster.nodes:
            wait_for(
                lambda node=node: rounds_named_in(node) <= latest, f"{node.name} to forget", 30
            )
