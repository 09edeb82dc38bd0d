import json
import signal

import pytest
from botocore.exceptions import ClientError

from quorumq.chaos.harness.processes import Cluster
from support.keys import ADMIN, ADMIN_ENVIRONMENT, as_json, key, keyed_cluster, outcome
from support.protocols import arn_of
from support.sdk import client, counts, new_queue

DENIED = "AccessDenied"
USER, ROOT = "arn:aws:iam::000000000000:user/", "arn:aws:iam::000000000000:root"
EVERYONE = {"admin", "owner", "send"}


def deny(**elements):
    return json.dumps({"Version": "2012-10-17", "Statement": [{"Effect": "Deny", **elements}]})


def when(operator, condition_key, value):
    return {"Condition": {operator: {condition_key: value}}}


def set_policy(sqs, url, policy):
    sqs.set_queue_attributes(QueueUrl=url, Attributes={"Policy": policy})


def policy_of(sqs, url):
    answer = sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["Policy"])
    return answer.get("Attributes", {}).get("Policy")


def sending(sqs, url):
    return outcome(sqs.send_message, QueueUrl=url, MessageBody="x")


def test_an_allow_is_stored_and_returned_and_grants_nothing(sqs, admin, queue, port):
    allow = {"Effect": "Allow", "Principal": "*", "Action": "sqs:*", "Resource": "*"}
    from_a_topic = allow | when("ArnEquals", "aws:SourceArn", "arn:aws:sns:us-east-1:1:topic")
    policy = json.dumps({"Statement": [allow, from_a_topic]}, indent=2)
    url = queue(Policy=policy)
    assert policy_of(admin, url) == policy

    admin.add_permission(QueueUrl=url, Label="all", AWSAccountIds=["0" * 12], Actions=["*"])
    assert [sending(sqs[each], url) for each in ("send", "consume", "nobody")] == [
        "ok",
        DENIED,
        DENIED,
    ]
    assert as_json(port, "SendMessage", QueueUrl=url, MessageBody="x").send().status == 403


@pytest.mark.parametrize(
    ("elements", "denied"),
    [
        ({"Principal": "*", "Action": "*", "Resource": "*"}, EVERYONE),
        ({"Principal": {"AWS": "000000000000"}}, EVERYONE),
        ({"Principal": {"AWS": ROOT}}, EVERYONE),
        ({"Principal": {"AWS": [USER + "send", USER + "team/owner"]}}, {"send", "owner"}),
        ({"Principal": {"AWS": "111111111111", "Service": "sns.amazonaws.com"}}, set()),
        ({"NotPrincipal": {"AWS": USER + "send"}}, {"admin", "owner"}),
        ({"NotPrincipal": {"AWS": [USER + "send", ROOT]}}, {"owner"}),
        ({"Action": "SQS:send*"}, EVERYONE),
        ({"Action": "sqs:SendMessage"}, EVERYONE),
        ({"Action": ["sqs:ReceiveMessage", "sqs:PurgeQueue"]}, set()),
        ({"NotAction": "sqs:SendMessage"}, set()),
        ({"NotAction": "sqs:ReceiveMessage"}, EVERYONE),
        ({"Resource": "arn:aws-cn:sqs:cn-north-1:000000000000:our?-*"}, EVERYONE),
        ({"Resource": "arn:aws:sqs:*"}, EVERYONE),
        ({"Resource": "arn:aws:sqs:*:*:other-*"}, set()),
        ({"NotResource": "arn:aws:sqs:*:*:other-*"}, EVERYONE),
        (when("Bool", "aws:SecureTransport", False), EVERYONE),
        (when("BoolIfExists", "aws:SecureTransport", "true"), set()),
        (when("IpAddress", "aws:SourceIp", ["::1", "127.0.0.0/8"]), EVERYONE),
        (when("NotIpAddress", "aws:SourceIp", "127.0.0.0/8"), set()),
        (when("NotIpAddress", "aws:SourceIp", "192.0.2.0/24"), EVERYONE),
        (when("StringEquals", "aws:username", "send"), {"send"}),
        (when("StringNotEquals", "aws:username", ["send", "admin"]), {"owner"}),
        (when("StringNotEquals", "aws:PrincipalAccount", "000000000000"), set()),
        (when("ArnNotLike", "aws:PrincipalArn", "arn:aws:iam::*:user/ow*"), {"admin", "send"}),
        ({"Principal": {"AWS": USER + "send"}, **when("StringLike", "aws:username", "o*")}, set()),
    ],
    ids=lambda value: json.dumps(value) if isinstance(value, dict) else "",
)
def test_a_deny_stops_exactly_those_it_names(sqs, admin, queue, elements, denied):
    url = queue(Policy=deny(**elements))
    batch = {"QueueUrl": url, "Entries": [{"Id": "a", "MessageBody": "x"}]}
    for key_id in EVERYONE:
        expected = DENIED if key_id in denied else "ok"
        assert sending(sqs[key_id], url) == expected, key_id
        assert outcome(sqs[key_id].send_message_batch, **batch) == expected, key_id
    assert counts(admin, url)[0] == 2 * len(EVERYONE - denied)


