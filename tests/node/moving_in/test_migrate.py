"""`quorumq migrate`, from moto under another account and from another quorumq."""

import json
import os
import signal
import subprocess
from collections import defaultdict

import pytest

from quorumq.chaos.harness.processes import Cluster, wait_for
from support import sdk
from support.migrating import THEIRS, create, take_all
from support.operator import QUORUMQ, quorumq, refusal, run

pytestmark = pytest.mark.third_party

OURS = "arn:aws:sqs:us-east-1:000000000000:"
ATTRIBUTES = {
    "count": {"DataType": "Number.int", "StringValue": "007"},
    "image": {"DataType": "Binary.png", "BinaryValue": b"\x00\xff"},
}
TRACE = "Root=1-5759e988-bd862e3fe1be46a994272793"

# It dies between the acknowledgement here and the delete there, which is the worst moment.
KILLED_MIDWAY = """
import itertools, os, signal
from quorumq.client.cli import main
from quorumq.node.moving_in.source import Source

call, deletes = Source.call, itertools.count()

def dying(source, method, queue, **parameters):
    if method == "delete_message_batch" and queue.name == "orders.fifo" and next(deletes) == 2:
        os.kill(os.getpid(), signal.SIGKILL)
    return call(source, method, queue, **parameters)

Source.call = dying
main()
"""


def attribute(sqs, name, which):
    found = sqs.get_queue_attributes(QueueUrl=name, AttributeNames=[which]).get("Attributes", {})
    return json.loads(found.get(which, "null"))


def test_forty_queues_and_a_mixed_backlog_come_whole_although_the_command_is_killed(
    moto, ours, shell, tmp_path
):
    old, bodies = sdk.client(moto), defaultdict(set)
    urls = {"dead": create(old, "dead")}
    for number in range(38):
        link = {"RedrivePolicy": {"deadLetterTargetArn": f"{THEIRS}dead", "maxReceiveCount": 9}}
        name, settings = f"q{number:02}", link if number % 3 == 0 else {}
        urls[name] = create(
            old, name, {"n": str(number)}, VisibilityTimeout=60 + number, **settings
        )
    for number, (name, url) in enumerate(urls.items()):
        bodies[name] = {
            f"{name}\nmessage {n} é 😀" for n in range(150 if name == "q01" else number % 4)
        }
        sdk.send_all(old, url, sorted(bodies[name]))
    bodies["q02"] |= (large := {letter * 200_000 for letter in "abcdefg"})
    for body in large:
        old.send_message(QueueUrl=urls["q02"], MessageBody=body)
    old.send_message(QueueUrl=urls["q03"], MessageBody="later", DelaySeconds=900)

    # Equal bodies in one group would be lost to this queue's own deduplication.
    fifo = create(old, "orders.fifo", ContentBasedDeduplication="true")
    steps = [(group, f"step {number // 2}") for number in range(30) for group in "ab"]
    for number, (group, body) in enumerate(steps):
        old.send_message(
            QueueUrl=fifo,
            MessageBody=body,
            MessageGroupId=group,
            MessageDeduplicationId=str(number),
            MessageAttributes=ATTRIBUTES,
            MessageSystemAttributes={
                "AWSTraceHeader": {"DataType": "String", "StringValue": TRACE}
            },
        )

    arguments = ["migrate", "--from", moto, "--from-profile", "old", "--messages", "--yes"]
    arguments += ["--counter-lag", "0"]
    (script := tmp_path / "killed.py").write_text(KILLED_MIDWAY)
    killed = subprocess.run([QUORUMQ[0], script, *arguments], env=os.environ | shell)
    assert killed.returncode == -signal.SIGKILL
    assert 0 < sdk.counts(ours, "orders.fifo")[0] < len(steps)
    said = quorumq(*arguments, **shell)
    assert "Still at the source in q03: 0 visible, 0 in flight, 1 delayed" in said
    assert said.count("Still at the source") == 1

    assert len(ours.list_queues()["QueueUrls"]) == 40
    for name, sent in bodies.items():
        assert {each["Body"] for each in take_all(ours, name)} == sent
    arrived = take_all(ours, "orders.fifo")
    in_groups = [(each["Attributes"]["MessageGroupId"], each["Body"]) for each in arrived]
    assert sorted(in_groups, key=lambda step: step[0]) == sorted(steps, key=lambda step: step[0])
    assert all(each["MessageAttributes"] == ATTRIBUTES for each in arrived)
    assert {each["Attributes"]["AWSTraceHeader"] for each in arrived} == {TRACE}
    assert attribute(ours, "q36", "RedrivePolicy")["deadLetterTargetArn"] == f"{OURS}dead"
    assert attribute(ours, "q36", "VisibilityTimeout") == 96
    assert ours.list_queue_tags(QueueUrl="q36")["Tags"] == {"n": "36"}


