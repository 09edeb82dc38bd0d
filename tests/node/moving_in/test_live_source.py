"""`quorumq migrate` beside traffic, outages and policies that were written for AWS."""

import json
import sys

import pytest

from quorumq.chaos.harness.processes import wait_for
from support import sdk
from support.keys import ADMIN, create_key
from support.migrating import (
    ONLY_A_ROLE_READS,
    ONLY_A_TOPIC_SENDS,
    ONLY_OVER_TLS,
    THEIR_TOPICS,
    THEIRS,
    create,
    denying,
    link_to,
    running,
    steadily,
    take_all,
)
from support.operator import QUORUMQ, quorumq, refusal, stop

pytestmark = pytest.mark.third_party


@pytest.fixture
def migrate(aws, shell):
    def migrate(*flags, run=quorumq):
        return run("migrate", "--from", aws.url, "--from-profile", "old", "--yes", *flags, **shell)

    return migrate


@pytest.fixture
def follow(aws, shell, tmp_path):
    flags = ["--from", aws.url, "--only-messages", "--follow", "--counter-lag", "0", "--yes"]
    return lambda: running([*QUORUMQ, "migrate", *flags], tmp_path, shell)


def bodies_in(sqs, name):
    return sorted(each["Body"] for each in take_all(sqs, name))


def test_two_hundred_queues_all_keep_moving_while_twenty_are_busy(aws, ours, migrate, follow):
    names = [f"q{number:03}" for number in range(200)]
    for name in names:
        create(aws.sqs, name, **{"RedrivePolicy": link_to("q000")} if name > "q019" else {})
    migrate()
    assert aws.throttled["ListQueueTags"]
    aws.calls.clear()

    def keep_busy():
        for name in names[:20]:
            aws.sqs.send_message(QueueUrl=name, MessageBody="busy")

    with steadily(keep_busy, 0.5), follow() as following:
        wait_for(lambda: all(aws.polls[name] for name in names[20:]), "a poll on every idle queue")
        for name in names[20:]:
            aws.sqs.send_message(QueueUrl=name, MessageBody="rare")
        for name in names[20:]:
            following.wait_until_it_says(f"{name}: 1 moved")
            assert bodies_in(ours, name) == ["rare"]
        assert following.interrupt() == 0
    needed = {"ListQueues", "GetQueueAttributes", "ReceiveMessage", "DeleteMessageBatch"}
    assert set(aws.calls) == needed


def test_a_run_ends_under_traffic_with_the_backlog_moved(aws, ours, migrate):
    create(aws.sqs, "busy")
    create(aws.sqs, "linked", RedrivePolicy=link_to("busy"))
    sdk.send_all(aws.sqs, "linked", backlog := [f"{number:03}" for number in range(300)])
    aws.counter_lag_s, aws.failure_rate = 60, 0.05
    with steadily(lambda: aws.sqs.send_message(QueueUrl="busy", MessageBody="new"), 0.1):
        said = migrate("--messages")
    assert "New messages still arrive in busy." in said
    assert "is empty." not in said
    assert bodies_in(ours, "linked") == backlog


def test_counters_that_lag_do_not_make_the_source_empty(aws, migrate):
    create(aws.sqs, "jobs")
    aws.sqs.send_message(QueueUrl="jobs", MessageBody="later", DelaySeconds=900)
    aws.counter_lag_s = 5
    said = migrate("--messages", "--counter-lag", 6)
    assert "jobs: 0 visible, 0 in flight, 0 delayed" in said  # in the plan
    assert "Still at the source in jobs: 0 visible, 0 in flight, 1 delayed" in said
    assert "is empty" not in said


def test_an_outage_of_the_cluster_costs_a_message_no_further_receive(
    aws, node, ours, migrate, follow
):
    create(aws.sqs, "dead")
    create(aws.sqs, "jobs", RedrivePolicy=link_to("dead") | {"maxReceiveCount": 1})
    migrate()
    with follow() as following:
        wait_for(lambda: aws.polls["jobs"], "a poll")
        stop(node.process)
        sdk.send_all(aws.sqs, "jobs", ["one", "two"])
        following.wait_until_it_says("jobs: Its messages wait for an answer")
        following.wait_until_it_says("jobs: No answer from")
        node.start()
        following.wait_until_it_says("jobs: 2 moved")
        assert following.interrupt() == 0
    assert (bodies_in(ours, "jobs"), bodies_in(ours, "dead")) == (["one", "two"], [])


