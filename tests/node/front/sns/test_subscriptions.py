"""A subscription's life and attributes."""

import json
import uuid

import pytest

from support import sdk
from support.sns_calls import (
    ACCOUNT,
    MISSING,
    RAW,
    dead_letters_to,
    invalid,
    of_subscription,
    of_topic,
    publish,
    refused,
    set_subscription,
    taken,
)

FILTER = '{"a": [1], "b": ["x"]}'


def test_a_queue_is_confirmed_at_once_even_if_it_does_not_exist(sns, topic):
    arn = sdk.subscribe(sns, topic, "absent")
    assert arn == f"{topic}:{uuid.UUID(arn[-36:])}"
    listed = {"SubscriptionArn": arn, "TopicArn": topic, "Owner": ACCOUNT, "Protocol": "sqs"}
    listed["Endpoint"] = sdk.queue_arn("absent")
    assert sns.list_subscriptions_by_topic(TopicArn=topic)["Subscriptions"] == [listed]
    pages = sns.get_paginator("list_subscriptions").paginate()
    assert listed in pages.build_full_result()["Subscriptions"]
    assert of_topic(sns, topic)["SubscriptionsConfirmed"] == "1"
    assert of_subscription(sns, arn) == listed | {
        "RawMessageDelivery": "false",
        "PendingConfirmation": "false",
        "ConfirmationWasAuthenticated": "true",
        "SubscriptionPrincipal": f"arn:aws:iam::{ACCOUNT}:root",
    }
    for confirmed in topic, MISSING:
        with invalid():
            sns.confirm_subscription(TopicArn=confirmed, Token="never issued")


def test_the_endpoint_is_the_arn_of_a_queue_that_suits_the_topic(sns, topic, url):
    for request in {"Endpoint": url}, {"Endpoint": topic}, {}, {"Protocol": "pigeon"}:
        with invalid():
            sns.subscribe(TopicArn=topic, **{"Protocol": "sqs"} | request)
    with invalid(
        "Invalid parameter: Invalid parameter: Endpoint Reason: FIFO SQS Queues can not be "
        "subscribed to standard SNS topics"
    ):
        sdk.subscribe(sns, topic, "q.fifo")


def test_other_protocols_are_refused_with_the_reason(sns, topic, node):
    others = "http", "https", "email", "email-json", "sms", "lambda", "application", "firehose"
    for protocol in others:
        with invalid(f"delivers only to its own queues, and not by {protocol}"):
            sns.subscribe(TopicArn=topic, Protocol=protocol, Endpoint=node.url)
    with invalid("sends no SMS"):
        sns.publish(PhoneNumber="+15550100", Message="m")
    with refused("InvalidAction", "ListPlatformApplications"):
        sns.list_platform_applications()


def test_subscribing_again_compares_only_what_is_given(sns, topic):
    arn = sdk.subscribe(sns, topic, "q", FilterPolicy=FILTER)
    defaults = {"RawMessageDelivery": "False", "FilterPolicyScope": "MessageAttributes"}
    for same in {}, defaults, {"FilterPolicy": '{"b":["x"],"a":[1]}'}:
        assert sdk.subscribe(sns, topic, "q", **same) == arn
    for other in (
        RAW,
        dead_letters_to("dead"),
        {"FilterPolicy": "{}"},
        {"FilterPolicy": FILTER.replace("1", "true")},
        {"FilterPolicy": '{"a": [%s], "a": [2]}' % ("9" * 5000)},
    ):
        with invalid("Subscription already exists with different attributes"):
            sdk.subscribe(sns, topic, "q", **other)


def test_unsubscribing_succeeds_twice_and_the_arn_is_never_used_again(sns, topic):
    arn = sdk.subscribe(sns, topic, "q")
    for _ in range(2):
        sns.unsubscribe(SubscriptionArn=arn)
    assert sdk.subscribe(sns, topic, "q") != arn
    with refused("NotFound", "Subscription does not exist"):
        of_subscription(sns, arn)
    with refused("NotFound", "Subscription does not exist"):
        set_subscription(sns, arn, **RAW)


def test_a_subscriptions_arn_needs_its_id(sns, topic):
    for arn in "", "a:b", topic, topic.replace(ACCOUNT, "1" * 12):
        with invalid():
            sns.unsubscribe(SubscriptionArn=arn)
    with invalid():
        sns.get_subscription_attributes()


