"""Topics on a cluster with keys: rights, Deny statements, signatures and the audit log."""

import base64
import functools
import json
import re
import uuid
from datetime import UTC, datetime
from urllib.parse import urlsplit

import pytest
from botocore import xform_name
from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding

from support import keys, protocols, sdk
from support.keys import outcome
from support.sns_calls import (
    ACCOUNT,
    ARN_PREFIX,
    RAW,
    InTurn,
    dead_letters_to,
    good_requests,
    invalid,
    of_subscription,
    publish,
    publish_batch,
    refused,
    set_subscription,
    set_topic,
    subscribed,
    taken,
)

DENIED = "AuthorizationError"
OURS, QUEUES = ["topic:t-*"], ["q-*"]  # as `sdk.new_topic` and `sdk.new_queue` name them
RIGHTS = {
    "send": {"send": OURS + QUEUES},
    "consume": {"consume": OURS, "send": QUEUES},
    "manage": {"manage": OURS, "send": QUEUES},
    "monitor": {"monitor": OURS},
    "mute": {"consume": OURS + QUEUES, "manage": QUEUES},
    "stranger": {
        right: ["topic:other-*", "t-*", *QUEUES] for right in ("send", "consume", "manage")
    },
    "nobody": {},
}
LISTS = {"ListTopics", "ListSubscriptions"}
READS = {"GetTopicAttributes", "ListTagsForResource", "ListSubscriptionsByTopic"}
READS |= {"GetSubscriptionAttributes", "ConfirmSubscription", *LISTS}
ALLOWED = {
    "send": READS | {"Publish", "PublishBatch"},
    "consume": READS | {"Subscribe", "SetSubscriptionAttributes", "Unsubscribe"},
    "manage": READS
    | {"CreateTopic", "DeleteTopic", "SetTopicAttributes", "TagResource", "UntagResource"}
    | {"AddPermission", "RemovePermission", "Unsubscribe"},
    "monitor": READS,
    "mute": READS,
    "stranger": LISTS,
    "nobody": LISTS,
}
SERVICE = {"Service": "sns.amazonaws.com"}


@pytest.fixture(scope="module")
def locked(tmp_path_factory):
    with keys.keyed_cluster(tmp_path_factory.mktemp("locked"), RIGHTS) as cluster:
        yield cluster.start()


@pytest.fixture(scope="module")
def by(locked):
    return functools.cache(lambda name, api="sns": InTurn(api, locked.nodes, keys.key(name)))


@pytest.fixture
def sns(by):
    return by("admin")


@pytest.fixture
def sqs(by):
    return by("admin", "sqs")


def denying(action, **rest):
    return json.dumps({"Statement": [{"Effect": "Deny", "Action": action, **rest}]})


def user(name):
    return {"AWS": f"arn:aws:iam::{ACCOUNT}:user/{name}"}


def set_policy(sqs, url, policy):
    sqs.set_queue_attributes(QueueUrl=url, Attributes={"Policy": policy})


def publish_on_each_node(sns, topic):
    return {outcome(client.publish, TopicArn=topic, Message="m") for client in sns.clients}


@pytest.mark.parametrize("name", ALLOWED)
def test_each_right_allows_its_own_actions_and_no_others(by, sns, topic, name):
    requests = good_requests(topic, sdk.subscribe(sns, topic, "q-a"), "q-b")
    assert len(requests) == 19
    outcomes = {a: outcome(getattr(by(name), xform_name(a)), **r) for a, r in requests.items()}
    assert {action for action, code in outcomes.items() if code != DENIED} == ALLOWED[name]