def test_nothing_is_copied_from_a_queue_that_forbids_deleting(aws, ours, migrate):
    sdk.send_all(aws.sqs, create(aws.sqs, "jobs"), ["once"])
    migrate()
    aws.answers["DeleteMessageBatch"] = [(403, '{"__type": "AccessDenied"}')] * 100
    assert "Warning: jobs: Cannot use jobs" in migrate("--only-messages", "--dry-run")
    assert "could not be emptied: jobs" in migrate("--only-messages", run=refusal)
    assert sdk.counts(ours, "jobs") == (0, 0, 0)


def test_a_message_that_is_copied_but_not_deleted_is_reported(aws, ours, migrate, follow):
    sdk.send_all(aws.sqs, create(aws.sqs, "jobs"), ["once"])
    migrate()
    failed = {"Failed": [{"Id": "0", "Code": "InternalError", "SenderFault": False}]}
    aws.answers["DeleteMessageBatch"] = [(200, json.dumps(failed))] * 100
    with follow() as following:
        wait_for(lambda: sdk.counts(ours, "jobs")[0], "the copy")
        assert following.interrupt() == 1
        assert "could not be deleted from jobs at the source: 1." in following.said()


def test_a_stop_does_not_give_up_a_delete_at_its_first_failure(aws, ours, migrate, follow):
    create(aws.sqs, "jobs")
    migrate()
    with follow() as following:
        wait_for(lambda: aws.polls["jobs"], "a poll")
        aws.answers["DeleteMessageBatch"] = [(500, "")] * 9  # botocore makes three at a time
        sdk.send_all(aws.sqs, "jobs", ["once"])
        wait_for(lambda: sdk.counts(ours, "jobs")[0], "the copy")
        assert following.interrupt() == 0
    assert sdk.counts(aws.sqs, "jobs") == (0, 0, 0)


def test_a_queue_that_is_still_listed_is_not_taken_for_deleted(aws, migrate, follow):
    sdk.send_all(aws.sqs, create(aws.sqs, "jobs"), ["waiting"])
    migrate()
    aws.answers["ReceiveMessage"] = [(400, '{"__type": "QueueDoesNotExist"}')] * 100
    with follow() as following:
        following.wait_until_it_says("jobs: The source still lists it")
        assert (following.interrupt(), "is empty" in following.said()) == (1, False)


def test_only_what_was_chosen_is_called_empty(aws, migrate, follow):
    create(aws.sqs, "jobs")
    sdk.send_all(aws.sqs, create(aws.sqs, "billing"), ["waiting"])
    topic = aws.sns.create_topic(Name="orders")["TopicArn"]
    aws.sns.subscribe(TopicArn=topic, Protocol="sqs", Endpoint=f"{THEIRS}billing")
    assert "is empty" not in migrate("orders", "--messages")
    assert "No queue is chosen" in migrate("orders", "--only-messages", run=refusal)
    assert "Each chosen queue is empty." in migrate("jobs", "--messages", "--counter-lag", 0)

    with follow() as following:
        following.wait_until_it_says("Moving messages")
        create(aws.sqs, "latecomer")
        following.wait_until_it_says("The source has new queues, for another run: latecomer.")
        following.interrupt()
        assert "The source is empty" not in following.said()


def test_a_refused_message_is_not_received_until_its_fifo_group_overtakes_it(
    aws, ours, migrate, follow
):
    create(aws.sqs, "dead.fifo")
    link = link_to("dead.fifo") | {"maxReceiveCount": 2}
    create(aws.sqs, "steps.fifo", RedrivePolicy=link, ContentBasedDeduplication="true")
    for body in (bodies := ["first", "x" * 2000, "third"]):
        aws.sqs.send_message(QueueUrl="steps.fifo", MessageBody=body, MessageGroupId="g")
    migrate()
    ours.set_queue_attributes(QueueUrl="steps.fifo", Attributes={"MaximumMessageSize": "1024"})
    with follow() as following:
        following.wait_until_it_says("steps.fifo: It waits for a message that cannot come.")
        ours.set_queue_attributes(QueueUrl="steps.fifo", Attributes={"MaximumMessageSize": "4096"})
        following.wait_until_it_says("steps.fifo: 3 moved")
        assert following.interrupt() == 0
    assert [each["Body"] for each in take_all(ours, "steps.fifo")] == bodies


