"""Calls outlive the endpoints that they were sent to."""

import asyncio
import inspect
import signal
import socket

import pytest
from aiohttp import ClientSession, web
from aiohttp.test_utils import TestServer

from quorumq.chaos.harness.processes import HOST, Cluster, reserved_ports
from quorumq.client import BlockingClient, Client, Unreachable


async def test_a_dead_and_a_silent_endpoint_are_passed_over(quorumq_endpoint):
    with reserved_ports() as dead, socket.create_server((HOST, dead + 1)):
        endpoints = [f"http://{HOST}:{dead}", f"http://{HOST}:{dead + 1}", quorumq_endpoint]
        async with Client(endpoints, attempt_s=0.5) as client:
            client._transport._current = 0  # it starts at random
            queue = await client.create_queue("jobs")
            await queue.send("through")
            assert await queue.counts() == (1, 0, 0)


async def test_a_send_whose_answer_is_lost_is_stored_once(quorumq_endpoint):
    attempts = []

    async def relay(request):
        body = await request.read()
        async with session.post(quorumq_endpoint, data=body, headers=request.headers) as answer:
            reply = web.Response(body=await answer.read(), status=answer.status)
        if "SendMessage" in request.headers["x-amz-target"]:
            attempts.append([request.headers[f"amz-sdk-{n}"] for n in ("invocation-id", "request")])
            if len(attempts) < 3:
                request.transport.abort()
        return reply

    application = web.Application()
    application.router.add_post("/", relay)
    async with (
        ClientSession() as session,
        TestServer(application, host=HOST) as proxy,
        Client(str(proxy.make_url("/")), attempt_s=60) as client,
    ):
        queue = await client.create_queue("jobs")
        sent = await queue.send("once")
        assert [message.id for message in await queue.receive(10)] == [sent.id]
    assert attempts == [[attempts[0][0], f"attempt={number}"] for number in (1, 2, 3)]


@pytest.mark.nodes
@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP], ids=["dead", "silent"])
async def test_a_failover_neither_fails_a_send_nor_doubles_it(healed_cluster, name, fault, request):
    cluster, leader, bodies = healed_cluster, healed_cluster.leader(), []
    request.addfinalizer(leader.kill)

    async def send(sender):
        for number in range(20):
            await queue.send(f"{sender}-{number}")
            if (sender, number) == (0, 5):
                leader.signal(fault)

    async def note(message):
        bodies.append(message.body)

    async with Client([node.url for node in cluster.nodes], attempt_s=1) as client:
        client._transport._current = cluster.nodes.index(leader)
        queue = await client.create_queue(name)
        await asyncio.gather(*map(send, range(25)))
        assert await queue.counts() == (500, 0, 0)
        await queue.consume(note, concurrency=8, until_empty=True)
    assert sorted(bodies) == sorted(f"{s}-{n}" for s in range(25) for n in range(20))


async def test_every_waiting_caller_learns_that_nothing_answers():
    with reserved_ports() as dead:
        async with Client(f"http://{HOST}:{dead}", patience_s=0) as client:
            queue = await client.queue(f"http://{HOST}:{dead}/000000000000/jobs.fifo")
            sends = [queue.send(str(number), group_id="g") for number in range(25)]
            outcomes = await asyncio.gather(*sends, return_exceptions=True)
    assert list(map(type, outcomes)) == [Unreachable] * 25


@pytest.mark.nodes
async def test_a_full_disk_is_reported_as_the_clusters_answer(tmp_path):
    flags = ["--disk-reserve-bytes", str(2**60)]
    with Cluster(tmp_path, 1, flags) as cluster, reserved_ports() as dead:
        [node] = cluster.start().nodes
        async with Client([node.url, f"http://{HOST}:{dead}"], patience_s=0) as client:
            client._transport._current = 0  # so that the dead endpoint is tried last
            queue = await client.create_queue("jobs")
            with pytest.raises(Unreachable) as raised:
                await queue.send("no room")
    assert str(raised.value).startswith(f"The cluster at {node.url} answered")
    assert "The disk of n1 is nearly full" in str(raised.value)


@pytest.mark.parametrize("kind", [Client, BlockingClient])
def test_a_client_shows_the_arguments_that_the_manual_lists(kind):
    names = ["endpoints", "credentials", "region", "attempt_s", "patience_s", "profile"]
    assert list(inspect.signature(kind).parameters) == names
