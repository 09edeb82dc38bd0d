"""A topic's life, attributes, tags and permissions."""

import json

import pytest

from support import sdk
from support.sns_calls import (
    ACCOUNT,
    ARN_PREFIX,
    MISSING,
    invalid,
    of_subscription,
    of_topic,
    publish,
    refused,
    set_topic,
)

RETRIES = {"minDelayTarget": 20, "maxDelayTarget": 20, "numRetries": 3, "numMaxDelayRetries": 0}
RETRIES |= {"numNoDelayRetries": 0, "numMinDelayRetries": 0, "backoffFunction": "linear"}
DELIVERY = {
    "defaultHealthyRetryPolicy": RETRIES,
    "disableSubscriptionOverrides": False,
    "defaultRequestPolicy": {"headerContentType": "text/plain; charset=UTF-8"},
}


def name_of(topic):
    return topic.removeprefix(ARN_PREFIX)


def as_tags(**tags):
    return [{"Key": key, "Value": value} for key, value in tags.items()]


def tags_of(sns, topic):
    return sns.list_tags_for_resource(ResourceArn=topic)["Tags"]


def test_a_name_has_up_to_256_characters_and_says_whether_the_topic_is_fifo(sns):
    longest = "aZ0-_".ljust(256, "x")
    assert sns.create_topic(Name=longest)["TopicArn"] == ARN_PREFIX + longest
    for name in "", longest + "x", "a b", "a.b", "é", "a:b", "a\n", "a.fifo":
        with invalid():
            sns.create_topic(Name=name)
    for name, is_fifo in ("a", "true"), (".fifo", "true"), ("a.fifo", "false"):
        with invalid():
            sns.create_topic(Name=name, Attributes={"FifoTopic": is_fifo})


def test_creating_again_compares_only_what_is_given(sns, topic):
    name, settings = name_of(topic), {"DisplayName": "d", "TracingConfig": "Active"}
    set_topic(sns, topic, **settings)
    sns.tag_resource(ResourceArn=topic, Tags=as_tags(a="1", b="2"))
    for same in {}, settings, {"DisplayName": "d"}, {"FifoTopic": "false"}:
        assert sns.create_topic(Name=name, Attributes=same)["TopicArn"] == topic
    assert sns.create_topic(Name=name, Tags=as_tags(a="1"))["TopicArn"] == topic

    for other in {"DisplayName": "e"}, {"SignatureVersion": "1"}:
        with invalid("Topic already exists with different attributes"):
            sns.create_topic(Name=name, Attributes=other)
    for other in as_tags(a="2"), as_tags(c="1"):
        with invalid("Topic already exists with different tags"):
            sns.create_topic(Name=name, Tags=other)


def test_deleting_takes_tags_and_subscriptions_along_and_frees_the_name(sns, topic):
    subscription = sdk.subscribe(sns, topic, "q")
    sns.tag_resource(ResourceArn=topic, Tags=as_tags(a="1"))
    for _ in range(2):
        sns.delete_topic(TopicArn=topic)
    with refused("NotFound", "Topic does not exist"):
        of_topic(sns, topic)

    assert sns.create_topic(Name=name_of(topic))["TopicArn"] == topic
    assert tags_of(sns, topic) == []
    assert sns.list_subscriptions_by_topic(TopicArn=topic)["Subscriptions"] == []
    with refused("NotFound", "Subscription does not exist"):
        of_subscription(sns, subscription)


def test_a_new_topic_has_the_defaults_of_aws(sns, topic, fifo_topic):
    attributes = of_topic(sns, topic)
    assert of_topic(sns, fifo_topic).keys() > attributes.keys()
    assert json.loads(attributes.pop("EffectiveDeliveryPolicy")) == {"http": DELIVERY}
    actions = ["GetTopicAttributes", "SetTopicAttributes", "AddPermission", "RemovePermission"]
    actions += ["DeleteTopic", "Subscribe", "ListSubscriptionsByTopic", "Publish"]
    statement = {
        "Sid": "__default_statement_ID",
        "Effect": "Allow",
        "Principal": {"AWS": "*"},
        "Action": [f"SNS:{action}" for action in actions],
        "Resource": topic,
        "Condition": {"StringEquals": {"AWS:SourceOwner": ACCOUNT}},
    }
    policy = {"Version": "2008-10-17", "Id": "__default_policy_ID", "Statement": [statement]}
    assert json.loads(attributes.pop("Policy")) == policy
    counts = {f"Subscriptions{kind}": "0" for kind in ("Confirmed", "Pending", "Deleted")}
    assert attributes == {"TopicArn": topic, "Owner": ACCOUNT, "DisplayName": ""} | counts
    of_fifo = {"FifoTopic": "true", "ContentBasedDeduplication": "false"}
    assert of_topic(sns, fifo_topic).items() >= of_fifo.items()


