"""What an operator sees of topics: metrics, warnings, a full disk, and the files."""

import base64
import hashlib
import json
import re
import secrets

import pytest
from botocore.exceptions import ClientError

from quorumq.chaos.harness.processes import Cluster, get, wait_for
from support import protocols, sdk
from support.operator import wait_for_log
from support.sns_calls import (
    ARN_PREFIX,
    MISSING,
    RAW,
    InTurn,
    dead_letters_to,
    publish,
    refused,
    subscribed,
    take,
    taken,
    text,
)

pytestmark = pytest.mark.nodes


@pytest.fixture
def alone(tmp_path):
    with Cluster(tmp_path, 1, ["--checkpoint-bytes", "65536"]) as cluster:
        yield cluster.start()


def clients_of(cluster):
    return InTurn("sns", cluster.nodes), InTurn("sqs", cluster.nodes)


def test_every_copy_is_counted_and_one_that_is_dropped_is_warned_of(alone):
    def metrics():
        return get(node.port, "/metrics")[1].decode()

    [node], (sns, sqs) = alone.nodes, clients_of(alone)
    topic = sdk.new_topic(sns)
    name = topic.removeprefix(ARN_PREFIX)
    for _ in range(3):
        subscribed(sns, sqs, topic)
    subscribed(sns, sqs, topic, FilterPolicy='{"never": [1]}')
    for absent in "ab":
        sdk.subscribe(sns, topic, absent, **dead_letters_to(sdk.new_queue(sqs)))
    sdk.subscribe(sns, topic, "lost", **dead_letters_to("absent"))
    publish(sns, topic)
    with refused("NotFound"):
        publish(sns, MISSING)

    found = re.findall(rf'quorumq_topic_(\w+){{topic="{name}"}} (\S+)', metrics())
    assert {series: float(value) for series, value in found} == {
        "subscriptions": 7,
        "published_total": 1,
        "delivered_total": 3,
        "dead_lettered_total": 2,
        "undeliverable_total": 1,
    }
    error = 'quorumq_request_errors_total{action="sns:Publish",code="NotFound"} 1'
    wait_for(lambda: error in metrics(), "the error to be counted")
    wait_for_log(node, f"could not be delivered, and were dropped: 1 in {name} for lost.")


def test_at_the_disk_reserve_publishing_is_refused_and_consuming_goes_on(alone):
    [node], (sns, sqs) = alone.nodes, clients_of(alone)
    url = subscribed(sns, sqs, topic := sdk.new_topic(sns), **RAW)
    publish(sns, topic, "before")
    node.kill()
    node.flags += ["--disk-reserve-bytes", str(2**60)]
    alone.start()
    wait_for(lambda: node.status()["short_of_space"], "the disk to count as full")

    with pytest.raises(ClientError, match="The disk of n1 is nearly full") as caught:
        publish(sns, topic, "after")
    assert caught.value.response["ResponseMetadata"]["HTTPStatusCode"] == 503
    assert taken(sqs, url) == ["before"]


def test_no_file_holds_what_was_published_and_a_restart_changes_no_envelope(alone):
    [node], (sns, sqs), hidden = alone.nodes, clients_of(alone), []
    topics = sdk.new_topic(sns), sdk.new_topic(sns, fifo=True, ContentBasedDeduplication="true")
    urls = [subscribed(sns, sqs, topic, topic.endswith(".fifo")) for topic in topics]
    for topic in topics:
        subscribed(sns, sqs, topic, **RAW)
        sdk.subscribe(sns, topic, "absent")
    filler = sdk.new_queue(sqs)

    def private():
        hidden.append(secrets.token_hex(16))
        return hidden[-1]

    def publish_to_both(group):
        for topic in topics:
            rest = {"Subject": private(), "MessageAttributes": {private(): text(private())}}
            publish(sns, topic, private(), MessageGroupId=group, **rest)

    def is_checkpointed():
        sdk.send_all(sqs, filler, ["x" * 20_000] * 4)
        return node.status()["log"]["checkpoint"] >= mark

    publish_to_both("group-in-the-checkpoint")
    mark = node.status()["log"]["applied"]
    wait_for(is_checkpointed, "a checkpoint")
    publish_to_both("group-in-the-log")
    before = [sorted(protocols.bodies(sdk.receive(sqs, url, VisibilityTimeout=0))) for url in urls]
    node.kill()

    files = [node.log_path, *filter(lambda path: path.is_file(), node.data.rglob("*"))]
    stored = b"".join(path.read_bytes() for path in files)
    # Group ids are not sealed, which shows that the search reaches the messages.
    assert b"group-in-the-checkpoint" in stored
    assert b"group-in-the-log" in stored
    for raw in map(str.encode, hidden):
        digests = [make(raw).digest() for make in (hashlib.md5, hashlib.sha256)]
        forms = [raw, base64.b64encode(raw)[:-4], *digests, *(d.hex().encode() for d in digests)]
        assert not any(form in stored for form in forms)

    alone.start()
    publish(sns, topics[0])
    after = [protocols.bodies(take(sqs, url)) for url in urls]
    assert [len(set(old) & set(new)) for old, new in zip(before, after, strict=True)] == [2, 2]
    assert len({json.loads(body)["SigningCertURL"] for body in after[0]}) == 1
