"""How soon `quorumq migrate --follow` moves a message, while other queues are busy."""

import asyncio
import random
import signal
import statistics
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from quorumq.chaos.bench.drivers.driver import Refused
from quorumq.chaos.bench.run import Figures, body, now
from quorumq.chaos.harness.processes import Cluster, clean_environment
from quorumq.client import Client, Credentials

BUSY_QUEUES = 20
BUSY_PERIOD_S = 0.5
_SIZE = 1024
_PROBES_MIN = 40
_KEY = Credentials("bench", "bench")


def measure(source: Cluster, target: Cluster, queues: int, backlog: int) -> Iterator[Figures]:
    yield from asyncio.run(_measure(source.nodes[0].url, target.nodes[0].url, queues, backlog))


async def _measure(source_url: str, target_url: str, queues: int, backlog: int) -> list[Figures]:
    names = [f"migrated-{number}" for number in range(queues)]
    busy, idle = names[:BUSY_QUEUES], names[BUSY_QUEUES:]
    async with Client(source_url, _KEY) as source, Client(target_url, _KEY) as target:
        there = {name: await source.create_queue(name) for name in names}
        here = {name: await target.create_queue(name) for name in names}
        for start in range(0, backlog, 1000):
            numbers = range(start, min(start + 1000, backlog))
            await asyncio.gather(
                *(there[busy[n % len(busy)]].send(body(n, _SIZE).decode()) for n in numbers)
            )

        async def keep_busy() -> None:
            while True:
                sends = [there[name].send("busy") for name in busy]
                await asyncio.gather(*sends, asyncio.sleep(BUSY_PERIOD_S))

        async def probe(name: str = "") -> float:
            name, began = name or random.choice(idle), now()
            await there[name].send("probe")
            if not (arrived := await here[name].receive(wait_s=20)):
                raise Refused(f"A message in {name} was not moved in 20 s.")
            took_s = now() - began
            await here[name].delete(arrived[0])
            await asyncio.sleep(0.1)
            return took_s

        async def has_backlog() -> bool:
            counts = await asyncio.gather(*(there[name].counts() for name in busy))
            return sum(each.visible for each in counts) > 10 * len(busy)

        with _following(source_url, target_url) as command:
            traffic = asyncio.create_task(keep_busy())
            try:
                await probe()  # the command has started
                began, beside_backlog = now(), []
                waiting = sum([(await there[name].counts()).visible for name in busy])
                while await has_backlog():
                    beside_backlog.append(await probe())
                rate = round(waiting / (now() - began))
                afterwards = [await probe() for _ in range(_PROBES_MIN)]
                await asyncio.gather(*map(probe, idle))
                together = await asyncio.gather(*map(probe, idle))
            finally:
                traffic.cancel()
                command.send_signal(signal.SIGINT)
    figures = [{"queues": queues, "beside": "traffic"} | _delays(afterwards)]
    figures.append({"queues": queues, "beside": "one in every queue"} | _delays(together))
    if beside_backlog:
        found = {"queues": queues, "beside": "a backlog", "messages_per_s": rate}
        figures.append(found | _delays(beside_backlog))
    return figures


def _following(source_url: str, target_url: str) -> subprocess.Popen[bytes]:
    flags = ["--from", source_url, "--endpoint", target_url, "--only-messages", "--follow", "--yes"]
    key = {"AWS_ACCESS_KEY_ID": _KEY.key_id, "AWS_SECRET_ACCESS_KEY": _KEY.secret}
    return subprocess.Popen(
        [Path(sys.executable).with_name("quorumq"), "migrate", *flags],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env=clean_environment() | key | {"AWS_EC2_METADATA_DISABLED": "true"},
    )


def _delays(seconds: list[float]) -> Figures:
    median_ms, max_ms = (round(1000 * of(seconds)) for of in (statistics.median, max))
    return {"probes": len(seconds), "median_ms": median_ms, "max_ms": max_ms}
