"""The whole guide, under traffic on every queue, from a source that throttles, lags and fails."""

import itertools
import json
from collections import defaultdict

import pytest

from quorumq.chaos.harness.processes import wait_for
from support import sdk
from support.keys import ADMIN
from support.manual import blocks_in, with_our_commands
from support.migrating import (
    ONLY_A_ROLE_READS,
    ONLY_A_TOPIC_SENDS,
    THEIR_TOPICS,
    THEIRS,
    create,
    link_to,
    running,
    steadily,
)

pytestmark = pytest.mark.third_party

QUEUES = ["orders", "orders-dead", "orders-billing", "orders-steps.fifo"]
COUNTER_LAG_S = 4  # AWS's minute, shortened for both sides


class Team:
    """Producers and consumers, each on one side of the migration."""

    def __init__(self, aws):
        self.sent, self.received = defaultdict(list), defaultdict(list)
        self.producers, self.consumers = (aws.sqs, aws.sns, THEIR_TOPICS), aws.sqs
        self.is_fifo_paused, self.rounds, self._numbers = False, 0, itertools.count()

    def produce(self):
        (sqs, sns, topics), body = self.producers, f"message {next(self._numbers)}"
        for name in "orders", "orders-dead":
            sqs.send_message(QueueUrl=name, MessageBody=body)
            self.sent[name].append(body)
        sns.publish(TopicArn=f"{topics}orders", Message=body)
        self.sent["orders-billing"].append(body)
        if not self.is_fifo_paused:
            sqs.send_message(QueueUrl="orders-steps.fifo", MessageBody=body, MessageGroupId="g")
            self.sent["orders-steps.fifo"].append(body)
        self.rounds += 1

    def consume(self):
        sqs = self.consumers
        for name in QUEUES:
            if messages := sdk.receive(sqs, name):
                sdk.delete_all(sqs, name, messages)
                self.received[name] += [each["Body"] for each in messages]

    def wait_for_a_new_round(self):
        rounds = self.rounds
        wait_for(lambda: self.rounds > rounds + 1, "the producers")

    def wait_for_what_is_sent(self):
        due = {name: set(bodies) for name, bodies in self.sent.items()}
        wait_for(lambda: all(due[name] <= set(self.received[name]) for name in QUEUES), "arrivals")


def set_up(aws):
    create(aws.sqs, "orders-dead")
    create(aws.sqs, "orders", RedrivePolicy=link_to("orders-dead"), Policy=ONLY_A_ROLE_READS)
    create(aws.sqs, "orders-billing", Policy=ONLY_A_TOPIC_SENDS)
    create(aws.sqs, "orders-steps.fifo", ContentBasedDeduplication="true")
    create(aws.sqs, "obsolete")
    for name in "orders", *(f"topic-{number}" for number in range(30)):
        aws.sns.create_topic(Name=name, Tags=[{"Key": "team", "Value": "shop"}])
    aws.sns.subscribe(
        TopicArn=f"{THEIR_TOPICS}orders",
        Protocol="sqs",
        Endpoint=f"{THEIRS}orders-billing",
        Attributes={"RawMessageDelivery": "true"},
    )
    aws.counter_lag_s, aws.failure_rate = COUNTER_LAG_S - 1, 0.05


def key_in(output):
    variables = dict(line.split("=") for line in output.splitlines() if line.startswith("AWS_"))
    return variables["AWS_ACCESS_KEY_ID"], variables["AWS_SECRET_ACCESS_KEY"]


def test_the_guide_takes_a_team_to_the_cluster_and_no_message_waits_or_is_lost(
    aws, node, shell, tmp_path
):
    set_up(aws)
    team, environment = Team(aws), with_our_commands(**shell)
    guide = "".join(blocks_in("from-aws.md", "sh"))
    lines = iter(guide.replace("https://sqs.eu-west-1.amazonaws.com", aws.url).splitlines())

    def start_next():
        line = next(lines)
        lag = f" --counter-lag {COUNTER_LAG_S}" if "--only-messages" in line else ""
        return running(["sh", "-c", f"exec {line}{lag}"], tmp_path, environment)

    def run_next():
        with start_next() as step:
            assert step.process.wait(120) == 0
            return step.said()

    with steadily(team.consume, 0.1):
        with steadily(team.produce, 0.2):
            assert "orders: No key could receive and delete its messages" in run_next()
            assert "Topics created or changed: 31" in run_next()
            assert aws.throttled["ListTagsForResource"]
            shop, packer = key_in(run_next()), key_in(run_next())
            assert "Queues created or changed: 1" in run_next() + run_next() + run_next()
            [warning] = [line for line in run_next().splitlines() if line.startswith("Warning")]
            assert "orders: At the source, the Deny Consumers also stops this command" in warning

            team.consumers = sdk.client(node.url, packer)
            team.wait_for_a_new_round()
            with start_next() as following:
                team.wait_for_what_is_sent()
                aws.sqs.delete_queue(QueueUrl="obsolete")
                following.wait_until_it_says("obsolete: It is deleted at the source.")
                aws.is_down = True
                following.wait_until_it_says("At the source: Connection was closed")
                aws.is_down = False
                team.wait_for_what_is_sent()

                team.is_fifo_paused = True
                following.wait_until_it_says("orders-steps.fifo: It is empty at the source.")
                sqs, sns = (sdk.client(node.url, shop, service=name) for name in ("sqs", "sns"))
                team.producers = sqs, sns, "arn:aws:sns:us-east-1:000000000000:"
                team.wait_for_a_new_round()
                team.is_fifo_paused = False
                following.wait_until_it_says("The source is empty now.")
                assert following.interrupt() == 0
                assert all(f"\n{name}: " in following.said() for name in QUEUES)

            assert "The source is empty." in run_next()
            assert "Create" not in run_next() + run_next() + run_next()
        team.wait_for_what_is_sent()

    assert list(lines) == []
    assert team.received["orders-steps.fifo"] == team.sent["orders-steps.fifo"]
    for name in QUEUES:
        assert sorted(team.received[name]) == sorted(team.sent[name])
        assert sdk.counts(aws.sqs, name) == (0, 0, 0)
    found = sdk.client(node.url, ADMIN).get_queue_attributes(
        QueueUrl="orders", AttributeNames=["All"]
    )
    assert "user/packer" in json.dumps(found["Attributes"]["Policy"])
