"""Runs the requests that are under way, in stages.

A request is a generator. It yields an ask for the core, is sent the answer, and in the end returns
its response. So it reads in order, and needs no task, future or timer. Each stage works through all
that is ready before the next begins, which keeps its code in the CPU's caches: first every request
is prepared, then the core gets all their asks, and then every response is written.

The rare request that must wait for room in this front yields a coroutine, which gets a task.
"""

import asyncio
import logging
from collections.abc import Callable, Coroutine, Generator, Iterable
from itertools import count
from typing import Any, TypeVar

from msgspec import Struct

from quorumq.node import seam
from quorumq.node.sealing.keyring import Keyring
from quorumq.node.seam import Answer, Ask, Delivered

T = TypeVar("T")
Steps = Generator[Ask | Coroutine[Any, Any, Answer], Any, T]
logger = logging.getLogger(__name__)


class Job(Struct, eq=False):
    steps: Steps[Any]
    on_done: Callable[[Any], None] | None  # None once it has been cancelled
    ticket: int = 0  # of its latest ask
    task: asyncio.Task[Answer] | None = None


class Driver:
    def __init__(
        self,
        connect: Callable[[seam.TakeAnswers], seam.TakeAsks],
        take_access_keys: Callable[[seam.AccessKeys], None],
    ) -> None:
        self._take_access_keys = take_access_keys
        self.keyring: Keyring | None = None  # until the core has sent the keys
        self._loop = asyncio.get_running_loop()
        self.now = self._loop.time
        self._tickets = count(seam.UNAWAITED + 1)
        self._new: list[tuple[Job, None]] = []
        self._asks: list[tuple[int, Ask]] = []
        self._awaiting: dict[int, Job] = {}
        self._is_due = False
        self._hand_over = connect(self._take_answers)

    def start(self, steps: Steps[T], on_done: Callable[[T], None]) -> Job:
        self._new.append((job := Job(steps, on_done), None))
        self._run_soon()
        return job

    def cancel(self, job: Job) -> None:
        """Its client has gone. It is harmless if the job has ended."""
        job.on_done = None
        if self._awaiting.pop(job.ticket, None):
            self._asks.append((job.ticket, seam.Cancel()))
            self._run_soon()
        if job.task:
            job.task.cancel()
        job.steps.close()

    async def ask(self, query: seam.Query | seam.Apply) -> Answer:
        """For a caller that has a task anyway."""

        def steps() -> Steps[Any]:
            return (yield query)

        answered: asyncio.Future[Answer] = self._loop.create_future()
        job = self.start(steps(), answered.set_result)
        try:
            return await asyncio.shield(answered)
        finally:
            self.cancel(job)

    def tell(self, ask: Ask) -> None:
        self._asks.append((seam.UNAWAITED, ask))
        self._run_soon()

    def take_back(self, leased: Delivered | None) -> None:
        """Return the messages of a receive that no client will get."""
        if leased and leased.deliveries:
            self.tell(seam.Apply(leased.undoing(), self.now()))

    def _run_soon(self) -> None:
        if not self._is_due:  # whatever else this pass of the loop reads joins the stage
            self._is_due = True
            self._loop.call_soon(self._run_new)

    def _run_new(self) -> None:
        new, self._new, self._is_due = self._new, [], False
        self._run(new)

    def _take_answers(self, answers: list[tuple[int, Answer]]) -> None:
        answered = []
        for ticket, answer in answers:
            if job := self._awaiting.pop(ticket, None):
                answered.append((job, answer))
            elif isinstance(answer, Delivered):  # it crossed the cancellation
                self.take_back(answer)
            elif isinstance(answer, seam.ClusterKeys):
                self.keyring = self.keyring or Keyring(answer.keys, answer.cluster_id)
                self.keyring.update(answer.keys)
            elif isinstance(answer, seam.AccessKeys):
                self._take_access_keys(answer)
        self._run(answered)

    def _run(self, ready: Iterable[tuple[Job, Answer | None]]) -> None:
        finished = []
        for job, answer in ready:
            if job.on_done is None:
                continue
            try:
                step = job.steps.send(answer)
            except StopIteration as end:
                finished.append((job.on_done, end.value))
                continue
            if isinstance(step, Struct):
                job.ticket = ticket = next(self._tickets)
                self._awaiting[ticket] = job
                self._asks.append((ticket, step))
            else:
                self._wait_for(job, step)
        if self._asks:
            asks, self._asks = self._asks, []
            self._hand_over(asks)
        for on_done, response in finished:
            try:
                on_done(response)
            except Exception as fault:  # the other responses must not suffer for it
                logger.error("Cannot respond: %s.", seam.Failed.from_fault(fault).reason)

    def _wait_for(self, job: Job, pause: Coroutine[Any, Any, Answer]) -> None:
        def resume(task: asyncio.Task[Answer]) -> None:
            if not task.cancelled():
                self._run([(job, task.result())])

        job.task = self._loop.create_task(pause)
        job.task.add_done_callback(resume)
