"""The client's topics, and its messages for later."""

import asyncio
import json
import time
from datetime import UTC, datetime, timedelta

import pytest

from quorumq.client import Client, Refused, Sent, Typed
from quorumq.client.queues import seconds_until
from quorumq.client.transport import Transport


@pytest.fixture
def endpoint(shared_cluster):
    return shared_cluster.nodes[1].url


@pytest.fixture
def actions(monkeypatch):
    made, call = [], Transport.call

    def noting(transport, action, parameters, **options):
        made.append(action)
        return call(transport, action, parameters, **options)

    monkeypatch.setattr(Transport, "call", noting)
    return made


async def subscribed(client: Client, name, **attributes):
    topic, queue = await client.create_topic(name, **attributes), await client.create_queue(name)
    await topic.subscribe(queue, raw=True)
    return topic, queue


async def test_a_topics_life(client, name):
    with pytest.raises(Refused, match=f"no topic named '{name}'"):
        await client.topic(name)
    topic, queue = await client.create_topic(name), await client.create_queue(name)
    assert topic is await client.topic(name) is await client.topic(topic.arn)
    assert await client.list_topics(name) == [name]

    dead = await client.create_queue(f"{name}-dead")
    settings = {"filter": {"size": [7]}, "dead_letter_queue": dead}
    arn = await topic.subscribe(queue, **settings)
    assert await topic.subscribe(queue, **settings) == arn
    with pytest.raises(Refused, match="different attributes"):
        await topic.subscribe(queue)
    assert [each[:2] for each in await topic.subscriptions()] == [(arn, name)]

    await topic.publish("not wanted")
    sent = await topic.publish("é 😀", subject="Hello", attributes={"size": 7})
    [envelope] = [json.loads(each.body) for each in await queue.receive(10)]
    assert [envelope[key] for key in ("MessageId", "Subject", "Message")] == [
        sent.id,
        "Hello",
        "é 😀",
    ]

    await queue.delete_queue()
    await topic.publish("too late", attributes={"size": 7})
    assert (await dead.counts()).visible == 1
    for _ in range(2):
        await topic.unsubscribe(name)
    assert await topic.subscriptions() == []
    await topic.delete()
    assert await client.list_topics(name) == []


async def test_lists_go_past_one_page(client, name):
    names = [f"{name}-{number:03}" for number in range(101)]
    topics = await asyncio.gather(*map(client.create_topic, names))
    assert await client.list_topics(name) == names
    await asyncio.gather(*(topic.delete() for topic in topics))


async def test_concurrent_publishes_share_a_batch_and_a_bad_one_fails_alone(client, name, actions):
    topic, queue = await subscribed(client, name)
    await asyncio.gather(*(topic.publish(str(number)) for number in range(10)))
    assert actions.count("QuorumQTopics.PublishBatch") == 1

    bad = [
        {"subject": "two\nlines"},
        {"subject": 7},
        {"attributes": {"AWS.x": "y"}},
        {"attributes": {"n": Typed("Number", "seven")}},
        {"deduplication_id": "only for FIFO"},
    ]
    for options in bad:
        calls = topic.publish("a"), topic.publish("b", **options), topic.publish("c")
        outcomes = await asyncio.gather(*calls, return_exceptions=True)
        assert list(map(type, outcomes)) == [Sent, Refused, Sent], outcomes
    assert (await queue.counts()).visible == 10 + 2 * len(bad)


@pytest.mark.parametrize("limit", [1024, 262_144, 1_048_576])
async def test_only_a_message_over_the_topics_own_limit_is_refused(client, name, limit):
    topic, _ = await subscribed(client, name, MaximumMessageSize=limit)
    calls = (topic.publish("x" * size) for size in (limit, 1, limit + 1, limit))
    outcomes = await asyncio.gather(*calls, return_exceptions=True)
    assert list(map(type, outcomes)) == [Sent, Sent, Refused, Sent]


async def test_a_fifo_group_keeps_the_order_of_the_calls(client, name):
    topic, _ = await subscribed(client, f"{name}.fifo", ContentBasedDeduplication=True)
    sent = await asyncio.gather(*(topic.publish(str(n), group_id="g") for n in range(35)))
    numbers = [int(each.sequence_number) for each in sent]
    assert numbers == sorted(set(numbers))
    with pytest.raises(Refused, match="needs a group_id"):
        await topic.publish("lost")


async def test_a_long_delay_needs_the_attribute_that_its_refusal_names(client, name):
    queue = await client.create_queue(name, DelaySeconds=60)
    tomorrow = datetime.now(UTC) + timedelta(days=1)
    for when in {"at": tomorrow}, {"delay_s": 901}:
        with pytest.raises(Refused, match=f"queue set {name} MaximumDelaySeconds="):
            await queue.send("later", **when)
    with pytest.raises(ValueError, match="not both"):
        await queue.send("later", at=tomorrow, delay_s=0)

    await queue.set_attributes(MaximumDelaySeconds=86_400)
    await queue.send("later", at=tomorrow)
    await queue.send("now", at=tomorrow - timedelta(days=2))
    assert await queue.counts() == (1, 0, 1)


def test_a_time_is_rounded_up_and_is_local_without_a_zone(monkeypatch):
    now = datetime(2027, 3, 1, 9, tzinfo=UTC)
    try:
        with monkeypatch.context() as patch:
            patch.setenv("TZ", "EAST-2")
            time.tzset()
            patch.setattr(time, "time", now.timestamp)
            assert seconds_until(now + timedelta(seconds=5, milliseconds=1)) == 6
            assert seconds_until(datetime(2027, 3, 1, 12)) == 3600
    finally:
        time.tzset()
