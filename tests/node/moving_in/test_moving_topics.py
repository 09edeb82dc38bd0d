"""Topics in `quorumq export`, `apply` and `migrate`."""

import json
import threading
import tomllib
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import tomli_w

from quorumq.chaos.harness.processes import HOST, Cluster
from quorumq.node.moving_in.source import sns_url
from support import sdk
from support.keys import ADMIN
from support.operator import quorumq, refusal
from support.release import FIRST_RELEASE, Release

pytestmark = pytest.mark.third_party

THEIRS = "arn:aws:sqs:us-east-1:123456789012:"
ORDERS = "arn:aws:sns:us-east-1:000000000000:orders"


def denying(action, **more):
    return json.dumps({"Statement": [{"Effect": "Deny", "Action": action, **more}]})


@pytest.fixture
def sns(node):
    return sdk.client(node.url, ADMIN, service="sns")


@pytest.fixture
def apply(shell, tmp_path):
    def apply(document, *flags, run=quorumq):
        (path := tmp_path / "topics.toml").write_text(tomli_w.dumps(document))
        return run("apply", path, *flags, **shell)

    return apply


def exported(shell, *patterns):
    document = tomllib.loads(quorumq("export", *patterns, **shell))
    return {name: tables for name, tables in document.items() if name in ("queues", "topics")}


def test_what_is_applied_is_exported_although_its_policies_forbid_subscribing(
    apply, shell, ours, sns
):
    only_the_topic = {"ArnNotEquals": {"aws:SourceArn": ORDERS}}
    billing = {"RawMessageDelivery": True, "dead_letter_queue": "dead"}
    document = {
        "queues": {"billing": {"Policy": denying("sqs:SendMessage", Condition=only_the_topic)}},
        "topics": {
            "orders": {
                "DisplayName": "007",
                "Policy": denying("sns:Subscribe"),
                "tags": {"é k": "v"},
                "subscriptions": {"billing": billing},
            },
            "steps.fifo": {"ContentBasedDeduplication": True, "subscriptions": {"a.fifo": {}}},
        },
    }
    assert "Subscriptions created or changed: 2" in apply(document)
    found = exported(shell)
    assert found["topics"] == document["topics"]
    assert list(found["queues"]) == ["a.fifo", "billing", "dead"]
    assert apply(found).count("as they should be") == 3
    sns.publish(TopicArn=ORDERS, Message="order 17")
    assert sdk.counts(ours, "billing") == (1, 0, 0)


def test_apply_makes_them_match_deletes_none_and_asks_before_it_lifts_a_deny(
    apply, node, shell, sns
):
    settings = {"DisplayName": "Old", "Policy": denying("sns:DeleteTopic")}
    sns.create_topic(Name="orders", Attributes=settings, Tags=[{"Key": "old", "Value": "1"}])
    nested = {"FilterPolicy": '{"a": {"b": [1]}}', "FilterPolicyScope": "MessageBody"}
    flat = {"FilterPolicy": '{"a": [1]}'}
    before = {
        "to-flat": nested | {"RawMessageDelivery": "true"},
        "to-nested": flat,
        "to-none": nested,
        "hidden-scope": {"FilterPolicyScope": "MessageBody"},
        "no-table": flat,
    }
    arns = {sdk.subscribe(sns, ORDERS, queue, **its) for queue, its in before.items()}

    after = {"to-flat": flat, "to-nested": nested, "to-none": {}, "hidden-scope": flat}
    table = {"tags": {"new": "2"}, "subscriptions": after}
    asked = apply({"topics": {"orders": table}}, run=refusal)
    assert "The policy of topic orders loses or changes a Deny." in asked
    assert "Without its filter, to-none will get every message" in asked
    changes_before = node.log_path.read_text().count("Audit:")
    apply({"topics": {"orders": table}}, "--yes")
    # Each subscription changes in one step, so no filter is lifted for a moment.
    changes = node.log_path.read_text().split("Audit:")[changes_before + 1 :]
    for queue in after:
        assert sum(queue in each and "Subscription" in each for each in changes) == 1
    table["subscriptions"] = after | {"no-table": flat}
    assert exported(shell, "ord*") == {"queues": {}, "topics": {"orders": table}}
    assert {each["SubscriptionArn"] for each in sns.list_subscriptions()["Subscriptions"]} == arns


def test_apply_asks_before_it_makes_a_subscription_whose_copies_would_be_dropped(apply, sns):
    queues = {"small": {"MaximumMessageSize": 1024}, "shut": {"Policy": denying("sqs:SendMessage")}}
    topics = {"orders": {"subscriptions": {"small": {}, "shut": {}, "plain": {}}}}
    asked = apply({"queues": queues, "topics": topics}, run=refusal)
    assert "small takes up to 1,024 bytes" in asked
    assert "The policy of shut stops all copies from topic orders" in asked
    assert (asked.count("Warning"), sns.list_topics()["Topics"]) == (2, [])


