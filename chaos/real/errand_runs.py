"""Runs every errand over and over, side by side, and records how each ended."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

import aiohttp

from quorumq.chaos.harness.workload import Workload
from quorumq.chaos.judge.history import ErrandRun
from quorumq.chaos.real.errands import ERRANDS, Errand, Surroundings, Wrong
from quorumq.chaos.real.probes import HEAL_S
from quorumq.chaos.real.scratch import Scratch
from quorumq.client.errors import Refused, Unreachable

PAUSE_S_MAX = 4.0
ATTEMPT_S = 4
ERRAND_S_MAX = 3 * HEAL_S


@contextlib.asynccontextmanager
async def running_errands(
    around: Surroundings, workload: Workload, may_begin: asyncio.Event
) -> AsyncIterator[None]:
    tasks = [
        asyncio.create_task(_repeat(errand, around, workload, may_begin)) for errand in ERRANDS
    ]
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        for result in await asyncio.gather(*tasks, return_exceptions=True):
            if isinstance(result, Exception):
                raise result


async def _repeat(
    errand: Errand, around: Surroundings, workload: Workload, may_begin: asyncio.Event
) -> None:
    name = errand.__name__.replace("_", "-")
    while True:
        await asyncio.sleep(around.random.uniform(0, PAUSE_S_MAX))
        await may_begin.wait()
        run = ErrandRun(name, workload.now(), workload.now(), "unknown")
        async with around.clients.new(ATTEMPT_S) as transport:
            await _carry_out(errand, scratch := Scratch(transport, name), around, run)
            run.ended = workload.now()
            workload.events.append(run)
            await scratch.remove_all()


async def _carry_out(
    errand: Errand, scratch: Scratch, around: Surroundings, run: ErrandRun
) -> None:
    try:
        async with asyncio.timeout(ERRAND_S_MAX) as deadline:
            await errand(scratch, around)
        run.outcome = "ok"
    except Wrong as error:
        run.outcome, run.detail = "failed", str(error)
    except Refused as refusal:  # after a retry, it may be for what the first attempt did
        run.outcome, run.detail = "unknown" if refusal.after_retry else "failed", str(refusal)
    except (Unreachable, aiohttp.ClientError, OSError) as error:
        run.detail = str(error)
        if deadline.expired():
            run.outcome, run.detail = "failed", f"It did not end in {ERRAND_S_MAX} s."
