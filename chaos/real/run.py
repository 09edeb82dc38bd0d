"""A run on real processes: one fault at a time under load, each healed; then a drain."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from random import Random

from quorumq.chaos.harness.workload import Workload
from quorumq.chaos.judge.history import Call, Crash, End, Event, Fault, Leader
from quorumq.chaos.real.cluster import Ended, RiggedCluster, rigged_cluster
from quorumq.chaos.real.faults import FAULTS, FaultKind
from quorumq.chaos.real.probes import HEAL_S, LogTail, Stuck
from quorumq.chaos.real.queues import HttpQueues
from quorumq.chaos.real.watch import SilentFailureWatch
from quorumq.client.errors import QuorumqError
from quorumq.client.transport import Transport

PAUSE_S = 0.06
BODY_BYTES = 300

Say = Callable[[str], None]


@dataclass(frozen=True)
class Plan:
    nodes: int
    seconds: float
    kinds: list[str]
    each_once: bool
    seed: int
    backlog_mb: int


async def run_own_cluster(folder: Path, plan: Plan, say: Say) -> list[Event]:
    async with contextlib.AsyncExitStack() as cleanup:
        cluster = await cleanup.enter_async_context(rigged_cluster(folder, plan.nodes, plan.seed))
        endpoints, watch = [node.url for node in cluster.nodes], SilentFailureWatch(cluster)
        if plan.backlog_mb:
            say(f"Filling a backlog of {plan.backlog_mb:,} MiB.")
        await cluster.backlog.create(plan.backlog_mb << 20)
        workload, _ = await cleanup.enter_async_context(_load(endpoints, plan.seed))
        end = End(0)
        try:
            await _inject(cluster, watch, workload, plan, say)
            say("Healed. Draining.")
            end.stuck = await workload.drain(HEAL_S)
            await watch.heal(workload)
            end.digests = await cluster.digests()
            await watch.heal(workload)
            workload.events.append(read := await cluster.backlog.read_back())
            if plan.backlog_mb:
                say(f"Read back {read.count:,} messages of the backlog.")
            await watch.heal(workload)
        except Stuck as error:
            end.stuck = str(error)
            if isinstance(error, Ended):
                workload.events += [Crash(workload.now(), each) for each in error.last_words]
            watch.note_differences(workload)
        end.at = workload.now()
    return [*workload.events, end]


async def run_existing_cluster(
    endpoints: list[str], seconds: float, seed: int, say: Say
) -> list[Event]:
    async with _load(endpoints, seed) as (workload, queues):
        say(f"The load is running. Cause faults now, and end them within {seconds:.0f} s.")
        while (left := seconds - workload.now()) > 0:
            await asyncio.sleep(min(left, 5))
            say(_progress(workload))
        say("Draining.")
        stuck = await workload.drain(HEAL_S)
        if not stuck:
            await queues.remove()
    return [*workload.events, End(workload.now(), stuck)]


@contextlib.asynccontextmanager
async def _load(endpoints: list[str], seed: int) -> AsyncIterator[tuple[Workload, HttpQueues]]:
    async with contextlib.AsyncExitStack() as cleanup:
        queues = HttpQueues(endpoints, Random(seed))
        cleanup.push_async_callback(queues.close)
        await queues.create()
        workload = Workload(queues, Random(seed), PAUSE_S, BODY_BYTES)
        workload.start()
        cleanup.push_async_callback(workload.stop)
        terms: set[int] = set()
        for endpoint in endpoints:
            cleanup.callback(asyncio.create_task(_watch_leader(endpoint, workload, terms)).cancel)
        try:
            yield workload, queues
        except asyncio.CancelledError:  # Ctrl-C must leave no queues in an operator's cluster
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(queues.remove(), 3)
            raise


async def _inject(
    cluster: RiggedCluster, watch: SilentFailureWatch, workload: Workload, plan: Plan, say: Say
) -> None:
    count_min = len(plan.kinds) if plan.each_once else 0
    for count, name in enumerate(_shuffled_for_ever(plan.kinds, Random(plan.seed))):
        await asyncio.sleep(0.5)
        if (began := workload.now()) >= plan.seconds and count >= count_min:
            return
        kind = FAULTS[name]
        fault = Fault(name, "", began, began, kind.restarts, kind.wrong_clock)
        workload.events.append(fault)
        try:
            fault.detail = await _try_fault(kind, cluster)
            await watch.heal(workload)
        finally:
            fault.ended = workload.now()
        say(f"{_progress(workload)}  {name}: {fault.detail}")


async def _try_fault(kind: FaultKind, cluster: RiggedCluster) -> str:
    """Earlier damage that no read reveals, as in SQLite's list of free pages, can surface at any
    time. Two faults then overlap, and this one's promise need not hold."""
    suspect = cluster.suspect
    log = suspect and LogTail(suspect)
    try:
        return await kind.inject(cluster)
    except Stuck as error:
        if isinstance(error, Ended) or not (suspect and log and log.shows_damage()):
            raise
        return f"cut short, as {suspect.name} found its earlier damage"


async def _watch_leader(endpoint: str, workload: Workload, terms: set[int]) -> None:
    async with Transport(endpoint, attempt_s=1, patience_s=0) as transport:
        while True:
            with contextlib.suppress(QuorumqError, KeyError):
                status = await transport.page("GET", "/status")
                if status["leader"] and status["term"] not in terms:
                    terms.add(status["term"])
                    workload.events.append(Leader(workload.now(), status["leader"], status["term"]))
            await asyncio.sleep(0.25)


def _shuffled_for_ever(kinds: list[str], random: Random) -> Iterator[str]:
    while True:
        yield from random.sample(kinds, len(kinds))


def _progress(workload: Workload) -> str:
    sends = (each for each in workload.events if isinstance(each, Call) and each.action == "send")
    sent = sum(len(call.items) for call in sends if call.outcome == "ok")
    return f"{workload.now():6.0f} s {sent:9,} sent"