def test_a_topic_comes_with_its_queues_and_what_cannot_come_is_listed(moto, shell, ours, sns):
    old_sqs, old = sdk.client(moto), sdk.client(moto, service="sns")
    for name in "billing", "dead", "unwanted", "picky":
        old_sqs.create_queue(QueueName=name)
    topic = old.create_topic(Name="orders", Tags=[{"Key": "team", "Value": "shop"}])["TopicArn"]
    old.create_topic(Name="other")
    old.create_topic(Name="orders.fifo", Attributes={"FifoTopic": "true"})
    deny = {"Effect": "Deny", "Action": "sns:DeleteTopic", "Resource": topic}
    vpc = deny | {"Sid": "vpc", "Condition": {"StringNotEquals": {"aws:SourceVpce": "vpce-1"}}}
    policy = json.dumps({"Statement": [deny, vpc]})
    old.set_topic_attributes(TopicArn=topic, AttributeName="Policy", AttributeValue=policy)
    billing = {"FilterPolicy": '{"account": ["123456789012"]}', "RawMessageDelivery": "true"}
    link = {"RedrivePolicy": json.dumps({"deadLetterTargetArn": f"{THEIRS}dead"})}
    for protocol, endpoint, attributes in [
        ("sqs", f"{THEIRS}billing", billing | link),
        ("sqs", f"{THEIRS}picky", {"FilterPolicy": '{"a": [{"prefix": 7}]}'}),
        ("sqs", f"{THEIRS}gone", {}),
        ("sqs", "arn:aws:sqs:us-east-1:999999999999:unwanted", {}),
        ("email", "ada@example.com", {}),
    ]:
        old.subscribe(TopicArn=topic, Protocol=protocol, Endpoint=endpoint, Attributes=attributes)

    arguments = ["migrate", "orders*", "--from", moto, "--from-profile", "old", "--yes"]
    said = quorumq(*arguments, **shell)
    for words in (
        "topic orders: Its policy is WEAKER: the Deny vpc is left out",
        "The email subscription of ada@example.com is left out",
        "999999999999:unwanted is left out, as that queue is in another account",
        "as the source has no queue gone",
        "The subscription of picky is left out. Invalid parameter: FilterPolicy",
        "billing: It comes for a topic's subscription",
    ):
        assert words in said
    assert "grants nothing" not in said

    found = exported(shell)
    assert (list(found["queues"]), found["topics"]["orders.fifo"]) == (["billing", "dead"], {})
    assert list(found["topics"]) == ["orders", "orders.fifo"]
    assert found["topics"]["orders"]["tags"] == {"team": "shop"}
    expected = billing | {"RawMessageDelivery": True, "dead_letter_queue": "dead"}
    assert found["topics"]["orders"]["subscriptions"] == {"billing": expected}
    with pytest.raises(sns.exceptions.AuthorizationErrorException):
        sns.delete_topic(TopicArn=ORDERS)
    assert "created or changed" not in quorumq(*arguments, **shell)


def test_topics_come_from_another_quorumq_but_not_from_the_same(node, shell, tmp_path):
    with Cluster(tmp_path / "source", 1) as source:
        old = sdk.client(url := source.start().nodes[0].url, service="sns")
        old.create_topic(Name="orders", Attributes={"SignatureVersion": "2"})
        assert "Warning" not in quorumq("migrate", "--from", url, "--yes", **shell)
        assert exported(shell) == exported({}, "--endpoint", url)
    assert "the same cluster" in refusal("migrate", "--from", node.url, **shell)


@pytest.mark.parametrize(
    ("status", "answer"),
    [
        (403, "<ErrorResponse><Error><Code>AuthorizationError</Code></Error></ErrorResponse>"),
        (404, "The requested resource could not be found."),
        (200, "<html></html>"),
    ],
)
def test_a_source_that_lists_no_topics_still_gives_its_queues(shell, status, answer):
    class OnlySqs(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            is_sqs = "X-Amz-Target" in self.headers
            for_any_action = {"QueueUrls": [f"{url}/queue/jobs"], "Attributes": {}}
            self.send_response(200 if is_sqs else status)
            self.end_headers()
            self.wfile.write((json.dumps(for_any_action) if is_sqs else answer).encode())

    with HTTPServer((HOST, 0), OnlySqs) as server:
        url = f"http://{HOST}:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            said = quorumq("migrate", "--from", url, "--from-profile", "old", "--yes", **shell)
        finally:
            server.shutdown()
    assert "Warning: No topic is copied. Cannot list the topics at" in said
    assert "Queues created or changed: 1" in said


def test_a_release_without_topics_can_be_migrated_from(shell, tmp_path):
    with Cluster(tmp_path / "source", 1) as source:
        Release(tmp_path, FIRST_RELEASE).install_on(*source.nodes)
        sdk.client(url := source.start().nodes[0].url).create_queue(QueueName="jobs")
        assert "No topic is copied" in quorumq("migrate", "--from", url, "--yes", **shell)
    assert exported(shell) == {"queues": {"jobs": {}}}


def test_on_aws_sns_has_a_host_of_its_own():
    for sqs, expected in {
        "https://sqs.eu-west-1.amazonaws.com": "https://sns.eu-west-1.amazonaws.com",
        "https://vpce-1.sqs.us-east-2.vpce.amazonaws.com": "https://sns.us-east-2.amazonaws.com",
        "https://sqs.cn-north-1.amazonaws.com.cn": "https://sns.cn-north-1.amazonaws.com.cn",
        "http://localhost:4566": "http://localhost:4566",
    }.items():
        assert sns_url(sqs) == expected
