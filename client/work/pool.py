"""Feeds one consumer's messages to worker processes, and keeps the right number of them.

Only this process talks to the queue and runs none of the user's code, so no job can keep it from
extending a message's visibility.
"""

import asyncio
import logging
import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from quorumq.client.consumer import Consumer
from quorumq.client.controls import PAUSED_AT
from quorumq.client.errors import Refused, Unreachable
from quorumq.client.messages import Counts
from quorumq.client.queues import Queue
from quorumq.client.work.priorities import Priorities
from quorumq.client.work.scaling import Obtainable, Scaler
from quorumq.client.work.worker import CannotStart, Job, Worker

TICK_S = 0.5
RESTART_PAUSE_S = 5.0

logger = logging.getLogger("quorumq.work")


@dataclass(eq=False)
class _Slot:
    worker: Worker | None
    task: asyncio.Task[None] = field(init=False)
    busy_since: float | None = None
    idle: bool = False  # waiting for a message, and so safe to cancel


class Pool:
    def __init__(
        self,
        queues: Sequence[Queue],
        consumer: Consumer | Priorities,
        job: Job,
        scaler: Scaler,
        timeout_s: float,
    ) -> None:
        self._queues, self._consumer, self._job = queues, consumer, job
        self._scaler, self._timeout_s = scaler, timeout_s
        self._slots: set[_Slot] = set()
        self._tasks = asyncio.TaskGroup()
        self._stopping = asyncio.Event()
        self._refusal: Refused | None = None
        self._worked = False  # whether a job has ended since the last resize
        self._reported_size = -1
        self._paused: set[str] = set()

    async def run(self) -> None:
        """Run until `stop` is called. Cancelling this kills the running jobs."""
        first = await Worker.start(self._job)  # so that a mistake shows at once, even at size 0
        try:
            async with self._tasks:
                self._add(first)
                scaling = self._tasks.create_task(self._scale())
                await self._stopping.wait()
                scaling.cancel()
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        if self._refusal:
            raise self._refusal

    def stop(self) -> None:
        """Finish the running jobs and start no more."""
        self._consumer.stop()
        self._stopping.set()

    async def _scale(self) -> None:
        while True:
            try:
                found = {queue.name: await queue.attributes() for queue in self._queues}
            except Unreachable as error:
                logger.warning("The backlog is unknown: %s", error)
            except Refused as error:  # raised only after the running jobs have finished
                self._refusal = error
                self.stop()
            else:
                self._report_pauses({name for name in found if PAUSED_AT in found[name]})
                self._resize(list(found.values()))
            await asyncio.sleep(TICK_S)

    def _report_pauses(self, paused: set[str]) -> None:
        for name in sorted(paused ^ self._paused):
            logger.info("%s is %s.", name, "paused" if name in paused else "resumed")
        self._paused = paused

    def _resize(self, of_queues: list[dict[str, str]]) -> None:
        now, waiting = time.monotonic(), self._consumer.waiting
        parts = list(map(self._scaler.obtainable, of_queues))
        work = Obtainable(
            backlog=waiting + sum(part.backlog for part in parts),
            at_once=waiting + sum(part.at_once for part in parts),
        )
        running_s = [now - slot.busy_since for slot in self._slots if slot.busy_since]
        # Jobs that have not ended yet are the only evidence at first, and when jobs get slower.
        seconds = max(self._consumer.seconds_per_message or 0, statistics.fmean(running_s or [0]))
        size = self._scaler.size(now, work, max(len(running_s), int(self._worked)), seconds)
        self._worked = False

        for slot in [slot for slot in self._slots if slot.idle]:
            dead = not (slot.worker and slot.worker.alive)
            if dead:
                logger.warning("An idle worker died.")
            if dead or len(self._slots) > size:
                self._slots.remove(slot)
                slot.task.cancel()
        while len(self._slots) < size:
            self._add(None)
        if len(self._slots) != self._reported_size:
            self._reported_size = len(self._slots)
            backlog = waiting + sum(Counts.of(each).visible for each in of_queues)
            logger.info("Workers: %d. Backlog: %d.", len(self._slots), backlog)

    def _add(self, worker: Worker | None) -> None:
        slot = _Slot(worker)
        slot.task = self._tasks.create_task(self._serve(slot))
        self._slots.add(slot)

    async def _serve(self, slot: _Slot) -> None:
        try:
            while await self._live_worker(slot):
                slot.idle = True
                message = await self._consumer.take()
                slot.idle = False
                if message is None:
                    break
                if not (worker := await self._live_worker(slot)):
                    self._consumer.give_back(message)
                    break
                slot.busy_since = time.monotonic()
                problem = await worker.run(message, self._timeout_s)
                slot.busy_since, self._worked = None, True
                if problem is None:
                    self._consumer.succeed(message)
                else:
                    self._consumer.fail(message)
                    logger.warning(
                        "Message %s failed on receive %d: %s",
                        message.id,
                        message.receive_count,
                        problem,
                    )
            self.stop()  # the consumer may have ended by itself, with an error
        finally:
            if slot.worker:
                await slot.worker.stop()

    async def _live_worker(self, slot: _Slot) -> Worker | None:
        """The slot's worker, or a new one if that is gone. None when stopping."""
        while not (slot.worker and slot.worker.alive):
            if self._stopping.is_set():
                return None
            try:
                slot.worker = await Worker.start(self._job)
            except CannotStart as error:
                logger.error("%s. Trying again shortly.", error)
                await asyncio.sleep(RESTART_PAUSE_S)
        return slot.worker