def test_the_plan_says_what_cannot_come_and_nothing_changes_before_the_answer(moto, ours, shell):
    old = sdk.client(moto)
    purge = {"Effect": "Deny", "Action": "sqs:PurgeQueue", "Resource": f"{THEIRS}jobs"}
    vpc = purge | {"Sid": "vpc", "Condition": {"StringNotEquals": {"aws:SourceVpce": "vpce-1"}}}
    allow = {"Sid": "sns", "Effect": "Allow", "Principal": {"Service": "sns.amazonaws.com"}}
    create(old, "dead")
    create(old, "unwanted")
    link = {"deadLetterTargetArn": f"{THEIRS}dead", "maxReceiveCount": 3}
    tags = {"aws:cloudformation:stack-name": "s", "team": "a"}
    policy = {"Statement": [purge, vpc, allow]}
    url = create(old, "jobs", tags, RedrivePolicy=link, Policy=policy, KmsMasterKeyId="alias/k")
    sdk.send_all(old, url, ["one"])

    arguments = ["migrate", "j*", "--from", moto, "--from-profile", "old", "--messages"]
    plan = quorumq(*arguments, "--dry-run", **shell)
    for words in (
        "RedrivePolicy: none -> dead after 3 receives",
        "jobs: Its policy is WEAKER: the Deny vpc is left out",
        "jobs: The Allow sns grants nothing",
        "jobs: A tag is left out",
        "jobs: Its KMS key is only recorded",
        "dead: It comes as a dead-letter queue",
        "could send a message to the source's dead-letter queue, dead.",
    ):
        assert words in plan
    assert shell["QUORUMQ_ENDPOINT"] in refusal(*arguments, typed="n\n", **shell)
    assert ("QueueUrls" in ours.list_queues(), sdk.counts(old, url)) == (False, (1, 0, 0))

    assert "Messages moved: 1" in quorumq(*arguments, "--counter-lag", 0, typed="y\n", **shell)
    assert len(ours.list_queues()["QueueUrls"]) == 2
    with pytest.raises(ours.exceptions.ClientError, match="AccessDenied"):
        ours.purge_queue(QueueUrl="jobs")
    assert "as they should be: 2" in quorumq(*arguments[:-1], **shell)
    assert "No queue matches J*" in refusal("migrate", "J*", *arguments[2:], **shell)


def test_from_another_quorumq_a_message_that_cannot_come_holds_back_only_its_group(
    node, ours, shell, tmp_path
):
    with Cluster(tmp_path / "source", 1) as source:
        old = sdk.client(endpoint := source.start().nodes[0].url)
        create(old, "a.fifo", ContentBasedDeduplication="true")
        create(old, "slow", DelaySeconds=900)
        old.send_message(QueueUrl="slow", MessageBody="has waited", DelaySeconds=0)
        for group, body in ("a", "first"), ("a", "x" * 2000), ("a", "third"), ("b", "other"):
            old.send_message(QueueUrl="a.fifo", MessageBody=body, MessageGroupId=group)
        old.set_queue_attributes(QueueUrl="a.fifo", Attributes={"MaximumMessageSize": "1024"})

        command = [*QUORUMQ, "migrate", "--from", endpoint, "--messages", "--follow", "--yes"]
        with subprocess.Popen(
            command, env=os.environ | shell, stdout=subprocess.PIPE, text=True
        ) as following:
            wait_for(lambda: sum(sdk.counts(old, "a.fifo")) == 2, "the messages that can come")
            wait_for(lambda: sum(sdk.counts(old, "slow")) == 0, "the other queue")
            following.send_signal(signal.SIGINT)
            assert "cannot come. It has 2,000 bytes" in following.stdout.read()
        assert following.returncode == 1
    assert sorted(each["Body"] for each in take_all(ours, "a.fifo")) == ["first", "other"]
    assert sdk.counts(ours, "slow") == (1, 0, 0)
    assert "the same cluster" in refusal("migrate", "--from", node.url, "--messages", **shell)


def test_mistakes_about_the_source_are_named(shell):
    def said(*arguments):
        return run("migrate", "--from", *arguments, **shell)[1]

    assert "no queue in its path" in said("http://127.0.0.1:1/123456789012/jobs")
    assert "(nope) could not be found" in said("http://127.0.0.1:1", "--from-profile", "nope")
    assert "needs --only-messages" in said("http://127.0.0.1:1", "--follow")
