"""How cost grows. Each scenario has a cluster of its own; `scale` shrinks its sizes and times."""

import asyncio
import contextlib
import itertools
import json
import shutil
import signal
from collections.abc import AsyncIterator, Callable
from dataclasses import replace

from quorumq.chaos.bench import usage
from quorumq.chaos.bench.measured_cluster import Rig
from quorumq.chaos.bench.run import Figures, Run, now, until
from quorumq.chaos.bench.sqs import Sqs
from quorumq.chaos.harness.processes import Cluster, NodeProcess
from quorumq.chaos.harness.waiting import wait_for

Scenario = Callable[[Cluster, float], AsyncIterator[Figures]]


def _scaled(count: int, scale: float) -> int:
    return max(round(count * scale / 10), 1) * 10


async def _life_cycle(rig: Rig, scale: float, workload: str = "batch", **changes: int) -> Figures:
    load = replace(rig.load, workload=workload, seconds=max(5 * scale, 0.5), **changes)  # type: ignore[arg-type]
    figures = await Run(load).run()
    assert not figures["lost"], "messages were lost"
    assert not figures["corrupt"], "messages were altered"
    return figures


async def _time_to_return(rig: Rig, node: NodeProcess, wiped: bool) -> Figures:
    """While the others serve 200 messages a second."""
    node.kill()
    if wiped:
        await asyncio.to_thread(shutil.rmtree, node.data)
    others = [url for url in rig.load.urls if url.port != node.port]
    began, took_s = now(), 0.0

    @contextlib.asynccontextmanager
    async def come_back() -> AsyncIterator[None]:
        nonlocal began, took_s
        began = now()
        node.start()
        await asyncio.to_thread(wait_for, node.is_ready, f"{node.name} to return", 3600)
        took_s = now() - began
        yield

    load = replace(rig.load, urls=others, workload="latency", seconds=0.4, pids=[])
    figures = await Run(load, come_back).run()
    name = "snapshot" if wiped else "restart"
    return {f"{name}_s": round(took_s, 1), f"pause_ms_during_{name}": figures["pause_ms"]}


async def backlog(cluster: Cluster, scale: float) -> AsyncIterator[Figures]:
    rig, step = Rig(cluster.start()), _scaled(100_000, scale)
    await rig.use_queue("backlog")
    yield {"waiting": 0, "send_per_s": await rig.fill(step), "drain_per_s": await rig.drain(step)}
    waiting, measured = 0, []
    for size in _scaled(300_000, scale), _scaled(3_000_000, scale):
        await rig.fill(size - waiting - step)
        figures: Figures = {"waiting": size, "send_per_s": await rig.fill(step)}
        measured.append((size, rig.memory()))
        figures |= rig.footprint()
        follower = cluster.followers()[0]
        figures |= await _time_to_return(rig, follower, wiped=False)
        figures |= await _time_to_return(rig, follower, wiped=True)
        yield figures | {"drain_per_s": await rig.drain(step)}
        waiting = size - step
    (small, before), (large, after) = measured
    growth = max(b - a for a, b in zip(before, after, strict=True))
    yield {"bytes_per_further_message": round(growth / (large - small))}
    figures = {"waiting": 0, "drain_per_s": await rig.drain(waiting)}
    await until(lambda: rig.footprint()["disk_mib"] < 150, 90 * scale)
    yield figures | rig.footprint()