@pytest.mark.parametrize(
    ("policy", "named"),
    [
        (deny(**when("StringEquals", "aws:SourceVpce", "vpce-1")), "aws:SourceVpce"),
        (deny(**when("DateLessThan", "aws:CurrentTime", "2030-01-01")), "aws:CurrentTime"),
        (deny(**when("ForAllValues:StringEquals", "aws:username", "a")), "aws:username"),
        (deny(**when("StringEquals", "aws:username", "${aws:userid}")), "${aws:userid}"),
        (deny(**when("IpAddress", "aws:SourceIp", "the office")), "the office"),
        (deny(**when("Bool", "aws:SecureTransport", "no")), "aws:SecureTransport"),
        (deny(Condition="always"), "always"),
        (deny(Principal={"AWS": "arn:aws:iam::000000000000:role/web"}), "role/web"),
        (deny(Principal={"AWS": USER + "*"}), "user/*"),
        (deny(Principal={"AWS": "send"}), "principal send"),
        (deny(Principal={"aws": "*"}), "principal aws"),
        (deny(Principal={}), "{}"),
        (deny(Action="SendMessage"), "action SendMessage"),
        (deny(Action="sqs:RecieveMessage"), "sqs:RecieveMessage"),
        (deny(Action=[]), "[]"),
        (deny(Action="*", NotAction="*"), "NotAction"),
        (deny(Actions="*"), "Actions"),
        (deny(Resource="jobs"), "resource jobs"),
        (deny(Effect="deny"), "Effect deny"),
        (deny().replace("Statement", "Statements"), "Statements"),
        ('{"Statement": {"Effect": "Deny"}, "Statement": []}', "two elements named Statement"),
    ],
)
def test_a_deny_that_could_not_be_enforced_is_refused(admin, queue, policy, named):
    url = queue()
    with pytest.raises(ClientError, match="InvalidAttributeValue") as refusal:
        set_policy(admin, url, policy)
    assert named in str(refusal.value)
    assert policy_of(admin, url) is None
    creation = {"QueueName": "ours-never", "Attributes": {"Policy": policy}}
    assert outcome(admin.create_queue, **creation) == "InvalidAttributeValue"


def test_only_the_administrator_can_lift_a_deny_of_everything(sqs, admin, queue):
    url = queue(Policy=deny(Sid="all"))
    assert outcome(sqs["owner"].remove_permission, QueueUrl=url, Label="all") == DENIED
    assert outcome(sqs["owner"].delete_queue, QueueUrl=url) == DENIED
    assert outcome(set_policy, sqs=sqs["owner"], url=url, policy="") == DENIED

    set_policy(admin, url, "")
    assert sending(sqs["owner"], url) == "ok"


def test_a_node_that_has_not_yet_heard_of_a_change_obeys_it(locked):
    behind = locked.followers()[0]
    admin = client(next(node for node in locked.nodes if node is not behind).url, ADMIN)
    url = new_queue(admin)
    send = as_json(behind.port, "SendMessage", QueueUrl=url, MessageBody="x")
    for policy, status in [(deny(), 403), ("", 200)] * 3:
        behind.signal(signal.SIGSTOP)
        try:
            set_policy(admin, url, policy)
            finish = send.signed().begin()
        finally:
            behind.signal(signal.SIGCONT)
        assert finish().status == status
        for node in locked.nodes:
            assert (
                as_json(node.port, "ListDeadLetterSourceQueues", QueueUrl=url)
                .signed()
                .send()
                .status
                == status
            )
    assert counts(admin, url)[0] == 3


def test_a_deny_reaches_waiting_polls_and_the_message_goes_to_another(admin, queue, port):
    url, polls = queue(), []
    poll = as_json(port, "ReceiveMessage", QueueUrl=url, WaitTimeSeconds=20)
    for key_id in ["consume"] * 4 + ["owner"]:
        polls.append(poll.signed(key(key_id)).begin())
        counts(admin, url)  # it follows the poll to the leader

    set_policy(admin, url, deny(Principal={"AWS": USER + "consume"}, Resource=arn_of(url)))
    admin.send_message(QueueUrl=url, MessageBody="for the owner")
    *others, owners = (finish() for finish in polls)
    assert not any("for the owner" in reply.text for reply in others)
    assert "for the owner" in owners.text


def test_plain_http_cannot_pass_for_tls(queue, port):
    url = queue(Policy=deny(**when("Bool", "aws:SecureTransport", "false")))
    request = as_json(port, "SendMessage", QueueUrl=url, MessageBody="x").signed()
    request.headers["X-Forwarded-Proto"] = "https"
    request.target = f"https://127.0.0.1:{port}/"
    assert request.send().outcome == (403, DENIED)


@pytest.mark.nodes
def test_a_request_to_an_https_public_url_counts_as_tls(tmp_path):
    with keyed_cluster(tmp_path, {}, 1, ["--public-url", "https://queues.example"]) as cluster:
        [node] = cluster.start().nodes
        tls_only = deny(Action="sqs:SendMessage", **when("Bool", "aws:SecureTransport", "false"))
        url = new_queue(client(node.url, ADMIN), Policy=tls_only)
        for headers, status in (
            ({}, 403),
            ({"Host": "queues.example"}, 200),
            ({"Host": "queues.example", "X-Forwarded-Proto": "https"}, 200),
            ({"Host": "queues.example", "X-Forwarded-Proto": "http"}, 403),
        ):
            request = as_json(node.port, "SendMessage", QueueUrl=url, MessageBody="x")
            request.headers |= headers
            assert request.signed().send().status == status, headers


@pytest.mark.nodes
def test_policies_set_without_keys_take_effect_once_there_are_keys(tmp_path):
    with Cluster(tmp_path, size=1) as cluster:
        [node] = cluster.start().nodes
        admin = client(node.url, ADMIN)
        unevaluable = deny(**when("StringEquals", "aws:SourceVpce", "vpce-1"))
        urls = [new_queue(admin, Policy=policy) for policy in (deny(), unevaluable)]
        assert [sending(admin, url) for url in urls] == ["ok", "ok"]

        node.kill()
        node.flags.remove("--no-auth")
        node.environment |= ADMIN_ENVIRONMENT
        cluster.start()
        assert [sending(admin, url) for url in urls] == [DENIED, DENIED]
        set_policy(admin, urls[1], "")
        assert sending(admin, urls[1]) == "ok"
