"""A run on real processes: one fault at a time under load, each healed; then a drain."""

import asyncio
import contextlib
import itertools
import shutil
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from pathlib import Path
from random import Random

from quorumq.chaos.harness.workload import Workload
from quorumq.chaos.judge.health import usage_by_node
from quorumq.chaos.judge.history import (
    Call,
    Crash,
    Divergence,
    End,
    Event,
    FalseAlarm,
    Fault,
    Leader,
    Refusal,
)
from quorumq.chaos.real import usage
from quorumq.chaos.real.clients import Clients
from quorumq.chaos.real.cluster import Ended, RiggedCluster, rigged_cluster
from quorumq.chaos.real.errand_runs import running_errands
from quorumq.chaos.real.errands import Surroundings
from quorumq.chaos.real.faults import FAULTS
from quorumq.chaos.real.keys import HttpKeys
from quorumq.chaos.real.periods import SHORT, Periods
from quorumq.chaos.real.probes import ADMINISTRATOR, HEAL_S, LogTail, Stuck, set_aside_by, until
from quorumq.chaos.real.queues import HttpQueues
from quorumq.chaos.real.standing import StandingBacklog
from quorumq.client.errors import QuorumqError
from quorumq.client.transport import Credentials, Transport

PERIOD_S = 0.07
BODY_BYTES = 300
LOOK_S = 1.0
REPORT_S = 30

Say = Callable[[str], None]


@dataclass(frozen=True)
class Plan:
    nodes: int
    seconds: float
    kinds: list[str]  # of faults; there may be none
    each_once: bool
    seed: int
    backlog_mb: int
    fronts: int
    periods: Periods


async def run_own_cluster(folder: Path, plan: Plan, say: Say) -> list[Event]:
    small_log = bool(plan.kinds) or plan.periods is SHORT
    async with rigged_cluster(
        folder, plan.nodes, plan.fronts, plan.seed, plan.periods, small_log
    ) as cluster:
        if plan.backlog_mb:
            say(f"Filling a backlog of {plan.backlog_mb:,} MiB.")
        await cluster.backlog.create(plan.backlog_mb << 20)
        urls = [node.url for node in cluster.nodes]
        await (standing := StandingBacklog(urls, Random(plan.seed))).create()
        async with _load(urls, plan.seed, ADMINISTRATOR) as (workload, _, clients):
            around = Surroundings(
                clients, cluster.nodes, plan.periods, Random(plan.seed), standing.grouped_queue
            )
            end = await _FaultRun(cluster, workload, plan, say).carry_out(around, standing)
    return [*workload.events, end]


async def run_existing_cluster(
    endpoints: list[str], seconds: float, seed: int, say: Say
) -> list[Event]:
    async with _load(endpoints, seed) as (workload, queues, _):
        say(f"The load is running. Cause faults now, and end them within {seconds:.0f} s.")
        while (left := seconds - workload.now()) > 0:
            await asyncio.sleep(min(left, 5))
            say(_progress(workload))
        say("Draining.")
        stuck = await workload.drain(HEAL_S)
        if not stuck:
            await queues.remove()
    return [*workload.events, End(workload.now(), stuck)]


