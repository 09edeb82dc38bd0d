"""How cost grows. Each scenario has a cluster of its own; `scale` shrinks its sizes and times."""

import asyncio
import contextlib
import itertools
import shutil
import signal
from collections.abc import AsyncIterator, Callable
from dataclasses import replace
from typing import Any

from quorumq.chaos.bench import usage
from quorumq.chaos.bench.drivers.sqs import Sqs
from quorumq.chaos.bench.growth.measured_cluster import MeasuredCluster, scaled
from quorumq.chaos.bench.growth.search import search
from quorumq.chaos.bench.growth.stalls import stalls
from quorumq.chaos.bench.growth.topics import topics
from quorumq.chaos.bench.run import Figures, Run, now
from quorumq.chaos.bench.slow_disk import slow_disk
from quorumq.chaos.harness.processes import Cluster, NodeProcess
from quorumq.chaos.harness.waiting import poll, wait_for
from quorumq.client.dead_letters import DeadLetterLink

Scenario = Callable[[Cluster, float], AsyncIterator[Figures]]


def _bytes_each(before: list[int], after: list[int], count: int) -> int:
    """How much memory each of `count` further messages took, on the node that grew most."""
    return round(max(b - a for a, b in zip(before, after, strict=True)) / count)


async def _messages_per_s(bench: MeasuredCluster, scale: float, **changes: Any) -> int:
    figures = await Run(replace(bench.load, seconds=max(5 * scale, 0.5), **changes)).run()
    assert not figures["lost"], "messages were lost"
    assert not figures["corrupt"], "messages were altered"
    return int(figures["messages_per_s"])


async def _time_to_return(bench: MeasuredCluster, node: NodeProcess, wiped: bool) -> Figures:
    """Time the node's return, while the others serve 200 messages a second."""
    node.kill()
    if wiped:
        await asyncio.to_thread(shutil.rmtree, node.data)
    others = [url for url in bench.load.urls if url.port != node.port]
    took_s = 0.0

    @contextlib.asynccontextmanager
    async def come_back() -> AsyncIterator[None]:
        nonlocal took_s
        began = now()
        node.start()
        await asyncio.to_thread(wait_for, node.is_ready, f"{node.name} to return", 3600)
        took_s = now() - began
        yield

    load = replace(bench.load, urls=others, workload="latency", seconds=0.4, pids={})
    figures = await Run(load, come_back).run()
    name = "snapshot" if wiped else "restart"
    return {f"{name}_s": round(took_s, 1), f"pause_ms_during_{name}": figures["pause_ms"]}


async def backlog(cluster: Cluster, scale: float) -> AsyncIterator[Figures]:
    bench, step = MeasuredCluster(cluster.start()), scaled(100_000, scale)
    await bench.use_queue("backlog")
    yield {
        "waiting": 0,
        "send_per_s": await bench.fill(step),
        "drain_per_s": await bench.drain(step),
    }
    waiting, measured = 0, []
    for size in scaled(300_000, scale), scaled(3_000_000, scale):
        await bench.fill(size - waiting - step)
        figures: Figures = {"waiting": size, "send_per_s": await bench.fill(step)}
        measured.append((size, bench.memory()))
        figures |= bench.footprint()
        follower = cluster.followers()[0]
        figures |= await _time_to_return(bench, follower, wiped=False)
        figures |= await _time_to_return(bench, follower, wiped=True)
        yield figures | {"drain_per_s": await bench.drain(step)}
        waiting = size - step
    (small, before), (large, after) = measured
    yield {"bytes_per_further_message": _bytes_each(before, after, large - small)}
    figures = {"waiting": 0, "drain_per_s": await bench.drain(waiting)}
    await poll(lambda: bench.footprint()["disk_mib"] < 150, 90 * scale)
    yield figures | bench.footprint()


