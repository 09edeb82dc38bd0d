"""The client's calls, against quorumq and against moto."""

import asyncio
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest

from quorumq.chaos.harness.processes import wait_for
from quorumq.client import BlockingClient, BlockingQueue, Client, Queue, Refused, Sent
from quorumq.client.transport import Transport


@pytest.fixture
def batches(monkeypatch):
    """The action and the size of each batch request."""
    seen, call = [], Transport.call

    def noting(transport, action, parameters, **options):
        if "Entries" in parameters:
            seen.append((action, len(parameters["Entries"])))
        return call(transport, action, parameters, **options)

    monkeypatch.setattr(Transport, "call", noting)
    return seen


async def test_a_message_keeps_its_text_and_attributes_and_shows_its_history(client, name):
    queue = await client.create_queue(name)
    attributes = {"city": "Zürich", "raw": b"\0\xff", "price": Decimal("1.50"), "count": 3}
    before = datetime.now(UTC) - timedelta(seconds=1)
    sent = await queue.send("héllo\r\n✓ 😀", attributes=attributes)

    [first] = await queue.receive()
    assert (first.id, first.body, first.attributes) == (sent.id, "héllo\r\n✓ 😀", attributes)
    assert before <= first.sent_at <= first.first_received_at <= datetime.now(UTC)
    assert await queue.counts() == (0, 1, 0)

    await queue.change_visibility(first, 0)
    [second] = await queue.receive()
    assert (first.receive_count, second.receive_count) == (1, 2)
    assert second.first_received_at == first.first_received_at

    await queue.delete(second)
    await queue.send("later", delay_s=900)
    assert await queue.counts() == (0, 0, 1)


async def test_queues_are_made_found_changed_and_removed(client, name):
    queue = await client.create_queue(name, VisibilityTimeout=45)
    assert await client.queue(name) is await client.queue(queue.url) is queue
    assert await client.list_queues(name) == [name]

    await queue.set_attributes(MessageRetentionPeriod=600)
    attributes = await queue.attributes()
    assert (attributes["VisibilityTimeout"], attributes["MessageRetentionPeriod"]) == ("45", "600")

    await queue.send("stale")
    await queue.purge()
    assert await queue.counts() == (0, 0, 0)

    await queue.delete_queue()
    with pytest.raises(Refused, match=f"no queue named '{name}'"):
        await client.queue(name)
    with pytest.raises(Refused):
        await queue.send("too late")


async def test_concurrent_sends_and_deletes_share_requests(client, name, batches):
    queue = await client.create_queue(name)
    sent = await asyncio.gather(*(queue.send(str(number)) for number in range(25)))

    messages = []
    while len(messages) < 25:
        messages += await queue.receive(10, visibility_s=600)
    assert {m.id: m.body for m in messages} == {s.id: str(n) for n, s in enumerate(sent)}

    await asyncio.gather(*map(queue.delete, messages[:10]))
    assert await queue.counts() == (0, 15, 0)
    assert batches == [("SendMessageBatch", n) for n in (10, 10, 5)] + [("DeleteMessageBatch", 10)]


async def test_a_slow_request_does_not_hold_up_the_next(client, name, monkeypatch):
    queue, call, overtaken = await client.create_queue(name), Transport.call, asyncio.Event()

    async def slowly(transport, action, parameters, **options):
        if parameters["Entries"][0]["MessageBody"] == "slow":
            await queue.send("quick")
            overtaken.set()
        return await call(transport, action, parameters, **options)

    monkeypatch.setattr(Transport, "call", slowly)
    await queue.send("slow")
    assert overtaken.is_set()


async def test_a_batch_stays_within_the_size_limit_counted_in_bytes(client, name, batches):
    queue = await client.create_queue(name)
    big = {"body": "é" * 100_000, "attributes": {"more": b"x" * 200_000}}
    await asyncio.gather(*(queue.send(**big) for _ in range(3)))
    assert [size for _, size in batches] == [2, 1]
    assert (await queue.counts()).visible == 3


