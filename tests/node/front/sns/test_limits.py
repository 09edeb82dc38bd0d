"""The stated limits, and what slow filters and wide topics can cost."""

import asyncio
import base64
import json
import signal
from collections import Counter
from urllib.parse import urlencode

import aiohttp
import pytest
from botocore.exceptions import ClientError
from hypothesis import given
from hypothesis import strategies as st

from quorumq.chaos.harness.processes import Cluster
from quorumq.node.sealing import takers
from support import protocols, sdk
from support.operator import calls_in_log, launch_with
from support.sns_calls import (
    RAW,
    InTurn,
    dead_letters_to,
    invalid,
    publish,
    publish_batch,
    refused,
    set_subscription,
    subscribed,
    taken,
)

# Those of a whole cluster would take minutes to reach.
WITH_LOWER_LIMITS = """
from quorumq.node import cli
from quorumq.node.queues import limits

limits.TOPICS_MAX, limits.SUBSCRIPTIONS_MAX, limits.FILTER_SIZE_MAX = 101, 1001, 5 << 18
cli.main()
"""


WITH_A_SHORTER_DEADLINE = """
from quorumq.node import cli, seam

seam.HOLD_S = 2
cli.main()
"""


@pytest.fixture
def lone(request, tmp_path):
    """A node of its own, as the tests fill it."""
    with Cluster(tmp_path, 1) as cluster:
        [node] = cluster.nodes
        launch_with(getattr(request, "param", WITH_LOWER_LIMITS), node)
        cluster.start()
        yield InTurn("sns", [node]), InTurn("sqs", [node]), node


def subscribe_absent(node, topic, names, dead):
    """Their copies go to `dead`. It posts forms, since boto3 would take much longer."""
    fields = {"Action": "Subscribe", "TopicArn": topic, "Protocol": "sqs"}
    fields["Attributes.entry.1.key"] = "RedrivePolicy"
    fields["Attributes.entry.1.value"] = dead_letters_to(dead)["RedrivePolicy"]
    for name in names:
        assert protocols.post_form(node, fields | {"Endpoint": sdk.queue_arn(name)}).status == 200


def pages_of(sns, action, member, **request):
    pages = list(sns.get_paginator(action).paginate(**request))
    assert "NextToken" not in pages[-1]
    assert all(base64.b64decode(page["NextToken"], validate=True) for page in pages[:-1])
    return [page[member] for page in pages]


@pytest.mark.nodes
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


@pytest.mark.nodes
def test_a_topic_serves_1000_subscriptions_and_refuses_more(lone):
    sns, sqs, node = lone
    full, other = sdk.new_topic(sns), sdk.new_topic(sns)
    first, dead = subscribed(sns, sqs, full, **RAW), sdk.new_queue(sqs)
    subscribe_absent(node, full, [f"absent-{number}" for number in range(998)], dead)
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


@pytest.mark.nodes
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


def with_body_filter(sns, sqs, topic, policy, **rest):
    rest |= {"FilterPolicy": json.dumps(policy), "FilterPolicyScope": "MessageBody"}
    return subscribed(sns, sqs, topic, **RAW, **rest)


def log_lines(kib, *words):
    lines = [f"{number:06} INFO request served in 12 ms for a client" for number in range(kib * 20)]
    return json.dumps({"lines": [*lines, *(f"ERROR {word} gave way" for word in words)]})


def containing(*words):
    return {"lines": [{"wildcard": f"*{word}*"} for word in words]}


def test_many_wildcards_on_a_large_message_lose_no_copy(sns, sqs, topic):
    urls = [
        with_body_filter(sns, sqs, topic, containing(*(f"word{number}{x}" for x in "abcd")))
        for number in range(50)
    ]
    publish(sns, topic, log_lines(228, "word3d", "word25d", "word49d"))
    sizes = [sdk.counts(sqs, url)[0] for url in urls]
    assert sizes == [int(number in (3, 25, 49)) for number in range(50)]