async def states(cluster: Cluster, scale: float) -> AsyncIterator[Figures]:
    """Memory for each further message that is delayed or in flight, and each further group."""
    small, large, numbers = scaled(50_000, scale), scaled(500_000, scale), itertools.count()

    async def send_to_new_groups(sqs: Sqs) -> None:
        field = b'"MessageBody":"x","MessageGroupId":"%d","MessageDeduplicationId":"%d"'
        fields = [field % (n, n) for n in itertools.islice(numbers, 10)]
        await sqs.one_or_batch(b"SendMessage", fields)

    for kind in "delayed", "in flight", "FIFO groups":
        for node in cluster.nodes:
            node.kill()
            shutil.rmtree(node.data, ignore_errors=True)
        bench, memory = MeasuredCluster(cluster.start(), size=100), {}
        if kind == "FIFO groups":
            await bench.use_queue("states.fifo", FifoQueue="true")
        else:
            delay_s = "900" if kind == "delayed" else "0"
            await bench.use_queue("states", DelaySeconds=delay_s, VisibilityTimeout="3600")
        for total, count in (small, small), (large, large - small):
            await bench.repeat(
                send_to_new_groups if kind == "FIFO groups" else bench.send, count // 10
            )
            if kind == "in flight":
                await bench.drain(count, delete=False)
            memory[total] = bench.memory()
        bytes_each = _bytes_each(memory[small], memory[large], large - small)
        yield {"kind": kind, "from": small, "to": large, "bytes_each": bytes_each}


async def queues(cluster: Cluster, scale: float) -> AsyncIterator[Figures]:
    bench, numbers, made = MeasuredCluster(cluster.start()), itertools.count(), 0

    async def create(sqs: Sqs) -> None:
        url = (await sqs.ask("CreateQueue", QueueName=f"q{next(numbers)}"))["QueueUrl"]
        await sqs.ask("SendMessage", QueueUrl=url, MessageBody="waiting")

    for count in scaled(1000, scale), scaled(10_000, scale):
        await bench.repeat(create, count - made)
        made, figures = count, {"queues": count} | bench.footprint() | await _idle(bench, scale)
        yield figures | {"messages_per_s": await _messages_per_s(bench, scale)}


async def polls(cluster: Cluster, scale: float) -> AsyncIterator[Figures]:
    bench = MeasuredCluster(cluster.start())
    await bench.use_queue("idle")

    async def long_poll(sqs: Sqs) -> None:
        await sqs.ask("ReceiveMessage", QueueUrl=bench.load.queue_urls[0], WaitTimeSeconds=20)

    for count in scaled(500, scale), scaled(5000, scale):
        polling = asyncio.create_task(bench.repeat(long_poll, conns=count))
        await asyncio.sleep(5 * scale)
        figures = await _idle(bench, 2 * scale)  # as long as a poll, so that each is renewed once
        yield {"long_polls": count} | figures | bench.footprint() | {"errors": bench.errors.total()}
        polling.cancel()


async def _idle(bench: MeasuredCluster, scale: float) -> Figures:
    leader, seconds = bench.cluster.leader(), max(10 * scale, 0.2)
    last, cpu_s = leader.status()["log"]["last"], usage.cpu_seconds(bench.load.pids[""])
    await asyncio.sleep(seconds)
    per_node = (usage.cpu_seconds(bench.load.pids[""]) - cpu_s) / seconds / len(bench.load.pids)
    entries = leader.status()["log"]["last"] - last
    return {"idle_cpu_percent_per_node": round(100 * per_node, 1), "new_log_entries": entries}


async def sizes(cluster: Cluster, scale: float) -> AsyncIterator[Figures]:
    bench = MeasuredCluster(cluster.start())
    for size in 100 << 10, 1 << 20:
        disturbance = bench.watch()
        rate = await _messages_per_s(bench, scale, workload="single", size=size, conns=16)
        figures = {"kib": size >> 10, "messages_per_s": rate, "mib_per_s": rate * size >> 20}
        yield figures | bench.footprint() | disturbance()


