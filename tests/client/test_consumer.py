"""The consuming loop, against quorumq and against moto."""

import asyncio
import concurrent.futures
import itertools
import subprocess
import sys
import threading
import time

import pytest

from quorumq.client import BlockingClient, Client, Message, Refused
from quorumq.client.dispatcher import doubling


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


@pytest.fixture
async def ours(quorumq_endpoint):
    """Only quorumq can be told that a receive should not count."""
    async with Client(quorumq_endpoint) as client:
        yield client


async def receive_counts(queue):
    return {message.body: message.receive_count for message in await queue.receive(10, wait_s=0)}


@pytest.mark.parametrize("name", ["q", "q.fifo"])
async def test_a_stop_costs_waiting_messages_no_receive_though_they_were_renewed(ours, name):
    queue = await filled(ours, name, ["a1", "a2", "b1"])

    async def renewed():
        return all(each.renewed_at > each.asked_at for each in consumer._leases.held.values())

    async with queue.consumer(prefetch=2, visibility_s=5) as consumer:
        await consumer.take()
        assert consumer.waiting == 2
        await until(renewed)
    assert await receive_counts(queue) == {"a1": 2, "a2": 1, "b1": 1}


async def test_a_stop_gives_back_what_an_idle_poll_was_about_to_bring(ours, monkeypatch):
    queue = await ours.create_queue("q", VisibilityTimeout=600)
    receive, polls = queue.receive, itertools.count()

    async def receive_and_be_stopped(*arguments, **options):
        if next(polls) == 0:
            return []
        await queue.send("late")
        messages = await receive(*arguments, **options)
        consumer.stop()
        await queue.counts()  # meanwhile the answer is on its way
        return messages

    with monkeypatch.context() as patch:
        patch.setattr(queue, "receive", receive_and_be_stopped)
        async with queue.consumer() as consumer:
            assert await consumer.take() is None
    assert await receive_counts(queue) == {"late": 1}


async def test_an_idle_consumer_stops_though_its_poll_is_never_answered(ours, monkeypatch):
    queue, polls = await ours.create_queue("q"), itertools.count()

    async def fall_silent(*_, **__):
        if next(polls):
            consumer.stop()
            await asyncio.Event().wait()
        return []

    monkeypatch.setattr(queue, "receive", fall_silent)
    monkeypatch.setattr("quorumq.client.dispatcher.IDLE_POLL_PATIENCE_S", 0)
    async with asyncio.timeout(60), queue.consumer() as consumer:
        assert await consumer.take() is None


def test_ctrl_c_just_before_a_blocking_loop_gets_its_message_costs_no_receive(blocking):
    queue = blocking.create_queue("q")
    queue.send("unseen")
    run = queue._thread.run

    def interrupted(work):
        if isinstance(result := run(work), Message):
            raise KeyboardInterrupt
        return result

    queue._thread.run = interrupted
    with pytest.raises(KeyboardInterrupt), queue.consumer() as messages:
        next(messages)
    assert queue.receive()[0].receive_count == 1


async def awaits_a_cancelled_task():
    task = asyncio.create_task(asyncio.Event().wait())
    task.cancel()
    await task


async def cancels_itself():
    asyncio.current_task().cancel()
    await asyncio.Event().wait()


def raises(error):
    def misbehave():
        raise error

    return misbehave


@pytest.mark.parametrize(
    "misbehave",
    [
        awaits_a_cancelled_task,
        cancels_itself,
        raises(asyncio.CancelledError()),
        raises(concurrent.futures.CancelledError()),
        raises(BaseExceptionGroup("", [asyncio.CancelledError()])),
        raises(StopIteration()),
    ],
)
async def test_a_handler_that_is_cancelled_from_within_only_fails(ours, misbehave, caplog):
    queue, seen = await filled(ours, "q", ["a"]), []

    def handle(message):
        seen.append(message.receive_count)
        return misbehave() if len(seen) == 1 else loop.call_soon_threadsafe(consumer.stop)

    loop = asyncio.get_running_loop()
    async with queue.consumer(back_off=lambda _: 0) as consumer:
        await consumer.run(handle)
    assert seen == [1, 2]
    assert "will be tried again" in caplog.text
    assert await queue.counts() == (0, 0, 0)


async def test_a_second_cancellation_cancels_the_handlers(ours, caplog):
    queue, started = await filled(ours, "q", ["a", "b"]), asyncio.Event()

    async def handle(_):
        started.set()
        await asyncio.Event().wait()

    async def stopped():
        return await queue.counts() == (1, 1, 0)

    consuming = asyncio.create_task(queue.consume(handle, prefetch=1))
    await started.wait()
    consuming.cancel()
    await until(stopped)
    consuming.cancel()
    with pytest.raises(asyncio.CancelledError):
        await consuming
    assert await receive_counts(queue) == {"a": 2, "b": 1}
    assert "will be tried again" not in caplog.text


def test_a_handler_that_exits_ends_the_program_after_an_orderly_stop(blocking):
    queue = blocking.create_queue("q", VisibilityTimeout=600)
    for body in "ab":
        queue.send(body)
    program = (
        "import sys; from quorumq.client import BlockingClient\n"
        "with BlockingClient() as client:\n"
        "    client.queue('q').consume(lambda _: sys.exit(3), prefetch=1, back_off=lambda _: 0)"
    )
    assert subprocess.run([sys.executable, "-c", program], timeout=60).returncode == 3
    assert [(each.body, each.receive_count) for each in queue.receive(10)] == [("a", 2), ("b", 1)]
