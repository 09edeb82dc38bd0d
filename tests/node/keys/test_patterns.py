"""Patterns for queues and for topics, and what the release makes of them during an upgrade."""

import json

import pytest

from quorumq.chaos.harness.processes import wait_for
from quorumq.client import Refused
from quorumq.node.keys.rights import AccessKey, Right
from support import sdk
from support.keys import ADMIN, create_key, key, key_action, keyed_cluster, outcome, write_config
from support.operator import launch_with, stop, wait_for_log
from support.release import Release, install_working_tree_on

ORDERS = "arn:aws:sns:us-east-1:000000000000:orders"
DENIED = "AuthorizationError"

# The working tree, as it would be with a right that the release does not know.
WITH_A_NEW_RIGHT = """
import importlib.util, pathlib, sys
spec = importlib.util.find_spec("quorumq.node.keys.rights")
source = pathlib.Path(spec.origin).read_text()
source = source.replace('    SEND = "send"', '    SEND = "send"\\n    POLISH = "polish"')
source = source.replace("RIGHT_SINCE = {", "RIGHT_SINCE = {Right.POLISH: 3, ")
sys.modules[spec.name] = rights = importlib.util.module_from_spec(spec)
exec(source, vars(rights))
from quorumq.node.cli import main
main()
"""


@pytest.mark.parametrize(
    ("pattern", "covers_queue", "covers_topic"),
    [
        ("orders", True, False),
        ("ord*", True, False),
        ("**", True, False),
        ("topic:orders", False, True),
        ("topic:*", False, True),
        ("topic*", False, False),
        ("*", True, True),
    ],
)
def test_a_pattern_covers_queues_or_topics_and_only_a_lone_star_both(
    pattern, covers_queue, covers_topic
):
    its = AccessKey("k", "", {Right.CONSUME: [pattern]})
    for right in Right.CONSUME, None:
        assert its.may(right, "orders") == covers_queue
        assert its.may_on_topic(right, "orders") == covers_topic
    assert not its.may(Right.SEND, "orders")
    assert not its.may_on_topic(Right.SEND, "orders")


def test_the_consumer_of_a_queue_cannot_read_the_topic_of_that_name(keyed):
    node = keyed.nodes[0]
    sdk.client(node.url, ADMIN, service="sns").create_topic(Name="orders")
    packer = create_key(node, "packer", consume=["orders"], send=["mine"])
    sns = sdk.client(node.url, packer, service="sns")
    with pytest.raises(sns.exceptions.AuthorizationErrorException, match="add topic:orders"):
        sdk.subscribe(sns, ORDERS, "mine")
    assert sns.list_topics()["Topics"] == sns.list_subscriptions()["Subscriptions"] == []

    rights = {"consume": ["topic:orders"], "send": ["mine"]}
    key_action(node, "SetKey", KeyId="packer", Rights=rights)
    sdk.subscribe(sns, ORDERS, "mine")
    sqs = sdk.client(node.url, packer)
    assert outcome(sqs.receive_message, QueueUrl="orders") == "AccessDenied"


