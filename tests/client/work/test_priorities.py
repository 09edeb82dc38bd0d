"""`quorumq work` on several queues, and what a command learns of its message."""

import asyncio
import json
import sys
import time

import pytest

from quorumq.chaos.harness.processes import wait_for
from quorumq.client import Client, Typed
from quorumq.client.work.priorities import Priorities
from support.up import quorumq

REPORT = """
import json, os
told = {name: value for name, value in os.environ.items() if name.startswith("QUORUMQ_ATTRIBUTE_")}
with open(os.environ["QUORUMQ_ATTRIBUTES_FILE"]) as file:
    print(json.dumps([os.environ["QUORUMQ_QUEUE"], told, json.load(file)]))
"""


@pytest.fixture
async def client(quorumq_endpoint):
    async with Client() as client:
        yield client


async def filled(client, name, count):
    queue = await client.create_queue(name, VisibilityTimeout=600)
    for number in map(str, range(count)):
        await queue.send(
            number, **{"group_id": "g", "deduplication_id": number} if queue.fifo else {}
        )
    return queue


async def work_off(consumer, count):
    taken = []
    for _ in range(count):
        taken.append(await consumer.take())
        consumer.succeed(taken[-1])
    return [message.queue for message in taken]


@pytest.mark.parametrize("name", ["high", "high.fifo"])
async def test_a_later_queue_waits_until_the_earlier_ones_are_empty(client, name):
    sizes = {name: 25, "empty": 0, "low": 25}
    queues = [await filled(client, *each) for each in sizes.items()]
    async with Priorities(queues, None) as consumer:
        order = await work_off(consumer, 50)
    # Between two fetches a FIFO group looks empty, and a slow answer can then let one slip past.
    assert order[: 28 if name.endswith(".fifo") else 25].count(name) == 25


async def test_what_was_fetched_ahead_is_overtaken_and_then_given_back_at_no_cost(client):
    high, low = await filled(client, "high", 0), await filled(client, "low", 8)
    async with asyncio.timeout(60), Priorities([high, low], None) as consumer:
        await work_off(consumer, 2)
        while consumer.waiting < 6:
            await low.counts()
        await high.send("urgent")
        while consumer._ranked["high"].is_empty:
            await high.counts()
        assert (await consumer.take()).body == "urgent"

        while (await low.counts()).visible < 6:
            await asyncio.sleep(0.05)
        assert [message.receive_count for message in await low.receive(10)] == [1] * 6


async def test_an_idle_taker_wakes_for_any_queue_and_polls_sparingly(client, monkeypatch):
    queues, waits = [await filled(client, name, 0) for name in "abc"], []

    async def receive(queue, count, **options):
        waits.append(options["wait_s"])
        return await unpatched(queue, count, **options)

    unpatched = type(queues[0]).receive
    monkeypatch.setattr(type(queues[0]), "receive", receive)
    async with Priorities(queues, None) as consumer:
        for queue in reversed(queues):
            taking = asyncio.create_task(consumer.take())
            while waits.count(1) < 3:
                await queue.counts()
            await queue.send("wake")
            sent_at = time.monotonic()
            assert (await taking).queue == queue.name
            assert time.monotonic() - sent_at < 0.8  # sooner than a poll of another queue ends
    assert len(waits) < 20


async def test_a_stop_costs_no_message_of_any_queue_a_receive(client):
    high, low = await filled(client, "high", 0), await filled(client, "low", 8)
    async with Priorities([high, low], None) as consumer:
        await work_off(consumer, 2)
        await high.send("late")
    left = [*await high.receive(10), *await low.receive(10)]
    assert [message.receive_count for message in left] == [1] * 7


def test_a_command_learns_its_queue_and_attributes(blocking, start, tmp_path, monkeypatch):
    attributes = {
        "trace-id": "$(touch x) `y` ✓\n",
        "size": Typed("Number.int", "007"),
        "icon": b"\0\xff",
        "huge": "x" * 200_000,
        "a_b": "exact",
        "a.b": "respelled",
    }
    high, low = map(blocking.create_queue, ["high", "low"])
    low.send("plain")
    high.send("rich", attributes=attributes)
    monkeypatch.setenv("QUORUMQ_ATTRIBUTE_stale", "inherited")
    with (tmp_path / "out").open("wb") as out:
        pool = start("work", "high,low", "--max", 1, "--", sys.executable, "-c", REPORT, stdout=out)
    wait_for(lambda: low.counts() == (0, 0, 0), "both jobs")
    pool.terminate()
    assert pool.wait(60) == 0

    (queue, told, whole), plain = map(json.loads, (tmp_path / "out").read_text().splitlines())
    assert (queue, plain) == ("high", ["low", {}, {}])
    expected = {"trace_id": attributes["trace-id"], "size": "007", "icon": "AP8=", "a_b": "exact"}
    assert told == {f"QUORUMQ_ATTRIBUTE_{name}": value for name, value in expected.items()}
    assert whole.keys() == attributes.keys()
    assert whole["size"] == {"DataType": "Number.int", "StringValue": "007"}


def test_a_pool_ends_when_one_of_its_queues_is_deleted(blocking, start):
    _, low = map(blocking.create_queue, ["high", "low"])
    pool = start("work", "high,low", "--", "true")
    wait_for(lambda: "Workers: 1" in pool.log(), "the pool")
    low.delete_queue()
    assert (pool.wait(60), "NonExistentQueue" in pool.log()) == (1, True)


@pytest.mark.parametrize(("queues", "cause"), [("a,a", "twice"), ("a,", "not a queue's name")])
def test_a_bad_list_of_queues_is_refused(quorumq_endpoint, queues, cause):
    assert cause in quorumq("work", queues, "--", "true").stderr