@pytest.mark.nodes
@pytest.mark.parametrize("lone", [WITH_A_SHORTER_DEADLINE], indirect=True, ids=["2 s"])
def test_filters_that_outlast_the_deadline_refuse_the_whole_publish(lone):
    sns, sqs, _ = lone
    topic = sdk.new_topic(sns, MaximumMessageSize="1048576")
    urls = [subscribed(sns, sqs, topic, **RAW), dead := sdk.new_queue(sqs)]
    scans = {"$or": [{"k": [{"wildcard": f"0*{'0' * 16}z{number}"}]} for number in range(100)]}
    for _ in range(40):
        urls.append(with_body_filter(sns, sqs, topic, scans, **dead_letters_to(dead)))

    with pytest.raises(ClientError, match=r"ServiceUnavailable.*filters.*Nothing was published"):
        publish(sns, topic, json.dumps({"k": [f"{number:024}" for number in range(35_000)]}))
    assert {sdk.counts(sqs, url) for url in urls} == {(0, 0, 0)}
    publish(sns, topic, small := json.dumps({"k": f"{'0' * 17}z99"}))
    assert taken(sqs, urls[-1]) == [small]


@pytest.mark.nodes
@pytest.mark.parametrize(("fronts", "clients"), [(0, 300), (1, 1000)])
def test_a_crowd_of_large_publishes_costs_no_election_and_no_front(tmp_path, fronts, clients):
    with Cluster(tmp_path, flags=["--fronts", str(fronts)]) as cluster:
        leader = cluster.start().leader()
        sns, sqs = InTurn("sns", [leader]), InTurn("sqs", [leader])
        topic, before = sdk.new_topic(sns), leader.status()
        urls = [with_body_filter(sns, sqs, topic, containing(w)) for w in ("disk", "net", "cpu")]
        form = urlencode({"Action": "Publish", "TopicArn": topic, "Message": log_lines(130, "net")})

        async def crowd():
            async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:

                async def post():
                    async with session.post(leader.url, data=form) as response:
                        return response.status

                return Counter(await asyncio.gather(*(post() for _ in range(clients))))

        statuses, after = asyncio.run(crowd()), leader.status()
        assert after["term"] == before["term"]
        assert [each["pid"] for each in after["fronts"]] == [e["pid"] for e in before["fronts"]]
        assert (statuses.keys() <= {200, 503}, statuses[200] > 0) == (True, True)
        assert [sdk.counts(sqs, url)[0] for url in urls] == [0, statuses[200], 0]


@pytest.mark.nodes
@pytest.mark.parametrize("body", ["hi", "x" * 104_857], ids=["short", "long"])
def test_a_batch_reaches_1000_subscriptions_with_the_longest_names(lone, body):
    sns, sqs, node = lone
    topic = sdk.new_topic(sns, MaximumMessageSize="1048576")
    dead = sqs.create_queue(QueueName="d" * 80)["QueueUrl"]
    subscribe_absent(node, topic, [f"{number:080}" for number in range(1000)], dead)

    assert len(publish_batch(sns, topic, *[{"Message": body}] * 10)["Successful"]) == 10
    assert sdk.counts(sqs, dead) == (10_000, 0, 0)
    envelopes = list(map(json.loads, taken(sqs, dead)))
    assert len({each["UnsubscribeURL"] for each in envelopes}) == 10

    node.signal(signal.SIGTERM)
    node.process.wait()
    [payload, *_] = [
        new.payload for call in calls_in_log(node) for new in getattr(call.command, "messages", ())
    ]
    assert len(payload) < len(body) + 3000


@given(
    st.lists(
        st.none() | st.tuples(st.integers(1, 1 << 62), st.text("ab", max_size=5)),
        min_size=1,
        max_size=60,
    )
)
def test_each_copy_finds_its_taker_among_the_packed_ones(listed):
    packed = takers.pack(listed, "spare")
    kept = list(dict.fromkeys(taker[1] for taker in listed if taker))[: takers.ORIGINS_MAX]
    expected = [each and (each[0], each[1] if each[1] in kept else "spare") for each in listed]
    assert [packed[copy] for copy in range(len(listed))] == expected