def test_a_stranger_learns_nothing_of_a_topic(by, sns, topic):
    sdk.subscribe(sns, topic, "q-a")
    visible = sns.create_topic(Name="other-topic")["TopicArn"]
    sdk.subscribe(sns, visible, "q-a")
    for name, expected in ("stranger", [visible]), ("nobody", []):
        listed = by(name).list_topics()["Topics"], by(name).list_subscriptions()["Subscriptions"]
        assert [[each["TopicArn"] for each in rows] for rows in listed] == [expected] * 2
    for arn in topic, f"{ARN_PREFIX}t-missing":
        with refused(DENIED, "stranger does not have the right to send on the topic"):
            publish(by("stranger"), arn)

    token = base64.b64encode(f"{topic.removeprefix(ARN_PREFIX)} 0".encode()).decode()
    with refused(DENIED):
        by("stranger").list_subscriptions(NextToken=token)
    page = by("stranger").list_subscriptions_by_topic(TopicArn=visible, NextToken=token)
    assert [each["TopicArn"] for each in page["Subscriptions"]] == [visible]


def test_a_subscription_writes_only_where_its_maker_may_send(by, sns, sqs, topic):
    subscriber = by("consume")
    guarded = sdk.new_queue(sqs, Policy=denying("sqs:SendMessage", Principal=user("consume")))
    own = sdk.subscribe(subscriber, topic, "q-own")
    assert of_subscription(sns, own)["SubscriptionPrincipal"] == user("consume")["AWS"]
    for closed in "foreign", guarded:
        with refused(DENIED, protocols.name_of(closed)):
            sdk.subscribe(subscriber, topic, closed)
        with refused(DENIED):
            sdk.subscribe(subscriber, topic, "q-new", **dead_letters_to(closed))
        with refused(DENIED):
            set_subscription(subscriber, own, **dead_letters_to(closed))

        # Nor can it divert, change or end what another has subscribed.
        theirs = sdk.subscribe(sns, topic, closed)
        with refused(DENIED):
            set_subscription(subscriber, theirs, **dead_letters_to("q-own"))
        with refused(DENIED):
            subscriber.unsubscribe(SubscriptionArn=theirs)


def test_a_key_that_is_denied_subscribing_cannot_read_through_an_existing_one(by, sns, topic):
    existing = sdk.subscribe(sns, topic, "q-absent")
    set_topic(sns, topic, Policy=denying("sns:Subscribe", Principal=user("consume")))
    with refused(DENIED, "denies sns:Subscribe to consume"):
        sdk.subscribe(by("consume"), topic, "q-own")
    with refused(DENIED, "denies sns:Subscribe to consume"):
        set_subscription(by("consume"), existing, **dead_letters_to("q-own"))


def test_a_deny_on_a_topic_holds_and_ends_on_every_node_at_once(by, sns, sqs, topic):
    url = subscribed(sns, sqs, topic)
    assert publish_on_each_node(by("send"), topic) == {"ok"}
    set_topic(sns, topic, Policy=denying("SNS:Publish", Principal=user("send"), Resource=topic))
    assert publish_on_each_node(by("send"), topic) == {DENIED}
    with refused(DENIED):
        publish_batch(by("send"), topic, {})
    assert publish_on_each_node(sns, topic) == {"ok"}
    set_topic(sns, topic, Policy="")
    assert publish_on_each_node(by("send"), topic) == {"ok"}
    assert len(taken(sqs, url)) == 9


def test_a_deny_binds_the_administrator_except_for_repairs(sns, topic):
    requests = good_requests(topic, sdk.subscribe(sns, topic, "q-a"), "q-a")
    set_topic(sns, topic, Policy=denying("sns:*"))
    passed = {a for a, r in requests.items() if outcome(getattr(sns, xform_name(a)), **r) == "ok"}
    assert passed == READS - {"ConfirmSubscription"} | {"SetTopicAttributes", "RemovePermission"}


def test_a_deny_that_could_not_be_enforced_is_refused(sns, topic):
    with invalid("cannot evaluate the action sns:Publsh"):
        set_topic(sns, topic, Policy=denying("sns:Publsh"))