@pytest.mark.parametrize("link", ["queue", "dead-letter queue"])
def test_a_deleted_queue_that_a_topic_feeds_is_made_again_only_by_a_key_that_may_read_that(
    keyed, link
):
    node = keyed.nodes[0]
    sqs, sns = (sdk.client(node.url, ADMIN, service=name) for name in ("sqs", "sns"))
    topic, name = sdk.new_topic(sns), sdk.new_queue(sqs).rpartition("/")[2]
    dead_letters = {"RedrivePolicy": json.dumps({"deadLetterTargetArn": sdk.queue_arn(name)})}
    if link == "queue":
        sdk.subscribe(sns, topic, name)
    else:
        sdk.subscribe(sns, topic, "another", **dead_letters)
    maker = sdk.client(node.url, create_key(node, name, manage=[name], consume=[name]))

    # Frameworks create their queues at every start.
    assert outcome(maker.create_queue, QueueName=name) == "ok"
    other = {"DelaySeconds": "5"}
    assert outcome(maker.create_queue, QueueName=name, Attributes=other) == "QueueAlreadyExists"
    maker.delete_queue(QueueUrl=name)
    assert outcome(maker.create_queue, QueueName=name) == "AccessDenied"
    with pytest.raises(Refused, match="messages of a topic"):
        key_action(node, "SaveQueue", key(name), QueueName=name, IsNew=True)

    key_action(node, "SetKey", KeyId=name, Rights={"manage": [name], "consume": ["topic:t-*"]})
    policy = {"TopicArn": topic, "AttributeName": "Policy"}
    deny = {"Statement": [{"Effect": "Deny", "Action": "sns:Subscribe"}]}
    sns.set_topic_attributes(**policy, AttributeValue=json.dumps(deny))
    assert outcome(maker.create_queue, QueueName=name) == "AccessDenied"
    sns.set_topic_attributes(**policy, AttributeValue="")
    assert outcome(maker.create_queue, QueueName=name) == "ok"


@pytest.mark.nodes
def test_beside_the_release_nothing_changes_until_every_member_is_upgraded(tmp_path):
    in_files = {"forgotten": {"send": ["orders"]}, "edited": {"send": ["orders"]}}
    with keyed_cluster(tmp_path, in_files) as cluster:
        (folder := tmp_path / "release").mkdir()
        Release(folder).install_on(*cluster.nodes)
        first, *others = cluster.start().nodes
        sdk.client(first.url, ADMIN, service="sns").create_topic(Name="orders")
        create_key(first, "before", send=["ord*"], monitor=["*"])

        def publishes(name):
            clients = [sdk.client(n.url, key(name), service="sns") for n in cluster.nodes]
            [result] = {outcome(sns.publish, TopicArn=ORDERS, Message="m") for sns in clients}
            return result

        def upgrade(node):
            stop(node.process)
            install_working_tree_on(node)
            launch_with(WITH_A_NEW_RIGHT, node)
            node.environment["QUORUMQ_FRONTS"] = "0"  # the patch reaches only this process
            cluster.start()

        def stored_rights():
            keys = key_action(first, "ListKeys")["Keys"]
            return {each["Id"]: each["Rights"] for each in keys if each["Origin"] == "cluster"}

        # The nodes that still run the release have read the file already.
        in_files["edited"] = {"send": ["orders", "topic:orders"], "polish": ["*"]}
        write_config(tmp_path, in_files)
        upgrade(first)
        wait_for_log(
            first, "forgotten in this node's settings loses the right to send on topic:ord"
        )
        create_key(first, "during", send=["orders"])
        for rights in {"send": ["topic:orders"]}, {"polish": ["*"]}:
            with pytest.raises(Refused, match="every member has been upgraded"):
                create_key(first, "too-soon", **rights)
        assert {publishes(name) for name in ("before", "during", *in_files)} == {"ok"}
        assert stored_rights()["during"] == {"send": ["orders"]}

        def has_heard_of_both(node):
            keys = {each["Id"]: each for each in key_action(node, "ListKeys")["Keys"]}
            return len(keys["edited"]["InSettingsOf"]) == 3

        wait_for(lambda: all(map(has_heard_of_both, others)), "the release to read the pings")
        assert all(node.running for node in cluster.nodes)

        for node in others:
            upgrade(node)
        create_key(first, "after", send=["orders"], polish=["*"])
        assert stored_rights() == {
            "before": {"send": ["ord*", "topic:ord*"], "monitor": ["*"]},
            "during": {"send": ["orders", "topic:orders"]},
            "after": {"send": ["orders"], "polish": ["*"]},
        }
        assert {publishes(name) for name in ("before", "during", "edited")} == {"ok"}
        assert {publishes(name) for name in ("after", "forgotten")} == {DENIED}
        for node in cluster.nodes:
            wait_for_log(node, "The key forgotten in this node's settings loses")
            assert "The key edited" not in node.log_path.read_text()
            assert "other rights" not in node.log_path.read_text()
