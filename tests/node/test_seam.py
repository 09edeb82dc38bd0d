"""All that a front and the core say to each other is plain data."""

import json
from typing import get_args

import pytest

from quorumq.client import BlockingClient, Credentials
from quorumq.node import seam
from support import sdk
from support.keys import ADMIN, create_key, key_action, keyed_cluster
from support.operator import launch_with

pytestmark = pytest.mark.nodes

# Every ask and answer goes through MessagePack, and arrives a pass of the loop later.
THROUGH_BYTES = """
import asyncio, msgspec
from quorumq.node import cli, seam
from quorumq.node.front.driver import Driver

def through_bytes(take, kind):
    def hand_over(batch):
        copy = msgspec.msgpack.decode(msgspec.msgpack.encode(batch), type=list[tuple[int, kind]])
        print(*[f"crossed {type(each).__name__} " for _, each in copy], flush=True)
        asyncio.get_running_loop().call_soon(take, copy)
    return hand_over

init = Driver.__init__
Driver.__init__ = lambda self, connect, *rest: init(
    self, lambda take: through_bytes(connect(through_bytes(take, seam.Answer)), seam.Ask), *rest
)
cli.main()
"""


def test_every_kind_of_ask_and_answer_survives_being_sent_as_bytes(tmp_path):
    with keyed_cluster(tmp_path, {}, size=1) as cluster:
        [node] = cluster.nodes
        launch_with(THROUGH_BYTES, node)
        node.environment["QUORUMQ_FRONTS"] = "0"  # the patch reaches only this process
        cluster.start()
        sqs = sdk.client(node.url, ADMIN)
        deny = {"Statement": [{"Effect": "Deny", "Action": "sqs:PurgeQueue"}]}
        url = sdk.new_queue(sqs, Policy=json.dumps(deny))
        sdk.send_all(sqs, url, bodies := ["small", "large" * 50_000])
        with pytest.raises(sqs.exceptions.ClientError, match="AccessDenied"):
            sqs.purge_queue(QueueUrl=url)
        with pytest.raises(sqs.exceptions.QueueDoesNotExist):
            sqs.get_queue_url(QueueName="missing")
        assert sqs.list_queues()["QueueUrls"] == [url]
        create_key(node, "shop", send=["*"])
        key_action(node, "RotateKey", KeyId="shop", Secret="s" * 20, OverlapSeconds=60)
        assert key_action(node, "ListKeys")["Keys"][1]["OldSecrets"]
        with BlockingClient(node.url, credentials=Credentials(*ADMIN)) as ours:
            assert ours.call("QuorumQ.DescribeQueues")["Queues"][0]["Visible"] == 2
            peeked = ours.call("QuorumQ.PeekMessages", QueueUrl=url)["Messages"]
            place = {"Position": peeked[0]["Position"]}
            assert (
                ours.call("QuorumQ.PeekMessages", QueueUrl=url, At=place)["Messages"] == peeked[:1]
            )
        assert [each["Body"] for each in peeked] == sdk.drain(sqs, url) == bodies

        sns = sdk.client(node.url, ADMIN, service="sns")
        topic = sdk.new_topic(sns)
        sns.publish(TopicArn=topic, Message="unheard")  # the front now remembers the topic
        subscription = sdk.subscribe(sns, topic, url)
        sns.publish(TopicArn=topic, Message="heard")
        assert [json.loads(body)["Message"] for body in sdk.drain(sqs, url)] == ["heard"]
        maker = sdk.client(node.url, create_key(node, "maker", manage=["*"]))
        sdk.new_queue(maker)  # for such a key, the front asks what would feed the queue
        assert sns.list_topics()["Topics"] == [{"TopicArn": topic}]
        assert sns.list_subscriptions()["Subscriptions"][0]["SubscriptionArn"] == subscription

    kinds = {kind.__name__ for kind in get_args(seam.Ask | seam.Answer)}
    log = node.log_path.read_text()
    unused = {name for name in kinds if f"crossed {name} " not in log}
    assert unused <= {
        "Cancel",
        "Failed",
        "KeysOutdated",
        "ReadSealingKeys",
    }  # these have no field but text
