"""The client and its commands on queues that are full, paced or paused."""

import asyncio
import subprocess

import pytest

from quorumq.chaos.harness.processes import wait_for
from quorumq.client import Client, Unreachable


@pytest.mark.parametrize(
    "control", [{"MaximumReceivesPerSecond": 8}, {"MaximumMessagesInFlight": 1}]
)
async def test_until_empty_waits_for_what_is_held_back(quorumq_endpoint, name, control):
    async with Client(quorumq_endpoint) as client:
        queue, seen = await client.create_queue(name, **control), []
        await asyncio.gather(*(queue.send(str(number)) for number in range(12)))
        await queue.consume(seen.append, concurrency=4, until_empty=True)
    assert [each.receive_count for each in seen] == [1] * 12


def test_receive_waits_through_a_pause_and_says_so(blocking, name, start):
    (queue := blocking.create_queue(name)).send("held")
    queue.pause()
    command = start("receive", name, stdout=subprocess.PIPE)
    wait_for(lambda: f"{name} is paused" in command.log(), "the warning")
    assert queue.resume()
    assert (command.stdout.read(), command.wait()) == (b"held\n", 0)


def test_receive_ends_on_a_paused_queue_that_is_empty(blocking, name, start):
    blocking.create_queue(name).pause()
    assert start("receive", name).wait() == 0


def test_a_pool_starts_no_worker_for_a_paused_backlog(blocking, name, start):
    (queue := blocking.create_queue(name)).send("held")
    queue.pause()
    pool = start("work", name, "--min", 0, "--", "true")
    wait_for(lambda: "Workers: " in pool.log(), "the pool's size")
    assert f"{name} is paused." in pool.log()
    assert "Workers: 0. Backlog: 1." in pool.log()
    queue.resume()
    wait_for(lambda: queue.counts() == (0, 0, 0), "the job")


async def test_sends_that_share_a_batch_get_what_room_there_is(quorumq_endpoint, name):
    async with Client(quorumq_endpoint, patience_s=0) as client:
        queue = await client.create_queue(name, MaximumMessages=3)
        sends = (queue.send(str(number)) for number in range(5))
        results = await asyncio.gather(*sends, return_exceptions=True)
    assert [isinstance(each, Unreachable) for each in results] == [False] * 3 + [True] * 2
    assert "MaximumMessages=3" in str(results[-1])