def test_a_copied_message_that_becomes_a_dead_letter_is_not_copied_again(
    aws, ours, migrate, follow
):
    create(aws.sqs, "dead")
    create(aws.sqs, "jobs", RedrivePolicy=link_to("dead") | {"maxReceiveCount": 1})
    migrate()
    with follow() as following:
        wait_for(lambda: aws.polls["jobs"] and aws.polls["dead"], "the polls")
        failed = {"Failed": [{"Id": "0", "Code": "ReceiptHandleIsInvalid", "SenderFault": True}]}
        aws.answers["DeleteMessageBatch"] = [(200, json.dumps(failed))]
        sdk.send_all(aws.sqs, "jobs", ["once"])
        following.wait_until_it_says("dead: 1 moved")
        assert following.interrupt() == 0
    assert (bodies_in(ours, "jobs"), bodies_in(ours, "dead")) == (["once"], [])


def test_credentials_that_have_expired_are_a_failure_like_any_other(aws, migrate, tmp_path):
    found = {"Version": 1, "AccessKeyId": "a", "SecretAccessKey": "s", "SessionToken": "t"}
    (cached := tmp_path / "cached").write_text(
        json.dumps(found | {"Expiration": "2020-01-01T00:00:00Z"})
    )
    (tmp_path / "aws-config").write_text(f"[profile old]\ncredential_process = cat {cached}")
    assert "still expired" in migrate(run=refusal)


def test_a_passing_error_is_not_taken_for_a_source_without_topics(aws, migrate):
    create(aws.sqs, "jobs")
    aws.sns.create_topic(Name="orders")
    aws.answers["ListTopics"] = [(500, ""), (502, "Bad Gateway"), (503, "<html>")] * 2
    assert "Topics created or changed: 1" in migrate()


def test_nor_is_one_that_lasts(aws, migrate):
    create(aws.sqs, "jobs")
    aws.answers["ListTopics"] = [(500, "")] * 1000
    assert "--no-topics" in migrate(run=refusal)
    assert "Queues created or changed: 1" in migrate("--no-topics")


def test_the_plan_says_whom_each_deny_will_stop_and_who_cannot_send_here(aws, node, migrate):
    def allowing(service, source):
        condition = {"ArnEquals": {"aws:SourceArn": source}}
        statement = {"Sid": "In", "Effect": "Allow", "Principal": {"Service": service}}
        return {"Statement": [statement | {"Condition": condition}]}

    create_key(node, "worker-1", consume=["*"])
    workers = {"StringNotLike": {"aws:PrincipalArn": "arn:aws:iam::123456789012:user/worker-*"}}
    not_services = {"Bool": {"aws:PrincipalIsAWSService": "false"}}
    outside = {"NotIpAddress": {"aws:SourceIp": "10.0.0.0/8"}}
    foreign = "arn:aws:sns:us-east-1:999999999999:orders"
    policies = {
        "role": ONLY_A_ROLE_READS,
        "tls": ONLY_OVER_TLS,
        "topic": ONLY_A_TOPIC_SENDS,
        "users": denying("Users", "sqs:ReceiveMessage", workers),
        "service": denying("Keys", "sqs:SendMessage", not_services),
        "network": denying("Outside", "sqs:*Message", outside),
        "uploads": allowing("s3.amazonaws.com", "arn:aws:s3:::bucket"),
        "foreign": allowing("sns.amazonaws.com", foreign),
        "own": allowing("sns.amazonaws.com", f"{THEIR_TOPICS}orders"),
    }
    topic = aws.sns.create_topic(Name="orders")["TopicArn"]
    for name, policy in policies.items():
        create(aws.sqs, name, Policy=policy)
        aws.sns.subscribe(TopicArn=topic, Protocol="sqs", Endpoint=THEIRS + name)

    lines = migrate("--dry-run").splitlines()
    warnings = [line.removeprefix("Warning: ") for line in lines if line.startswith("Warning: ")]
    for start in (
        "role: The Deny Consumers stops every key from DeleteMessage, ReceiveMessage. No key is",
        "tls: The Deny Tls stops every key from every action, since the cluster is reached by",
        "topic: The Deny Producers stops every key from SendMessage.",
        "users: The Deny Users stops every key but worker-*, worker-1 from ReceiveMessage.",
        "service: The Deny Keys stops every key from SendMessage.",
        "network: The Deny Outside stops every key from DeleteMessage, ReceiveMessage, "
        "SendMessage, at some addresses. It stops the copies from orders",
        "uploads: The Allow In grants nothing. arn:aws:s3:::bucket, s3.amazonaws.com cannot send",
        f"foreign: The Allow In grants nothing. {foreign} cannot send to the cluster.",
        "own: The Allow In grants nothing. The cluster's own topics need none.",
    ):
        assert any(each.startswith(start) for each in warnings), (start, warnings)
    assert [each.split(":")[0] for each in warnings if "No key could" in each] == ["role", "tls"]
    assert [each.split(":")[0] for each in warnings if "the copies" in each] == ["network"]