def test_the_accounts_keys_are_its_source_owner_as_in_the_default_policy(by, sns, topic):
    for operator, expected in ("StringNotEquals", "ok"), ("StringEquals", DENIED):
        condition = {operator: {"AWS:SourceOwner": ACCOUNT}}
        set_topic(sns, topic, Policy=denying("sns:Publish", Condition=condition))
        assert publish_on_each_node(by("send"), topic) == {expected}


def test_a_deny_on_a_queue_diverts_copies_on_every_node_at_once(sns, sqs, topic):
    dead = sdk.new_queue(sqs)
    url = subscribed(sns, sqs, topic, **dead_letters_to(dead))
    elsewhere = topic.replace("us-east-1", "eu-west-3")

    def arrivals():
        assert publish_on_each_node(sns, topic) == {"ok"}
        return len(taken(sqs, url)), len(taken(sqs, dead))

    assert arrivals() == (3, 0)
    for statement, is_denied in (
        ({"Principal": SERVICE}, True),
        ({"Principal": user("admin")}, False),
        ({"Principal": "*", "Condition": {"ArnEquals": {"aws:SourceArn": topic}}}, True),
        ({"Condition": {"ArnNotEquals": {"aws:SourceArn": elsewhere}}}, False),
        ({"Condition": {"ArnNotLike": {"aws:SourceArn": f"{ARN_PREFIX}other-*"}}}, True),
        ({"NotPrincipal": SERVICE}, False),
        ({"Condition": {"StringEquals": {"aws:SourceAccount": ACCOUNT}}}, True),
        ({"Condition": {"Bool": {"aws:SecureTransport": "false"}}}, False),
        ({"Condition": {"NotIpAddress": {"aws:SourceIp": "127.0.0.0/8"}}}, True),
    ):
        set_policy(sqs, url, denying("sqs:SendMessage", **statement))
        assert arrivals() == ((0, 3) if is_denied else (3, 0)), statement

    set_policy(sqs, dead, barring := denying("sqs:SendMessage", Principal=SERVICE))
    assert arrivals() == (0, 0)
    for attributes, expected in ({}, 3), ({"Policy": barring}, 0):
        sqs.delete_queue(QueueUrl=url)
        publish_on_each_node(sns, topic)
        sqs.create_queue(QueueName=protocols.name_of(url), Attributes=attributes)
        assert arrivals() == (expected, 0)


def test_a_change_to_a_key_holds_on_every_node_at_once(by, locked, topic):
    node, name = locked.nodes[0], "passing"
    keys.create_key(node, name, send=OURS)
    assert publish_on_each_node(by(name), topic) == {"ok"}
    keys.key_action(node, "SetKey", KeyId=name, Rights={"consume": OURS})
    assert publish_on_each_node(by(name), topic) == {DENIED}
    keys.key_action(node, "RevokeKey", KeyId=name)
    assert publish_on_each_node(by(name), topic) == {"InvalidClientTokenId"}
    assert outcome(by(name, "sts").get_caller_identity) == "InvalidClientTokenId"


def test_a_key_needs_no_right_to_ask_who_it_is(by):
    identity = protocols.result(by("nobody", "sts").get_caller_identity())
    assert identity == {"Account": ACCOUNT, "UserId": "nobody", "Arn": user("nobody")["AWS"]}


def test_a_signature_must_be_for_the_service_that_is_called(locked):
    services = {"ListQueues": "sqs", "ListTopics": "sns", "GetCallerIdentity": "sts"}
    for action, right in services.items():
        request = keys.as_form(locked.nodes[0].port, action)
        statuses = {each: request.signed(service=each).send().status for each in services.values()}
        assert statuses == {"sqs": 403, "sns": 403, "sts": 403, right: 200}


def test_refused_authentication_is_told_in_the_form_of_sns(locked):
    request = keys.as_form(locked.nodes[0].port, "ListTopics")
    for terms in (
        {"by": ("admin", "wrong")},
        {"by": ("unknown", "wrong"), "expires": 60},
        {"at": datetime(2020, 1, 1, tzinfo=UTC)},
    ):
        response = request.signed(service="sns", **terms).send()
        assert response.status == 403
        assert "http://sns.amazonaws.com/doc/2010-03-31/" in response.text
        assert "Detail" not in response.text


