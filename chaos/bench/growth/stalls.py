"""The growth scenario that looks for one long pause, where much work falls due at once."""

import asyncio
import http.client
import itertools
import math
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import closing
from dataclasses import replace
from functools import partial

from quorumq.chaos.bench.drivers.driver import Refused
from quorumq.chaos.bench.drivers.sqs import Sqs
from quorumq.chaos.bench.growth.measured_cluster import MeasuredCluster, scaled
from quorumq.chaos.bench.run import Figures, body, now
from quorumq.chaos.harness.processes import HOST, Cluster

_DELAY_S_MAX = 900
_CALLERS = 64


async def stalls(cluster: Cluster, scale: float) -> AsyncIterator[Figures]:
    bench = MeasuredCluster(cluster.start(), size=100)
    yield await _coming_due(bench, scaled(1_000_000, scale))
    await bench.ask("DeleteQueue")

    count, numbers = scaled(50_000, scale), itertools.count()
    await bench.repeat(lambda sqs: sqs.ask("CreateQueue", QueueName=f"q{next(numbers)}"), count)
    leader = cluster.leader()
    bench.load = replace(bench.load, urls=[u for u in bench.load.urls if u.port == leader.port])

    async def all_call(action: bytes) -> None:
        await bench.repeat(lambda sqs: sqs.call(action, b'{"MaxResults":1000}'), _CALLERS, _CALLERS)

    jobs: dict[str, Callable[[], Awaitable[object]]] = {
        "nothing": partial(asyncio.sleep, 0.5),  # this shows the probe's own noise
        f"{_CALLERS} ListQueues": partial(all_call, b"ListQueues"),
        "a scrape of /metrics": partial(asyncio.to_thread, _fetch, leader.port, "/metrics"),
        f"{_CALLERS} DescribeQueues": partial(all_call, b"QuorumQ.DescribeQueues"),
    }
    for name, job in jobs.items():
        term = cluster.leader().status()["term"]
        figures = {"job": name, "queues": count} | await _probed(leader.port, job)
        yield figures | {"elections": cluster.leader().status()["term"] - term}


async def _coming_due(bench: MeasuredCluster, count: int) -> Figures:
    """Each message's delay ends in the same second, which a trial puts after the last send."""
    await bench.use_queue("trial", DelaySeconds=str(_DELAY_S_MAX))
    rate = await bench.fill(scaled(count, 0.03))
    await bench.ask("DeleteQueue")
    await bench.use_queue("due")
    due, late = now() + min(1.5 * count / rate + 1, _DELAY_S_MAX), 0
    field = b'"MessageBody":"%b","DelaySeconds":%%d' % body(0, bench.load.size)
    waits: list[float] = []

    async def send(sqs: Sqs) -> None:
        nonlocal late
        delay_s = max(math.ceil(due - now()), 0)
        await sqs.one_or_batch(b"SendMessage", [field % delay_s] * 10)
        late += 0 if delay_s else 10

    async def receive(sqs: Sqs) -> None:
        await sqs.ask("ReceiveMessage", QueueUrl=bench.load.queue_urls[0], MaxNumberOfMessages=10)

    async def any_delayed() -> bool:
        name = "ApproximateNumberOfMessagesDelayed"
        answer = await bench.ask("GetQueueAttributes", AttributeNames=[name])
        return bool(int(answer["Attributes"][name]))

    await bench.repeat(send, count // 10)
    await asyncio.sleep(max(due - 0.5 - now(), 0))
    disturbance = bench.watch()
    while not waits or now() < due + 2 or await any_delayed():
        began = now()
        await bench.repeat(receive, 1, conns=1)  # the time includes any retries
        waits.append(now() - began)
    figures = {"job": "coming due", "messages": count, "sent_too_late": late}
    return figures | {"longest_receive_ms": round(1000 * max(waits))} | disturbance()


async def _probed(port: int, job: Callable[[], Awaitable[object]]) -> Figures:
    """The longest wait for a trivial page during the job.

    The node's own record of stalls is no use here, since reading it is one of the jobs.
    """
    done = threading.Event()

    def probe() -> float:
        waits = [_fetch(port, "/healthz")]
        while not done.wait(0.002):
            waits.append(_fetch(port, "/healthz"))
        return max(waits)

    probing, began = asyncio.create_task(asyncio.to_thread(probe)), now()
    try:
        await job()
    finally:
        done.set()
    return {"seconds": round(now() - began, 2), "longest_stall_ms": round(1000 * await probing)}


def _fetch(port: int, path: str) -> float:
    began = now()
    with closing(http.client.HTTPConnection(HOST, port, timeout=120)) as connection:
        connection.request("GET", path)
        response = connection.getresponse()
        response.read()
    if response.status != 200:
        raise Refused(f"{path} answered with HTTP {response.status}.")
    return now() - began