def test_no_message_moves_where_no_key_could_read_it_and_the_others_move(
    aws, node, ours, migrate, follow, shell
):
    bucket = {"ArnNotLike": {"aws:SourceArn": "arn:aws:s3:::bucket"}}
    policies = {"role": ONLY_A_ROLE_READS, "tls": ONLY_OVER_TLS, "topic": ONLY_A_TOPIC_SENDS}
    policies |= {"bucket": denying("S3", "sqs:SendMessage", bucket), "plain": ""}
    not_services = {"Bool": {"aws:PrincipalIsAWSService": "false"}}
    policies |= {"undelivered": ONLY_A_TOPIC_SENDS, "shut": denying("K", "sqs:Send*", not_services)}
    for name, policy in policies.items():
        sdk.send_all(aws.sqs, create(aws.sqs, name, Policy=policy), [name])
    topic = aws.sns.create_topic(Name="orders")["TopicArn"]
    link = {"RedrivePolicy": json.dumps({"deadLetterTargetArn": f"{THEIRS}undelivered"})}
    aws.sns.subscribe(TopicArn=topic, Protocol="sqs", Endpoint=f"{THEIRS}topic", Attributes=link)

    said = migrate("--messages", "--counter-lag", 0, run=refusal)
    assert "could not be emptied: role, shut, tls." in said
    for name in "plain", "topic", "undelivered", "bucket":
        assert bodies_in(ours, name) == [name]
    for name in "shut", "role", "tls":
        [message] = sdk.receive(aws.sqs, name, VisibilityTimeout=0)
        assert message["Attributes"]["ApproximateReceiveCount"] == "1"
    assert "SecureTransport" in quorumq("export", **shell)

    with follow() as following:
        following.wait_until_it_says("role, tls: No key could receive")
        for_a_key = json.dumps(ONLY_A_ROLE_READS).replace("123456789012:role", "000000000000:user")
        ours.set_queue_attributes(QueueUrl="role", Attributes={"Policy": for_a_key})
        packer = sdk.client(node.url, create_key(node, "packer", consume=["role"]))
        following.wait_until_it_says("role: 1 moved")
        assert following.interrupt() == 1
    assert bodies_in(packer, "role") == ["role"]


def test_the_sources_credentials_are_found_without_the_clusters_variables(
    moto, node, shell, tmp_path
):
    create(sdk.client(moto), "jobs")
    (program := tmp_path / "credentials.py").write_text(f"""
import json, os, pathlib
pathlib.Path({str(tmp_path / "seen")!r}).write_text(json.dumps(dict(os.environ)))
print(json.dumps({{"Version": 1, "AccessKeyId": "old", "SecretAccessKey": "old"}}))
""")
    (tmp_path / "aws-config").write_text(f"""
[profile base]
credential_process = {sys.executable} {program}
[profile role]
role_arn = arn:aws:iam::123456789012:role/migrator
source_profile = base
region = us-east-1
endpoint_url = {moto}
""")
    shell |= {"AWS_ENDPOINT_URL": node.url, "AWS_ENDPOINT_URL_STS": node.url}
    shell |= {"QUORUMQ_CLUSTER_SECRET": "the cluster's"}
    said = quorumq("migrate", "--from", moto, "--from-profile", "role", "--yes", **shell)
    assert "Queues created or changed: 1" in said
    seen = json.loads((tmp_path / "seen").read_text())
    assert not {*ADMIN, node.url, "the cluster's", "eu-north-1"} & set(seen.values())


def test_a_source_behind_a_proxy_is_never_called_directly(aws, shell, ours):
    create(aws.sqs, "jobs")
    same_arn = {"Attributes": {"QueueArn": "arn:aws:sqs:us-east-1:000000000000:jobs"}}
    aws.answers["GetQueueAttributes"] = [(200, json.dumps(same_arn))]
    shell |= {"http_proxy": aws.url, "no_proxy": "", "NO_PROXY": ""}
    quorumq("migrate", "--from", "http://127.0.0.1:1", "--yes", **shell)
    assert aws.calls[""] == 1  # the look at /healthz
    assert len(ours.list_queues()["QueueUrls"]) == 1
