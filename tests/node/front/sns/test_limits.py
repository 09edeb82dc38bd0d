"""The stated limits, and what a hostile filter can cost."""

import base64
import json

import pytest

from quorumq.chaos.harness.processes import Cluster
from quorumq.node.front.sns import routing
from quorumq.node.queues.rows import TopicRow
from support import protocols, sdk
from support.sns_calls import (
    RAW,
    InTurn,
    dead_letters_to,
    invalid,
    publish,
    refused,
    set_subscription,
    set_topic,
    subscribed,
    take,
    taken,
)

# Those of a whole cluster would take minutes to reach.
WITH_LOWER_LIMITS = """
from quorumq.node import cli
from quorumq.node.queues import limits

limits.TOPICS_MAX, limits.SUBSCRIPTIONS_MAX, limits.FILTER_SIZE_MAX = 101, 1001, 5 << 18
cli.main()
"""


@pytest.fixture
def lone(tmp_path):
    """A node of its own, as the tests fill it."""
    (tmp_path / "lower_limits.py").write_text(WITH_LOWER_LIMITS)
    with Cluster(tmp_path, 1) as cluster:
        [node] = cluster.nodes
        node.module, node.environment["PYTHONPATH"] = "lower_limits", str(tmp_path)
        cluster.start()
        yield InTurn("sns", [node]), InTurn("sqs", [node]), node


def pages_of(sns, action, member, **request):
    pages = list(sns.get_paginator(action).paginate(**request))
    assert "NextToken" not in pages[-1]
    assert all(base64.b64decode(page["NextToken"], validate=True) for page in pages[:-1])
    return [page[member] for page in pages]


def test_topics_come_in_pages_of_100_and_are_limited(lone):
    sns, _, _ = lone
    topics = [sdk.new_topic(sns) for _ in range(100)]
    assert list(map(len, pages_of(sns, "list_topics", "Topics"))) == [100]
    topics.append(sdk.new_topic(sns))
    first, second = pages_of(sns, "list_topics", "Topics")
    assert (len(first), [each["TopicArn"] for each in first + second]) == (100, sorted(topics))
    with invalid("NextToken"):
        sns.list_topics(NextToken="made up")

    with refused("TopicLimitExceeded"):
        sdk.new_topic(sns)
    sns.delete_topic(TopicArn=topics[0])
    assert sdk.new_topic(sns)


def test_a_topic_serves_1000_subscriptions_and_refuses_more(lone):
    sns, sqs, node = lone
    full, other = sdk.new_topic(sns), sdk.new_topic(sns)
    first, dead = subscribed(sns, sqs, full, **RAW), sdk.new_queue(sqs)
    fields = {"Action": "Subscribe", "TopicArn": full, "Protocol": "sqs"}
    fields["Attributes.entry.1.key"] = "RedrivePolicy"
    fields["Attributes.entry.1.value"] = dead_letters_to(dead)["RedrivePolicy"]
    for number in range(998):
        endpoint = {"Endpoint": sdk.queue_arn(f"absent-{number}")}
        assert protocols.post_form(node, fields | endpoint).status == 200
    last = sdk.subscribe(sns, full, url := sdk.new_queue(sqs))
    with refused("SubscriptionLimitExceeded"):
        sdk.subscribe(sns, full, "more")
    sdk.subscribe(sns, other, "q")
    with refused("SubscriptionLimitExceeded"):
        sdk.subscribe(sns, other, "more")

    publish(sns, full, body := "x" * 262_144)
    assert (taken(sqs, first), sdk.counts(sqs, dead)) == ([body], (998, 0, 0))
    assert json.loads(taken(sqs, url)[0])["UnsubscribeURL"].endswith(last)

    pages = pages_of(sns, "list_subscriptions_by_topic", "Subscriptions", TopicArn=full)
    assert list(map(len, pages)) == [100] * 10
    pages = pages_of(sns, "list_subscriptions", "Subscriptions")
    listed = [each["SubscriptionArn"] for page in pages for each in page]
    assert len(listed) == len(set(listed)) == 1001


def test_filters_are_limited_in_number_and_size(lone):
    sns, _, _ = lone
    many, large, other = (sdk.new_topic(sns) for _ in range(3))
    small = {"FilterPolicy": '{"a": [1]}'}
    arns = [sdk.subscribe(sns, many, f"q{number}", **small) for number in range(200)]
    unfiltered = sdk.subscribe(sns, many, "more")
    with refused("FilterPolicyLimitExceeded"):
        set_subscription(sns, unfiltered, **small)
    set_subscription(sns, arns[0], FilterPolicy='{"a": [2]}')
    sns.delete_topic(TopicArn=many)

    largest = small["FilterPolicy"].replace("a", "a" * (262_144 - 9))
    with invalid("larger than"):
        sdk.subscribe(sns, large, "q", FilterPolicy=largest + " ")
    for topic, count in (large, 4), (other, 1):
        for number in range(count):
            sdk.subscribe(sns, topic, f"q{number}", FilterPolicy=largest)
        with refused("FilterPolicyLimitExceeded"):
            sdk.subscribe(sns, topic, "more", **small)


def test_a_hostile_filter_is_cut_off_and_takes_no_copy_from_others(sns, sqs, topic):
    def with_filter(policy, **rest):
        rest |= {"FilterPolicy": json.dumps(policy), "FilterPolicyScope": "MessageBody"}
        return subscribed(sns, sqs, topic, **RAW, **rest)

    set_topic(sns, topic, MaximumMessageSize="1048576")
    dead = sdk.new_queue(sqs)
    scans = {"$or": [{"k": [{"wildcard": f"0*{number}z"}]} for number in range(100)]}
    hostile = with_filter(scans, **dead_letters_to(dead))
    wanting = with_filter({"k": [{"suffix": "7"}]})
    declining = with_filter({"k": [{"equals-ignore-case": "a"}]}, **dead_letters_to(dead))

    publish(sns, topic, json.dumps({"k": [f"{number:0160}" for number in range(6000)]}))
    assert [len(take(sqs, url)) for url in (hostile, dead, wanting, declining)] == [0, 1, 1, 0]
    publish(sns, topic, '{"k": "099z"}')
    assert taken(sqs, hostile) == ['{"k": "099z"}']


def test_what_a_front_remembers_is_bounded_by_its_size():
    routes, attributes = routing.Routes(), {"Policy": "x" * (1 << 20)}
    for number in range(1000):
        routes.remember(routing.Routing(TopicRow(number, f"t{number}", attributes=attributes), []))
    assert "t999" in routes.by_topic
    assert len(routes.by_topic) << 20 <= routing.REMEMBERED_BYTES_MAX