async def bulk(cluster: Cluster, scale: float) -> AsyncIterator[Figures]:
    """One lot of messages is redriven and then purged; a second expires."""
    bench = MeasuredCluster(cluster.start(), size=100)
    arn = "arn:aws:sqs:us-east-1:000000000000:"

    async def timed(job: str, action: str, **parameters: object) -> Figures:
        """The job has ended once the queue is empty and the log has stopped growing."""
        disturbance, began, last = bench.watch(), now(), None
        await bench.ask(action, **parameters)
        while await bench.size():
            await asyncio.sleep(0.5)
        while last != (last := cluster.leader().status()["log"]["last"]):
            await asyncio.sleep(0.3)
        return {"job": job, "messages": count, "seconds": round(now() - began, 1)} | disturbance()

    for count in scaled(100_000, scale), scaled(1_000_000, scale):
        await bench.use_queue(f"expiring-{count}")
        await bench.fill(count)
        filled_at = now()
        await bench.use_queue("dead")
        await bench.fill(count)
        redrive = DeadLetterLink(f"{arn}dead", max_receives=5).as_text()
        await bench.ask("CreateQueue", QueueName="jobs", Attributes={"RedrivePolicy": redrive})
        move = {"SourceArn": f"{arn}dead", "DestinationArn": f"{arn}jobs"}
        yield await timed("redrive", "StartMessageMoveTask", **move)
        await bench.use_queue("jobs")
        yield await timed("purge", "PurgeQueue")
        if scale >= 0.1:  # the shortest retention is a minute
            await asyncio.sleep(max(filled_at + 61 - now(), 0))
            await bench.use_queue(f"expiring-{count}")
            retention = {"MessageRetentionPeriod": "60"}
            yield await timed("expiry", "SetQueueAttributes", Attributes=retention)


async def soak(cluster: Cluster, scale: float) -> AsyncIterator[Figures]:
    bench = MeasuredCluster(cluster.start())
    disturbance = bench.watch()
    running = asyncio.create_task(Run(replace(bench.load, seconds=300 * scale)).run())
    for minute in range(1, 6):
        peak = {"memory_mib": 0, "disk_mib": 0}
        for _ in range(20):
            await asyncio.sleep(3 * scale)
            peak = {name: max(peak[name], value) for name, value in bench.footprint().items()}
        yield {"minute": minute} | {f"peak_{name}": value for name, value in peak.items()}
    yield await running | disturbance()


async def overload(cluster: Cluster, scale: float) -> AsyncIterator[Figures]:
    """All at once: 2,000 senders that never pause, a follower that runs a tenth of the time, and
    an fsync of 10 ms."""
    with slow_disk() as disk:
        disk.set_delay(10)
        for node in cluster.nodes:
            node.environment |= disk.environment
        cluster.start()  # the nodes keep the library and its file open after both are removed
    bench = MeasuredCluster(cluster)
    await bench.use_queue("overload")
    slow, term = cluster.followers()[0], cluster.leader().status()["term"]

    async def throttle() -> None:
        try:
            while True:
                for number, seconds in (signal.SIGSTOP, 0.09), (signal.SIGCONT, 0.01):
                    slow.signal(number)
                    await asyncio.sleep(seconds)
        finally:
            slow.signal(signal.SIGCONT)

    jobs = (
        throttle(),
        bench.repeat(bench.send, conns=scaled(2000, scale)),
        bench.repeat(bench.take),
    )
    tasks = [asyncio.create_task(job) for job in jobs]
    for minute in range(2, 12, 2):
        sent, taken, seconds = bench.sent, bench.taken, 120 * scale
        await asyncio.wait(tasks, timeout=seconds, return_when=asyncio.FIRST_EXCEPTION)
        figures = {"minute": minute, "sent_per_s": round((bench.sent - sent) / seconds)}
        yield (
            figures | {"drained_per_s": round((bench.taken - taken) / seconds)} | bench.footprint()
        )
    for task in tasks:
        if not task.cancel():
            task.result()
    await asyncio.wait(tasks)
    elections = cluster.leader().status()["term"] - term
    yield {"elections": elections, "errors": dict(bench.errors.most_common(5))}


SCENARIOS: dict[str, Scenario] = {
    scenario.__name__: scenario
    for scenario in (
        backlog,
        states,
        queues,
        polls,
        sizes,
        bulk,
        soak,
        overload,
        stalls,
        topics,
        search,
    )
}
