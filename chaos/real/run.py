"""A run on real processes: one fault at a time under load, each healed; then a drain."""

import asyncio
import contextlib
import shutil
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from random import Random

from quorumq.chaos.history import Call, Crash, End, Event, Fault, Leader
from quorumq.chaos.real.cluster import HEAL_S, RiggedCluster, Stuck, rigged_cluster
from quorumq.chaos.real.faults import KINDS, Faults
from quorumq.chaos.real.queues import HttpQueues
from quorumq.chaos.workload import Workload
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


async def run_own_cluster(folder: Path, plan: Plan, say: Say) -> list[Event]:
    async with rigged_cluster(folder, plan.nodes) as cluster:
        await cluster.heal()
        if dead := cluster.ended_by_themselves():
            raise Stuck(f"{dead[0].name} could not start: {_last_words(dead[0].log_path)}")
        async with _load([node.url for node in cluster.nodes], plan.seed) as (workload, _):
            end = End(0)
            try:
                await _inject(cluster, workload, plan, say)
                say("Healed. Draining.")
                end.stuck = await workload.drain(HEAL_S)
                await _heal(cluster, workload)
                end.digests = await cluster.digests()
            except Stuck as error:
                end.stuck = str(error)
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


async def _inject(cluster: RiggedCluster, workload: Workload, plan: Plan, say: Say) -> None:
    faults = Faults(cluster, Random(plan.seed))
    count_min = len(plan.kinds) if plan.each_once else 0
    for count, name in enumerate(_shuffled_for_ever(plan.kinds, Random(plan.seed))):
        await asyncio.sleep(0.5)
        if (began := workload.now()) >= plan.seconds and count >= count_min:
            return
        kind = KINDS[name]
        fault = Fault(name, "", began, began, kind.restarts, kind.wrong_clock)
        workload.events.append(fault)
        try:
            fault.detail = await kind.inject(faults)
            await _heal(cluster, workload)
        finally:
            fault.ended = workload.now()
        _note_rebuilds(cluster, workload, faults)
        say(f"{_progress(workload)}  {name}: {fault.detail}")


async def _heal(cluster: RiggedCluster, workload: Workload) -> None:
    await cluster.heal()
    if dead := cluster.ended_by_themselves():
        for node in dead:
            workload.events.append(
                Crash(workload.now(), f"{node.name}: {_last_words(node.log_path)}")
            )
        raise Stuck(f"{dead[0].name} is not running.")


def _note_rebuilds(cluster: RiggedCluster, workload: Workload, faults: Faults) -> None:
    """Rebuilding hides damage from the clients, but a node that was not harmed must find none."""
    for node in cluster.nodes:
        for aside in list(node.data.glob("set-aside-*")):
            if node is not faults.suspect:
                workload.events.append(
                    Crash(workload.now(), f"{node.name} found damage; see its log")
                )
            shutil.rmtree(aside)
            faults.suspect = None if node is faults.suspect else faults.suspect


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


def _last_words(log: Path) -> str:
    return (log.read_text(errors="replace").strip().splitlines() or ["it left no log"])[-1]