async def states(cluster: Cluster, scale: float) -> AsyncIterator[Figures]:
    """Memory for each further message that is delayed or in flight, and each further group."""
    for kind in "delayed", "in flight", "FIFO groups":
        for node in cluster.nodes:
            node.kill()
            shutil.rmtree(node.data, ignore_errors=True)
        rig = Rig(cluster.start(), size=100)
        if kind == "FIFO groups":
            await rig.use_queue("states.fifo", FifoQueue="true")
        else:
            delay_s = "900" if kind == "delayed" else "0"
            await rig.use_queue("states", DelaySeconds=delay_s, VisibilityTimeout="3600")
        small, large, numbers, memory = (
            _scaled(50_000, scale),
            _scaled(500_000, scale),
            itertools.count(),
            [],
        )

        async def send_to_new_groups(sqs: Sqs, numbers: "itertools.count[int]" = numbers) -> None:
            field = b'"MessageBody":"x","MessageGroupId":"%d","MessageDeduplicationId":"%d"'
            fields = [field % (n, n) for n in itertools.islice(numbers, 10)]
            await sqs.one_or_batch(b"SendMessage", fields)

        if kind == "FIFO groups":
            rig.send = send_to_new_groups  # type: ignore[method-assign]
        for count in small, large - small:
            await rig.fill(count)
            if kind == "in flight":
                await rig.drain(count, delete=False)
            memory.append(rig.memory())
        growth = max(b - a for a, b in zip(*memory, strict=True))
        yield {
            "kind": kind,
            "from": small,
            "to": large,
            "bytes_each": round(growth / (large - small)),
        }


async def queues(cluster: Cluster, scale: float) -> AsyncIterator[Figures]:
    rig, numbers, made = Rig(cluster.start()), itertools.count(), 0

    async def create(sqs: Sqs) -> None:
        url = (await sqs.ask("CreateQueue", QueueName=f"q{next(numbers)}"))["QueueUrl"]
        await sqs.ask("SendMessage", QueueUrl=url, MessageBody="waiting")

    for count in _scaled(1000, scale), _scaled(10_000, scale):
        turns = iter(range(made, count))
        await rig.in_parallel(create, lambda: next(turns, None) is not None)  # noqa: B023
        made, figures = count, {"queues": count} | rig.footprint() | await _idle(rig, scale)
        yield figures | {"messages_per_s": (await _life_cycle(rig, scale))["messages_per_s"]}


async def polls(cluster: Cluster, scale: float) -> AsyncIterator[Figures]:
    rig = Rig(cluster.start())
    await rig.use_queue("idle")

    async def poll(sqs: Sqs) -> None:
        await sqs.ask("ReceiveMessage", QueueUrl=rig.load.queue_url, WaitTimeSeconds=20)

    for count in _scaled(500, scale), _scaled(5000, scale):
        polling = asyncio.create_task(rig.in_parallel(poll, lambda: True, count))
        await asyncio.sleep(5 * scale)
        figures = await _idle(rig, 2 * scale)  # as long as a poll, so that each is renewed once
        yield {"long_polls": count} | figures | rig.footprint() | {"errors": rig.errors.total()}
        polling.cancel()


async def _idle(rig: Rig, scale: float) -> Figures:
    leader, seconds = rig.cluster.leader(), max(10 * scale, 0.2)
    last, cpu_s = leader.status()["log"]["last"], usage.cpu_seconds(rig.load.pids)
    await asyncio.sleep(seconds)
    per_node = (usage.cpu_seconds(rig.load.pids) - cpu_s) / seconds / len(rig.load.pids)
    entries = leader.status()["log"]["last"] - last
    return {"idle_cpu_percent_per_node": round(100 * per_node, 1), "new_log_entries": entries}


async def sizes(cluster: Cluster, scale: float) -> AsyncIterator[Figures]:
    rig = Rig(cluster.start())
    for size in 100 << 10, 1 << 20:
        disturbance = rig.watch()
        rate = (await _life_cycle(rig, scale, "single", size=size, conns=16))["messages_per_s"]
        figures = {"kib": size >> 10, "messages_per_s": rate, "mib_per_s": rate * size >> 20}
        yield figures | rig.footprint() | disturbance()


