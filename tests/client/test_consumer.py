"""The consuming loop, against quorumq and against moto."""

import asyncio
import threading
import time

import pytest

from quorumq.client import BlockingClient, Refused
from quorumq.client.consumer import doubling


async def until(condition):
    async with asyncio.timeout(60):
        while not await condition():
            await asyncio.sleep(0.02)


async def filled(client, name, bodies, **attributes):
    """On a FIFO queue, a body's first letter is its group."""
    queue = await client.create_queue(name, **attributes)
    for body in bodies:
        fifo = {"group_id": body[0], "deduplication_id": body} if queue.fifo else {}
        await queue.send(body, **fifo)
    return queue


async def test_success_deletes_and_an_exception_retries_after_a_back_off(client, name):
    queue = await filled(client, name, ["flaky"], VisibilityTimeout=600)
    attempts = []

    async def handle(message):
        attempts.append((message.receive_count, time.monotonic()))
        if message.receive_count == 1:
            raise ValueError("not yet")
        consumer.stop()

    async with queue.consumer() as consumer:
        await consumer.run(handle)
    counts, (first, second) = zip(*attempts, strict=True)
    assert counts == (1, 2)
    assert second - first > 0.9
    assert await queue.counts() == (0, 0, 0)


def test_the_back_off_doubles_up_to_a_limit():
    assert list(map(doubling, (1, 2, 3, 4, 10**6))) == [1, 2, 4, 8, 300]


async def test_a_queue_with_no_visibility_timeout_still_hides_what_is_consumed(client, name):
    queue = await filled(client, name, ["a"], VisibilityTimeout=0)
    async with queue.consumer() as consumer:
        await consumer.take()
        assert await queue.counts() == (0, 1, 0)


async def test_messages_stay_hidden_while_worked_on_and_while_waiting_their_turn(client, name):
    queue = await filled(client, name, ["a", "b"], VisibilityTimeout=1)
    async with queue.consumer(visibility_s=3, prefetch=1) as consumer:
        started = await consumer.take()
        assert consumer.waiting == 1
        assert await queue.receive(wait_s=4) == []

        consumer.succeed(started)
        waited = await consumer.take()
        assert waited.receive_count == 1
        consumer.succeed(waited)
    assert await queue.counts() == (0, 0, 0)


async def test_cancelling_releases_unstarted_messages_and_finishes_the_started(client, name):
    queue = await filled(client, name, "abcde", VisibilityTimeout=600)
    started, may_finish = asyncio.Event(), threading.Event()
    loop = asyncio.get_running_loop()

    def handle(_):
        loop.call_soon_threadsafe(started.set)
        may_finish.wait(60)

    async def released():
        return await queue.counts() == (4, 1, 0)

    consuming = asyncio.create_task(queue.consume(handle, prefetch=4))
    await started.wait()
    assert await queue.counts() == (0, 5, 0)

    consuming.cancel()
    await until(released)
    may_finish.set()
    with pytest.raises(asyncio.CancelledError):
        await consuming
    assert await queue.counts() == (4, 0, 0)


async def test_a_group_stays_in_order_after_a_failure(client, name):
    bodies = [f"{group}{number}" for number in range(6) for group in "ab"]
    queue = await filled(client, f"{name}.fifo", bodies)
    running, failed, done = set(), [], []

    async def handle(message):
        assert message.group_id not in running
        running.add(message.group_id)
        await queue.counts()  # gives the other handlers a chance to overtake
        running.remove(message.group_id)
        if message.body == "a2" and not failed:
            failed.append(message.body)
            raise ValueError("once")
        done.append(message.body)
        if len(done) == len(bodies):
            consumer.stop()

    async with queue.consumer() as consumer:
        await consumer.run(handle, concurrency=4)
    assert failed == ["a2"]
    assert sorted(done, key=lambda body: body[0]) == sorted(bodies)


async def test_a_poison_message_takes_none_of_its_group_to_the_dead_letters(client, name):
    queue = await filled(client, f"{name}.fifo", ["a-poison", "a1", "a2"])
    dead = await client.create_queue(f"{name}-dead.fifo", ContentBasedDeduplication=True)
    await queue.set_dead_letter_queue(dead, max_receives=2)
    seen = []

    async with queue.consumer(prefetch=10, back_off=lambda _: 0) as messages:
        async for message in messages:
            seen.append(message.body)
            if message.body == "a-poison":
                messages.fail(message)
            elif message.body == "a2":
                break
    assert seen == ["a-poison", "a-poison", "a1", "a2"]
    assert [message.body for message in await dead.receive(10)] == ["a-poison"]


def test_an_exception_in_a_blocking_loop_keeps_its_message(endpoint, name):
    def read_until_bad(queue):
        with queue.consumer(back_off=lambda _: 0) as messages:
            for message in messages:
                int(message.body)

    with BlockingClient(endpoint, attempt_s=60) as client:
        queue = client.create_queue(name, VisibilityTimeout=600)
        for body in "1", "two":
            queue.send(body)
        with pytest.raises(ValueError, match="two"):
            read_until_bad(queue)
        assert [message.body for message in queue.receive(10)] == ["two"]
        assert queue.counts() == (0, 1, 0)


def test_a_consumer_whose_queue_is_deleted_says_so(blocking):
    queue = blocking.create_queue("jobs")
    queue.send("the last")
    with pytest.raises(Refused, match="NonExistentQueue"):
        queue.consume(lambda _: queue.delete_queue())
