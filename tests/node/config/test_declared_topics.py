"""The [topics] tables of a config file, and what nodes do with them."""

import json
import signal
import tomllib

import pytest

from quorumq.chaos.harness.processes import Cluster, wait_for
from quorumq.cluster.errors import CannotRun
from quorumq.node.definitions import document
from quorumq.node.front.base.names import Account
from support import sdk
from support.operator import wait_for_log

ORDERS = "arn:aws:sns:us-east-1:000000000000:orders"


def parse(text):
    return document.parse(tomllib.loads(text), Account("0" * 12, "us-east-1"), True)


def test_dotted_fifo_names_need_no_quotes_and_queues_are_implied():
    text = "[topics.{}.subscriptions.{}]\ndead_letter_queue = 'dead.fifo'"
    found = parse(text.format("a.fifo", "b.fifo"))
    assert found == parse(text.format('"a.fifo"', '"b.fifo"'))
    assert [(each.topic, each.queue) for each in found.subscriptions] == [("a.fifo", "b.fifo")]
    implied = [(each.name, each.is_only_named) for each in found.queues]
    assert implied == [("b.fifo", True), ("dead.fifo", True)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("topics = ['a']", "Write each topic as a table"),
        ("[topics.'a b']", "a name has up to 256"),
        ("[topics.a]\nDisplayNam = 'x'", "[topics.a] is wrong: .*DisplayNam"),
        ("[topics.a]\nFifoTopic = true", "only for FIFO topics"),
        ("[topics.a.fifo]\nFifoTopic = false", "is a FIFO topic"),
        (
            "[topics.a]\nPolicy = { Statement = { Effect = 'Deny', Action = 'x' } }",
            "cannot evaluate",
        ),
        ("[topics.a]\nsubscriptions = ['b']", "as a table: [topics.a.subscriptions.QUEUE]"),
        ("[topics.a.subscriptions.'b c']", "a name has up to 80"),
        ("[topics.a.subscriptions.b.fifo]", "subscriptions.b.fifo] is wrong: .*FIFO SQS Queues"),
        ("[topics.a.subscriptions.b]\nFilterPolicy = { k = 1 }", "an object or an array"),
        ("[topics.a.subscriptions.b]\nFilterPolicy = { k = [2027-03-01] }", "must be in quotes"),
        ("[topics.a.subscriptions.b]\ndead_letter_queue = 'c d'", "invalid arn"),
    ],
)
def test_a_bad_table_is_named_with_its_fault(text, cause):
    with pytest.raises(CannotRun, match=cause.replace("[", r"\[")):
        parse(text)


@pytest.mark.nodes
def test_three_nodes_create_each_once_and_a_reload_adds_but_changes_nothing(tmp_path):
    (config := tmp_path / "declared.toml").write_text("[topics.orders.subscriptions.billing]\n")
    with Cluster(tmp_path / "nodes", flags=["--config", str(config)]) as cluster:
        node = cluster.start().nodes[0]
        sqs, sns = sdk.client(node.url), sdk.client(node.url, service="sns")
        sns.publish(TopicArn=ORDERS, Message="order 17")
        [envelope] = [json.loads(each["Body"]) for each in sdk.receive(sqs, "billing")]
        assert envelope["UnsubscribeURL"].partition("/?")[0] in [n.url for n in cluster.nodes]

        config.write_text(
            "[topics.orders]\nDisplayName = 'Orders'\n[topics.orders.subscriptions.audit]\n"
            "[topics.orders.subscriptions.billing]\ndead_letter_queue = 'dead'\n"
        )
        node.signal(signal.SIGHUP)
        wait_for_log(node, "Reloaded the declared queues and topics.")
        wait_for_log(node, "The topic orders differs from its table")
        wait_for_log(node, "The subscription of billing to orders differs")
        wait_for(lambda: len(sns.list_subscriptions()["Subscriptions"]) == 2, "the new one")
        assert sns.get_topic_attributes(TopicArn=ORDERS)["Attributes"]["DisplayName"] == ""
        logs = "".join(each.log_path.read_text() for each in cluster.nodes)
    assert "would change: RedrivePolicy: none -> dead." in logs
    assert "Cannot create" not in logs
    assert (logs.count("action=CreateTopic"), logs.count("action=Subscribe")) == (1, 2)


@pytest.mark.nodes
def test_a_reload_of_an_unchanged_file_brings_back_what_was_deleted(tmp_path):
    (config := tmp_path / "declared.toml").write_text("[topics.orders.subscriptions.billing]\n")
    with Cluster(tmp_path / "nodes", 1, flags=["--config", str(config)]) as cluster:
        [node] = cluster.start().nodes
        sqs, sns = sdk.client(node.url), sdk.client(node.url, service="sns")
        sns.delete_topic(TopicArn=ORDERS)
        sqs.delete_queue(QueueUrl="billing")

        node.signal(signal.SIGHUP)
        wait_for(lambda: sns.list_subscriptions()["Subscriptions"], "the subscription")
        sns.publish(TopicArn=ORDERS, Message="order 17")
        assert sdk.counts(sqs, "billing") == (1, 0, 0)