async def test_each_caller_gets_its_own_result_or_error(client, name):
    queue = await client.create_queue(name)
    outcomes = await asyncio.gather(
        queue.send("first"),
        queue.send("nul \0"),
        queue.send("half \ud83d"),
        queue.send(""),
        queue.send("x" * 1_048_577),
        queue.send("too late", delay_s=901),
        queue.send(b"bytes"),
        queue.send("last"),
        return_exceptions=True,
    )
    assert list(map(type, outcomes)) == [Sent, *[Refused] * 5, TypeError, Sent]
    assert (await queue.counts()).visible == 2

    [real] = await queue.receive()
    forged = type(real)("", receipt_handle="forged")
    outcomes = await asyncio.gather(*map(queue.delete, (forged, real)), return_exceptions=True)
    assert (outcomes[0].code, outcomes[1]) == ("ReceiptHandleIsInvalid", None)


async def test_an_entry_that_spoils_a_whole_request_fails_alone(client, name):
    queue = await client.create_queue(f"{name}.fifo")
    outcomes = await asyncio.gather(
        queue.send("no deduplication id", group_id="g"),
        queue.send("fine", group_id="g", deduplication_id="1"),
        return_exceptions=True,
    )
    assert list(map(type, outcomes)) == [Refused, Sent]
    assert [message.body for message in await queue.receive(10)] == ["fine"]


async def test_concurrent_sends_keep_their_order_within_a_group(client, name):
    queue = await client.create_queue(f"{name}.fifo")
    await asyncio.gather(
        *(queue.send(str(n), group_id="ab"[n % 2], deduplication_id=str(n)) for n in range(50))
    )
    await queue.send("a duplicate", group_id="a", deduplication_id="0")

    received = {"a": [], "b": []}
    while messages := await queue.receive(10, wait_s=0):
        for message in messages:
            assert message.deduplication_id == message.body
            received[message.group_id].append(int(message.body))
        await asyncio.gather(*map(queue.delete, messages))
    assert received == {"a": list(range(0, 50, 2)), "b": list(range(1, 50, 2))}


async def test_closing_finishes_waiting_sends_but_not_cancelled_ones(endpoint, client, name):
    queue = await client.create_queue(name)
    async with Client(endpoint, attempt_s=60) as other:
        same = await other.queue(name)
        kept, cancelled = (asyncio.create_task(same.send(body)) for body in ("kept", "cancelled"))
        asyncio.get_running_loop().call_soon(cancelled.cancel)
        await asyncio.sleep(0)  # one turn, in which both are submitted
    assert [message.id for message in await queue.receive(10)] == [(await kept).id]


async def test_a_message_that_keeps_coming_back_is_a_dead_letter(client, name):
    queue, dead = await client.create_queue(name), await client.create_queue(f"{name}-dead")
    await queue.set_dead_letter_queue(dead, max_receives=1)
    assert json.loads((await queue.attributes())["RedrivePolicy"])["maxReceiveCount"] == 1
    await queue.send("poison")
    await queue.change_visibility(*await queue.receive(), 0)
    assert await queue.receive(wait_s=1) == []
    assert [message.body for message in await dead.receive()] == ["poison"]


def test_dead_letters_are_redriven(blocking):  # moto has no move tasks
    queue, dead = blocking.create_queue("jobs"), blocking.create_queue("dead")
    queue.set_dead_letter_queue(dead, max_receives=1)
    queue.send("poison")
    queue.receive(visibility_s=0)
    wait_for(lambda: not queue.receive(wait_s=0) and dead.counts().visible, "the dead letter")

    dead.redrive()
    assert [(m.body, m.receive_count) for m in queue.receive()] == [("poison", 1)]


def test_threads_share_a_blocking_client(endpoint, name):
    with BlockingClient(endpoint, attempt_s=60) as client, ThreadPoolExecutor(8) as threads:
        queue = client.create_queue(name)
        assert len(set(threads.map(queue.send, map(str, range(24))))) == 24
        assert queue.counts().visible == 24
        with pytest.raises(Refused, match="empty"):
            queue.send("")
    with pytest.raises(RuntimeError, match="closed"):
        queue.counts()


@pytest.mark.parametrize(("original", "twin"), [(Client, BlockingClient), (Queue, BlockingQueue)])
def test_the_blocking_twin_has_every_method(original, twin):
    assert {name for name in dir(original) if name[0] != "_"} <= set(dir(twin))


def test_importing_the_client_loads_nothing_of_the_server():
    script = "from quorumq.client import *; import sys; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-P", "-c", script], text=True).split()
    assert "quorumq.client.blocking" in modules
    assert not [m for m in modules if m.startswith(("quorumq.node", "quorumq.cluster", "pysync"))]