class _FaultRun:
    def __init__(self, cluster: RiggedCluster, workload: Workload, plan: Plan, say: Say) -> None:
        self._cluster, self._workload, self._plan, self._say = cluster, workload, plan, say
        self._lines_judged: set[str] = set()
        self._earlier_suspect = cluster.suspect  # a wipe may have cleared it since the last look

    async def carry_out(self, around: Surroundings, standing: StandingBacklog) -> End:
        workload, end = self._workload, End(0)
        try:
            async with running_errands(around, workload, self._cluster.errands_may_begin):
                await (self._inject_faults() if self._plan.kinds else self._watch())
            self._say("Draining.")
            end.stuck = await workload.drain(HEAL_S)
            await self._heal()
            end.digests = await self._cluster.digests()
            await self._heal()
            workload.events.append(read := await self._cluster.backlog.read_back())
            if self._plan.backlog_mb:
                self._say(f"Read back {read.count:,} messages of the backlog.")
            workload.events.append(await standing.read_back())
            await self._heal()
        except (Stuck, QuorumqError) as error:
            end.stuck = str(error)
            if isinstance(error, Ended):
                workload.events += [Crash(workload.now(), each) for each in error.last_words]
            self._judge_logs()
        end.at = workload.now()
        return end

    async def _watch(self) -> None:
        """Without faults the backlog is level, and so the nodes must be."""
        cluster, workload, report_at = self._cluster, self._workload, REPORT_S
        while (now := workload.now()) < self._plan.seconds:
            await asyncio.sleep(LOOK_S)
            await cluster.wait_until_whole()
            if now >= self._plan.periods.warm_up_s:
                samples = [await asyncio.to_thread(usage.measure, n, now) for n in cluster.nodes]
                workload.events += filter(None, samples)
            if now >= report_at:
                report_at += REPORT_S
                self._say(_progress(workload))
        for node in cluster.nodes:
            status = await until(node.status, f"{node.name} to answer")
            self._say(
                f"{node.name} took {status.get('checkpoints', 0):,} checkpoints, and scrubbed its "
                f"data {status.get('scrub_passes', 0):,} times."
            )
        if not usage_by_node(workload.events):
            self._say("The run was too short to judge growth.")

    async def _inject_faults(self) -> None:
        plan, workload, random = self._plan, self._workload, Random(self._plan.seed)
        for round_number in itertools.count():
            for name in random.sample(plan.kinds, len(plan.kinds)):
                await asyncio.sleep(0.5)
                is_owed = plan.each_once and round_number == 0
                if (began := workload.now()) >= plan.seconds and not is_owed:
                    return
                kind = FAULTS[name]
                fault = Fault(name, "", began, began, kind.restarts, kind.wrong_clock)
                workload.events.append(fault)
                try:
                    fault.detail = await self._try_fault(name)
                    await self._heal()
                finally:
                    fault.ended = workload.now()
                self._say(f"{_progress(workload)}  {name}: {fault.detail}")

    async def _try_fault(self, name: str) -> str:
        """Earlier damage that no read reveals, as in SQLite's list of free pages, can surface at
        any time. Two faults then overlap, and this one's promise need not hold."""
        suspect = self._cluster.suspect
        log = suspect and LogTail(suspect)
        try:
            return await FAULTS[name].inject(self._cluster)
        except Stuck as error:
            if isinstance(error, Ended) or not (suspect and log and log.shows_damage()):
                raise
            return f"cut short, as {suspect.name} found its earlier damage"

    async def _heal(self) -> None:
        """Nodes hide damage and differing replicas from their clients by rebuilding. Both are
        recorded as violations here, unless a fault had harmed that node's data."""
        cluster, workload = self._cluster, self._workload
        await cluster.heal()
        if rebuilt := [node for node in cluster.nodes if set_aside_by(node)]:
            await cluster.wait_until_whole()  # a rebuild may have only just begun
        self._judge_logs()
        for node in rebuilt:
            if node is cluster.suspect:
                cluster.suspect = None
            else:
                detail = f"{node.name} found damage; see its log"
                workload.events.append(Crash(workload.now(), detail))
            for folder in set_aside_by(node):
                shutil.rmtree(folder)
        self._earlier_suspect = cluster.suspect

    def _judge_logs(self) -> None:
        harmed = {node.name for node in (self._earlier_suspect, self._cluster.suspect) if node}
        for node in self._cluster.nodes:
            log, is_harmed = LogTail(node, start=0), node.name in harmed
            for line in self._unjudged(log.lines_with("differs from")):
                if not (is_harmed or any(f"state of {name} " in line for name in harmed)):
                    self._workload.events.append(Divergence(node.name, line))
            for line in self._unjudged(log.lines_with("False alarm")):
                if not is_harmed:
                    self._workload.events.append(FalseAlarm(node.name, line))
            for line in self._unjudged(log.lines_with(" failed with ")):
                self._workload.events.append(Refusal(self._workload.now(), 500, line))

    def _unjudged(self, lines: list[str]) -> list[str]:
        new = [line for line in lines if line not in self._lines_judged]
        self._lines_judged.update(new)
        return new


@contextlib.asynccontextmanager
async def _load(
    endpoints: list[str], seed: int, key: Credentials | None = None
) -> AsyncIterator[tuple[Workload, HttpQueues, Clients]]:
    """With no `key`, it uses that of the environment, and leaves the cluster's keys alone."""

    def note_refusal(status: int, answer: str) -> None:
        workload.events.append(Refusal(workload.now(), status, answer))

    async with contextlib.AsyncExitStack() as cleanup:
        queues = HttpQueues(clients := Clients(endpoints, key, note_refusal), Random(seed))
        cleanup.push_async_callback(queues.close)
        workload = Workload(queues, Random(seed), PERIOD_S, BODY_BYTES)
        await queues.create()
        workload.start(HttpKeys(clients) if key else None)
        cleanup.push_async_callback(workload.stop)
        terms: set[int] = set()
        for endpoint in endpoints:
            transport = Transport(endpoint, key, attempt_s=1, patience_s=0)
            cleanup.callback(asyncio.create_task(_watch_leader(transport, workload, terms)).cancel)
        try:
            yield workload, queues, clients
        except asyncio.CancelledError:  # Ctrl-C must leave no queues in an operator's cluster
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(queues.remove(), 3)
            raise


async def _watch_leader(transport: Transport, workload: Workload, terms: set[int]) -> None:
    async with transport:
        while True:
            with contextlib.suppress(QuorumqError, KeyError):
                status = await transport.call_path("GET", "/status")
                if status["leader"] and status["term"] not in terms:
                    terms.add(status["term"])
                    workload.events.append(Leader(workload.now(), status["leader"], status["term"]))
            await asyncio.sleep(0.25)


def _progress(workload: Workload) -> str:
    sends = (each for each in workload.events if isinstance(each, Call) and each.action == "send")
    sent = sum(len(call.items) for call in sends if call.outcome == "ok")
    return f"{workload.now():6.0f} s {sent:9,} sent"