def test_attributes_are_read_back_in_normal_form(sns, topic):
    arn = sdk.subscribe(sns, topic, "q", FilterPolicy="", FilterPolicyScope="MessageBody")
    plain = of_subscription(sns, arn)
    assert plain.keys().isdisjoint({"FilterPolicy", "FilterPolicyScope"})

    given = {"FilterPolicy": FILTER, "DeliveryPolicy": "{}"}
    given |= {"SubscriptionRoleArn": "arn:role"} | dead_letters_to("dead")
    set_subscription(sns, arn, RawMessageDelivery="TRUE", **given)
    assert of_subscription(sns, arn) == plain | given | RAW | {"FilterPolicyScope": "MessageBody"}

    sns.set_subscription_attributes(SubscriptionArn=arn, AttributeName="RedrivePolicy")
    set_subscription(sns, arn, FilterPolicy="{}")
    removed = {"FilterPolicy", "FilterPolicyScope", "RedrivePolicy"}
    assert of_subscription(sns, arn).keys().isdisjoint(removed)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("Endpoint", "x", ""),
        ("RawMessageDelivery", "yes", ""),
        ("RawMessageDelivery", "", ""),
        ("FilterPolicyScope", "Body", ""),
        ("FilterPolicy", "{", "FilterPolicy: failed to parse JSON."),
        ("FilterPolicy", '{"k": "v"}', 'FilterPolicy: "k" must be an object or an array'),
        ("FilterPolicy", json.dumps({key: [1] for key in "abcdef"}), "FilterPolicy: "),
        (
            "FilterPolicy",
            '{"a": {"b": [1]}}',
            "Filter policy scope MessageAttributes does not support nested filter policy",
        ),
        ("RedrivePolicy", "{", "RedrivePolicy: failed to parse JSON."),
        ("RedrivePolicy", '{"deadLetterTargetArn": "dead"}', "RedrivePolicy: "),
    ],
)
def test_a_bad_attribute_is_refused_in_the_words_of_aws(sns, topic, name, value, message):
    with invalid(f"Invalid parameter: Attributes Reason: {message}"):
        sdk.subscribe(sns, topic, "q", **{name: value})
    arn = sdk.subscribe(sns, topic, "q")
    with invalid(f"Invalid parameter: {message}"):
        set_subscription(sns, arn, **{name: value})


def test_a_nested_filter_keeps_its_scope_from_changing(sns, topic):
    nested = {"FilterPolicy": '{"a": {"b": [1]}}', "FilterPolicyScope": "MessageBody"}
    arn = sdk.subscribe(sns, topic, "q", **nested)
    with invalid("does not support nested"):
        set_subscription(sns, arn, FilterPolicyScope="MessageAttributes")


def test_a_fifo_queue_needs_a_fifo_dead_letter_queue(sns, fifo_topic):
    with invalid("FIFO"):
        sdk.subscribe(sns, fifo_topic, "q.fifo", **dead_letters_to("dead"))
    assert sdk.subscribe(sns, fifo_topic, "q.fifo", **dead_letters_to("dead.fifo"))
    assert sdk.subscribe(sns, fifo_topic, "q", **dead_letters_to("dead"))


@pytest.mark.usefixtures("shared_cluster")
def test_every_change_holds_at_once_on_nodes_that_remember_the_topic(sns, sqs, topic, url):
    def heard():
        for client in sns.clients:
            publish(client, topic)
        return taken(sqs, url)

    assert heard() == []
    arn = sdk.subscribe(sns, topic, url)
    assert [json.loads(body)["Message"] for body in heard()] == ["hello"] * 3
    set_subscription(sns, arn, **RAW)
    assert heard() == ["hello"] * 3
    set_subscription(sns, arn, FilterPolicy=FILTER)
    assert heard() == []
    set_subscription(sns, arn, FilterPolicy="")
    assert heard() == ["hello"] * 3
    sns.unsubscribe(SubscriptionArn=arn)
    assert heard() == []

    sns.delete_topic(TopicArn=topic)
    for client in sns.clients:
        with refused("NotFound"):
            publish(client, topic)
    sns.create_topic(Name=topic.rpartition(":")[2])
    sdk.subscribe(sns, topic, url, **RAW)
    assert heard() == ["hello"] * 3