def test_both_versions_verify_with_a_certificate_that_any_node_gives_anyone(
    locked, sns, sqs, topic
):
    url = subscribed(sns, sqs, topic)
    for settings, subject in ({}, {"Subject": "é"}), ({}, {}), ({"SignatureVersion": "2"}, {}):
        set_topic(sns, topic, **settings)
        for client in sns.clients:
            publish(client, topic, 'é\n"', **subject)
    envelopes = list(map(json.loads, taken(sqs, url)))
    assert "".join(each["SignatureVersion"] for each in envelopes) == "111111222"

    [path] = {urlsplit(each["SigningCertURL"]).path for each in envelopes}
    assert re.fullmatch(r"/SimpleNotificationService-\w+\.pem", path)
    [pem] = {protocols.request(node, method="GET", path=path).body for node in locked.nodes}
    public_key = x509.load_pem_x509_certificate(pem).public_key()

    def verify(envelope):
        names = "Message", "MessageId", "Subject", "Timestamp", "TopicArn", "Type"
        signed = "".join(f"{name}\n{envelope[name]}\n" for name in names if name in envelope)
        digest = {"1": hashes.SHA1(), "2": hashes.SHA256()}[envelope["SignatureVersion"]]
        signature = base64.b64decode(envelope["Signature"])
        public_key.verify(signature, signed.encode(), padding.PKCS1v15(), digest)

    for envelope in envelopes:
        verify(envelope)
        with pytest.raises(InvalidSignature):
            verify(envelope | {"Message": "forged"})
    other = f"/SimpleNotificationService-{'0' * 32}.pem"
    assert protocols.request(locked.nodes[0], method="GET", path=other).status == 404


def test_the_link_in_an_envelope_unsubscribes_nobody_without_a_key(locked, sns, topic):
    arn = sdk.subscribe(sns, topic, "q-a")
    path = f"/?Action=Unsubscribe&SubscriptionArn={arn}"
    assert protocols.request(locked.nodes[0], method="GET", path=path).status == 403
    assert of_subscription(sns, arn)


def test_each_change_gives_one_audit_line_and_nothing_else_does(by, locked):
    name, manager, subscriber = (
        f"t-{uuid.uuid4()}",
        by("manage").clients[0],
        by("consume").clients[0],
    )
    for _ in range(2):
        topic = manager.create_topic(Name=name, Attributes={"DisplayName": "d"})["TopicArn"]
        arn = sdk.subscribe(subscriber, topic, "q-a", FilterPolicy='{"private": [1]}')
    set_subscription(subscriber, arn, **RAW)
    manager.tag_resource(ResourceArn=topic, Tags=[{"Key": k, "Value": "private"} for k in "ab"])
    manager.untag_resource(ResourceArn=topic, TagKeys=["a"])
    set_topic(manager, topic, DisplayName="e")
    manager.add_permission(
        TopicArn=topic, Label="l", AWSAccountId=[ACCOUNT], ActionName=["Publish"]
    )
    manager.remove_permission(TopicArn=topic, Label="l")
    publish(by("send"), topic)
    assert outcome(subscriber.delete_topic, TopicArn=topic) == DENIED
    for _ in range(2):
        subscriber.unsubscribe(SubscriptionArn=arn)
        manager.delete_topic(TopicArn=topic)

    logs = "".join(node.log_path.read_text() for node in locked.nodes)
    form = rf"Audit: key=(\S+) client=127.0.0.1 action=(\S+) target=topic:{name} outcome=done(.*)"
    assert [f"{key} {action}{rest}" for key, action, rest in re.findall(form, logs)] == [
        'manage CreateTopic detail="DisplayName=d"',
        'consume Subscribe detail="queue q-a, FilterPolicy"',
        'consume SetSubscriptionAttributes detail="queue q-a, FilterPolicy, '
        'RawMessageDelivery=true"',
        'manage TagResource detail="a, b"',
        'manage UntagResource detail="b"',
        'manage SetTopicAttributes detail="DisplayName=e"',
        'manage AddPermission detail="DisplayName=e, Policy"',
        'manage RemovePermission detail="DisplayName=e, Policy"',
        'consume Unsubscribe detail="queue q-a"',
        "manage DeleteTopic",
    ]