def test_what_promises_a_safety_that_is_not_given_is_refused_unless_it_is_empty(sns, fifo_topic):
    arn = sdk.subscribe(sns, fifo_topic, "q.fifo")
    fifo = {"FifoTopic": "true"}
    attempts = [
        lambda text: set_topic(sns, fifo_topic, ArchivePolicy=text),
        lambda text: sns.create_topic(
            Name="unkept.fifo", Attributes=fifo | {"ArchivePolicy": text}
        ),
        lambda text: sns.create_topic(Name="unmasked", DataProtectionPolicy=text),
        lambda text: sdk.subscribe(sns, fifo_topic, "other.fifo", ReplayPolicy=text),
        lambda text: sns.set_subscription_attributes(
            SubscriptionArn=arn, AttributeName="ReplayPolicy", AttributeValue=text
        ),
    ]
    for attempt in attempts:
        with pytest.raises(
            sns.exceptions.InvalidParameterException, match="Policy Reason: quorumq"
        ):
            attempt('{"MessageRetentionPeriod": "30"}')
        for empty in "", "{ }":
            attempt(empty)
    assert "ArchivePolicy" not in of_topic(sns, fifo_topic)


def test_optional_attributes_are_returned_once_they_are_set(sns, fifo_topic):
    given = {"DisplayName": "<é>", "SignatureVersion": "2", "MaximumMessageSize": "1048576"}
    given |= {"KmsMasterKeyId": "alias/k", "TracingConfig": "PassThrough"}
    given |= {"FifoThroughputScope": "MessageGroup", "ContentBasedDeduplication": "true"}
    for protocol in "HTTP", "SQS", "Lambda", "Firehose", "Application":
        given[f"{protocol}SuccessFeedbackSampleRate"] = "50"
        given |= {f"{protocol}{end}FeedbackRoleArn": "arn:r" for end in ("Success", "Failure")}
    set_topic(sns, fifo_topic, **given)
    assert of_topic(sns, fifo_topic).items() >= given.items()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("FifoTopic", "false"),
        ("Unknown", "1"),
        ("Owner", ACCOUNT),
        ("SignatureVersion", "3"),
        ("MaximumMessageSize", "1023"),
        ("MaximumMessageSize", "1048577"),
        ("ContentBasedDeduplication", "true"),
        ("Policy", "{"),
        ("Policy", json.dumps({"Id": "x" * 20_480, "Statement": []})),
        ("DeliveryPolicy", "[]"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_attribute_is_refused(sns, topic, name, value):
    with invalid("Invalid parameter: "):
        set_topic(sns, topic, **{name: value})


def test_a_delivery_policy_is_tidied_and_laid_over_the_default(sns, fifo_topic):
    def policies():
        attributes = of_topic(sns, fifo_topic)
        names = "DeliveryPolicy", "EffectiveDeliveryPolicy"
        return [json.loads(attributes[name])["http"] for name in names if name in attributes]

    for retries in {"numRetries": 5}, {"minDelayTarget": 1}:
        http = {"defaultHealthyRetryPolicy": retries, "defaultThrottlePolicy": None}
        set_topic(sns, fifo_topic, DeliveryPolicy=json.dumps({"http": http}))
        assert policies() == [
            {"defaultHealthyRetryPolicy": retries, "disableSubscriptionOverrides": False},
            DELIVERY | {"defaultHealthyRetryPolicy": RETRIES | retries},
        ]
    set_topic(sns, fifo_topic, DeliveryPolicy="")
    assert policies() == [DELIVERY]


def test_a_document_that_is_written_anew_keeps_what_xml_cannot_carry_escaped(sns, topic):
    awkward = "\ud800 \uffff \x00"
    set_topic(sns, topic, DeliveryPolicy=json.dumps({"http": {"note": awkward}}))
    set_topic(sns, topic, Policy=json.dumps({"Id": awkward, "Statement": []}))
    sns.add_permission(TopicArn=topic, Label="l", AWSAccountId=[ACCOUNT], ActionName=["Publish"])
    attributes = of_topic(sns, topic)
    assert json.loads(attributes["DeliveryPolicy"])["http"]["note"] == awkward
    assert json.loads(attributes["Policy"])["Id"] == awkward


def test_permissions_are_appended_and_removed_by_label(sns, topic):
    def add(label, accounts, actions):
        sns.add_permission(TopicArn=topic, Label=label, AWSAccountId=accounts, ActionName=actions)

    def added():
        return json.loads(of_topic(sns, topic)["Policy"])["Statement"][1:]

    accounts = ["1" * 12, "2" * 12]
    roots = [f"arn:aws:iam::{account}:root" for account in accounts]
    add("one", accounts[:1], ["Publish"])
    add("two", accounts, ["Publish", "Subscribe"])
    allow = {"Effect": "Allow", "Resource": topic}
    one = allow | {"Sid": "one", "Principal": {"AWS": roots[0]}, "Action": "SNS:Publish"}
    two = allow | {"Sid": "two", "Principal": {"AWS": roots}}
    two["Action"] = ["SNS:Publish", "SNS:Subscribe"]
    assert added() == [one, two]
    for label, action in ("one", "Publish"), ("three", "SendMessage"):
        with invalid():
            add(label, accounts[:1], [action])
    sns.remove_permission(TopicArn=topic, Label="one")
    assert added() == [two]


def test_tags_are_overwritten_removed_and_limited(sns, topic):
    sns.tag_resource(ResourceArn=topic, Tags=as_tags(a="1", b="2"))
    sns.tag_resource(ResourceArn=topic, Tags=as_tags(a="", **{"k" * 128: "v" * 256}))
    sns.untag_resource(ResourceArn=topic, TagKeys=["b", "k" * 128, "absent"])
    assert tags_of(sns, topic) == as_tags(a="")

    for key, value in ("", "v"), ("k" * 129, "v"), ("k", "v" * 257):
        with invalid():
            sns.tag_resource(ResourceArn=topic, Tags=as_tags(**{key: value}))
    with invalid():
        sns.tag_resource(ResourceArn=topic, Tags=as_tags(a="1") * 2)
    sns.tag_resource(ResourceArn=topic, Tags=as_tags(**{f"k{n}": "" for n in range(49)}))
    with refused("TagLimitExceeded"):
        sns.tag_resource(ResourceArn=topic, Tags=as_tags(more=""))


def test_a_missing_topic_is_not_found_but_for_tags_it_is_a_resource(sns):
    for call, rest in (
        (sns.set_topic_attributes, {"AttributeName": "DisplayName"}),
        (sns.list_subscriptions_by_topic, {}),
        (sns.subscribe, {"Protocol": "sqs", "Endpoint": sdk.queue_arn("q")}),
        (sns.publish, {"Message": "m"}),
        (sns.publish_batch, {"PublishBatchRequestEntries": [{"Id": "a", "Message": "m"}]}),
        (sns.add_permission, {"Label": "l", "AWSAccountId": [ACCOUNT], "ActionName": ["Publish"]}),
        (sns.remove_permission, {"Label": "l"}),
    ):
        with refused("NotFound", "Topic does not exist"):
            call(TopicArn=MISSING, **rest)
    for call, rest in (
        (sns.tag_resource, {"Tags": as_tags(a="1")}),
        (sns.untag_resource, {"TagKeys": ["a"]}),
        (sns.list_tags_for_resource, {}),
    ):
        with refused("ResourceNotFound"):
            call(ResourceArn=MISSING, **rest)


def test_an_arn_must_be_whole_and_may_name_any_region(sns, topic):
    assert of_topic(sns, topic.replace("us-east-1", "eu-west-3"))["TopicArn"] == topic
    for arn in "", "name", "arn:aws:sns:us-east-1:111111111111", sdk.queue_arn("q"):
        with invalid():
            publish(sns, arn)
        with invalid():
            sns.delete_topic(TopicArn=arn)
    with invalid("another account"):
        publish(sns, topic.replace(ACCOUNT, "1" * 12))