async def bulk(cluster: Cluster, scale: float) -> AsyncIterator[Figures]:
    """One lot of messages is redriven and then purged; a second expires."""
    rig = Rig(cluster.start(), size=100)
    arn = "arn:aws:sqs:us-east-1:000000000000:"

    async def emptied() -> None:
        while await rig.size():
            await asyncio.sleep(0.5)

    async def quiet() -> None:
        last = None
        while last != (last := cluster.leader().status()["log"]["last"]):
            await asyncio.sleep(0.3)

    async def timed(job: str, action: str, **parameters: object) -> Figures:
        disturbance, began = rig.watch(), now()
        await rig.ask(action, **parameters)
        await emptied()
        await quiet()
        return {"job": job, "messages": count, "seconds": round(now() - began, 1)} | disturbance()

    for count in _scaled(100_000, scale), _scaled(1_000_000, scale):
        await rig.use_queue(f"expiring-{count}")
        await rig.fill(count)
        filled_at = now()
        await rig.use_queue("dead")
        await rig.fill(count)
        redrive = json.dumps({"deadLetterTargetArn": f"{arn}dead", "maxReceiveCount": 5})
        await rig.ask("CreateQueue", QueueName="jobs", Attributes={"RedrivePolicy": redrive})
        yield await timed(
            "redrive", "StartMessageMoveTask", SourceArn=f"{arn}dead", DestinationArn=f"{arn}jobs"
        )
        await rig.use_queue("jobs")
        yield await timed("purge", "PurgeQueue")
        if scale >= 0.1:  # the shortest retention is a minute
            await asyncio.sleep(max(filled_at + 61 - now(), 0))
            await rig.use_queue(f"expiring-{count}")
            yield await timed(
                "expiry", "SetQueueAttributes", Attributes={"MessageRetentionPeriod": "60"}
            )


async def soak(cluster: Cluster, scale: float) -> AsyncIterator[Figures]:
    rig = Rig(cluster.start())
    disturbance = rig.watch()
    running = asyncio.create_task(Run(replace(rig.load, seconds=300 * scale)).run())
    for minute in range(1, 6):
        peak = {"memory_mib": 0, "disk_mib": 0}
        for _ in range(20):
            await asyncio.sleep(3 * scale)
            peak = {name: max(peak[name], value) for name, value in rig.footprint().items()}
        yield {"minute": minute} | {f"peak_{name}": value for name, value in peak.items()}
    yield await running | disturbance()


async def overload(cluster: Cluster, scale: float) -> AsyncIterator[Figures]:
    """All at once: 2,000 senders that never pause, a follower that runs a tenth of the time, and
    an fsync of 10 ms."""
    for node in cluster.nodes:
        node.module = "quorumq.chaos.bench.slow_disk_node"
    rig = Rig(cluster.start())
    await rig.use_queue("overload")
    slow, term = cluster.followers()[0], cluster.leader().status()["term"]

    async def throttle() -> None:
        try:
            while True:
                for number, seconds in (signal.SIGSTOP, 0.09), (signal.SIGCONT, 0.01):
                    slow.signal(number)
                    await asyncio.sleep(seconds)
        finally:
            slow.signal(signal.SIGCONT)

    senders = rig.in_parallel(rig.send, lambda: True, _scaled(2000, scale))
    jobs = throttle(), senders, rig.in_parallel(rig.take, lambda: True)
    tasks = [asyncio.create_task(job) for job in jobs]
    for minute in range(2, 12, 2):
        sent, taken, seconds = rig.sent, rig.taken, 120 * scale
        await asyncio.wait(tasks, timeout=seconds, return_when=asyncio.FIRST_EXCEPTION)
        rates = {
            "sent_per_s": (rig.sent - sent) / seconds,
            "drained_per_s": (rig.taken - taken) / seconds,
        }
        yield (
            {"minute": minute}
            | {name: round(rate) for name, rate in rates.items()}
            | rig.footprint()
        )
    for task in tasks:
        if not task.cancel():
            task.result()
    await asyncio.wait(tasks)
    elections = cluster.leader().status()["term"] - term
    yield {"elections": elections, "errors": dict(rig.errors.most_common(5))}


SCENARIOS: dict[str, Scenario] = {
    scenario.__name__: scenario
    for scenario in (backlog, states, queues, polls, sizes, bulk, soak, overload)
}