def test_metrics_show_a_key_only_the_topics_that_it_monitors(locked, sns, topic):
    sns.clients[0].create_topic(Name="unwatched")
    headers = keys.basic(keys.key("monitor"))
    page = protocols.request(locked.nodes[0], headers=headers, method="GET", path="/metrics").text
    assert topic.removeprefix(ARN_PREFIX) in page
    assert "unwatched" not in page


def test_a_queue_that_takes_only_a_topics_messages_can_be_subscribed_to_that_topic(by):
    sns, sqs = by("admin"), by("admin", "sqs")
    topic, other = sdk.new_topic(sns), sdk.new_topic(sns)
    denial = {"Effect": "Deny", "Principal": "*", "Action": "sqs:SendMessage"}
    denial["Condition"] = {"ArnNotEquals": {"aws:SourceArn": topic}}
    url = sdk.new_queue(sqs, Policy=json.dumps({"Statement": [denial]}))
    with refused(DENIED):
        sdk.subscribe(sns, other, url)
    sdk.subscribe(sns, topic, url, RawMessageDelivery="true")
    sns.publish(TopicArn=topic, Message="through")
    assert sdk.drain(sqs, url) == ["through"]


def test_a_deny_can_spare_topics_by_their_being_a_service(sns, sqs, topic):
    url = subscribed(sns, sqs, topic, **RAW)
    only_services = {"Bool": {"aws:PrincipalIsAWSService": "false"}}
    deny = {"Effect": "Deny", "Action": "sqs:SendMessage", "Condition": only_services}
    sqs.set_queue_attributes(QueueUrl=url, Attributes={"Policy": json.dumps({"Statement": deny})})
    assert outcome(sqs.send_message, QueueUrl=url, MessageBody="direct") == "AccessDenied"
    publish(sns, topic, "published")
    assert sdk.drain(sqs, url) == ["published"]


def test_only_an_administrator_sends_as_a_topic(locked, sqs, topic):
    only_the_topic = {"ArnNotEquals": {"aws:SourceArn": topic}}
    deny = {"Effect": "Deny", "Action": "sqs:SendMessage", "Condition": only_the_topic}
    url = sdk.new_queue(sqs, Policy=json.dumps({"Statement": deny}))

    def status(by, source):
        request = {"QueueUrl": url, "Entries": [{"Id": "1", "MessageBody": "m"}]}
        sent = keys.as_json(
            locked.nodes[0].port, "SendMessageBatch", **request, QuorumQSourceArn=source
        )
        return sent.signed(by).send().status

    assert [status(keys.key("send"), topic), status(keys.ADMIN, f"{topic}-other")] == [403, 403]
    assert (status(keys.ADMIN, topic), sdk.drain(sqs, url)) == (200, ["m"])


def test_a_change_that_would_drop_a_topics_copies_is_called_dangerous(locked, sns, sqs, topic):
    url = subscribed(sns, sqs, topic)

    def dangers(**attributes):
        request = {"QueueName": protocols.name_of(url), "Attributes": attributes}
        return " ".join(keys.key_action(locked.nodes[0], "PreviewQueue", **request)["Dangers"])

    def denying(action):
        return json.dumps({"Statement": {"Effect": "Deny", "Action": action}})

    assert "copies of over 2,048 bytes will be dropped" in dangers(MaximumMessageSize="2048")
    assert "stops 1 of its topics" in dangers(Policy=denying("sqs:SendMessage"))
    assert dangers(Policy=denying("sqs:PurgeQueue"), MessageRetentionPeriod="60") == ""
