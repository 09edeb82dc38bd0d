"""Copies share a payload, which must outlast every way in which data is moved or rescued."""

import json
import shutil

import pytest

from support import sdk
from support.operator import outrun, quorumq

pytestmark = pytest.mark.nodes


def test_copies_come_through_a_rebuild_a_salvage_and_a_restore(cluster, tmp_path):
    n1, n2, n3 = cluster.nodes
    sqs, sns = sdk.client(n1.url), sdk.client(n1.url, service="sns")
    topic, (eaten, raw, wrapped) = sdk.new_topic(sns), (sdk.new_queue(sqs) for _ in range(3))
    for url in eaten, raw, wrapped:
        sdk.subscribe(sns, topic, url, RawMessageDelivery=str(url != wrapped))
    sns.publish(TopicArn=topic, Message="stored")
    assert sdk.drain(sqs, eaten) == ["stored"]

    outrun(cluster, n3)
    shutil.rmtree(n3.data)
    cluster.start()
    sns.publish(TopicArn=topic, Message="logged")
    quorumq("backup", "--endpoint", n3.url, backup := tmp_path / "backup")
    sns.publish(TopicArn=topic, Message="after the backup")
    assert sdk.counts(sdk.client(n3.url), raw) == (3, 0, 0)
    for node in cluster.nodes:
        node.kill()

    lines = quorumq("salvage", n3.data, "--queue", wrapped.rpartition("/")[2], **n3.environment)
    envelopes = [json.loads(json.loads(line)["Body"]) for line in lines.splitlines() if "{" in line]
    assert [each["Message"] for each in envelopes] == ["stored", "logged", "after the backup"]

    for node in cluster.nodes:
        shutil.rmtree(node.data)
        quorumq("restore", "--data", node.data, backup, **node.environment)
    cluster.start()
    sdk.client(n2.url, service="sns").publish(TopicArn=topic, Message="restored")
    assert sdk.drain(sqs, raw) == ["stored", "logged", "restored"]
    again = list(map(json.loads, sdk.drain(sqs, wrapped)))
    assert again[:2] == envelopes[:2]
    assert again[2]["SigningCertURL"] == envelopes[0]["SigningCertURL"]
