"""Runs the requests that are under way, in stages.

A request is a generator. It yields an ask for the core, is sent the answer, and in the end returns
its response. So it reads in order, and needs no task, future or timer. Each stage works through all
that is ready before the next begins, which keeps its code in the CPU's caches: first every request
is prepared, then the core gets all their asks, and then every response is written.

The rare request that must wait for room in this front yields a coroutine, which gets a task.

The loop also serves the node's peers, or answers its core's pings. So all requests together get
`PASS_S_MAX` before it looks at its sockets again. A request with much to do yields `PAUSE` before
and during that work, and goes on when the quick ones have left time.

With equal turns, a crowd of those would hold its memory and miss its deadlines together. So they
are finished one after another, in two lines that take turns: one that proves slow changes lines,
and then holds up only other slow ones.
"""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Callable, Coroutine, Generator
from itertools import count, cycle
from typing import Any, Final, TypeVar

from msgspec import Struct

from quorumq.node import seam
from quorumq.node.sealing.keyring import Keyring
from quorumq.node.seam import Answer, Ask, Delivered

PASS_S_MAX = 0.01  # a step that has begun by then still ends
STEP_S_MAX = 0.004
SLOW_FROM_PAUSES = 50
PAUSE: Final = None

T = TypeVar("T")
Steps = Generator[Ask | Coroutine[Any, Any, Answer] | None, Any, T]
logger = logging.getLogger(__name__)


class Job(Struct, eq=False):
    steps: Steps[Any]
    on_done: Callable[[Any], None] | None  # None once it has been cancelled
    ticket: int = 0  # of its latest ask
    task: asyncio.Task[Answer] | None = None
    pauses: int = 0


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
        self._ready: deque[tuple[Job, Answer | None]] = deque()
        self._ready_payload_bytes = 0
        self._paused: deque[Job] = deque()
        self._slow: deque[Job] = deque()
        self._lines = cycle((self._paused, self._slow))
        self._asks: list[tuple[int, Ask]] = []
        self._awaiting: dict[int, Job] = {}
        self._is_due = False
        self._spent_s = self._step_began_s = 0.0
        self._hand_over = connect(self._take_answers)

    def start(self, steps: Steps[T], on_done: Callable[[T], None]) -> Job:
        self._ready.append((job := Job(steps, on_done), None))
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

    def when_caught_up(self, callback: Callable[[], None]) -> None:
        """Call back once every request that has arrived by now has taken its first step."""

        def no_steps() -> Steps[None]:
            yield from ()

        self.start(no_steps(), lambda _: callback())

    def should_pause(self) -> bool:
        """Has the request that is running had the loop for long enough?"""
        return time.monotonic() - self._step_began_s > STEP_S_MAX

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
            self._loop.call_soon(self._begin_pass)

    def _begin_pass(self) -> None:
        self._is_due, self._spent_s = False, 0
        if self._paused or self._slow:  # a flood of quick requests must not starve these
            self._ready.appendleft((self._next_paused(), None))
        self._run()

    def _take_answers(self, answers: list[tuple[int, Answer]]) -> None:
        for ticket, answer in answers:
            if job := self._awaiting.pop(ticket, None):
                if isinstance(answer, Delivered):
                    if self._ready_payload_bytes > seam.WAITING_PAYLOAD_BYTES_MAX:
                        answer.drop_payloads()
                    self._ready_payload_bytes += answer.payload_bytes
                self._ready.append((job, answer))
            elif isinstance(answer, Delivered):  # it crossed the cancellation
                self.take_back(answer)
            elif isinstance(answer, seam.CurrentSealingKeys):
                self.keyring = self.keyring or Keyring(answer.keys, answer.cluster_id)
                self.keyring.update(answer.keys)
            elif isinstance(answer, seam.AccessKeys):
                self._take_access_keys(answer)
        self._run()

    def _run(self) -> None:
        finished: list[tuple[Callable[[Any], None], Any]] = []
        began = self._step_began_s = time.monotonic()
        until = began + PASS_S_MAX - self._spent_s
        while self._has_work() and self._step_began_s < until:
            job, answer = self._ready.popleft() if self._ready else (self._next_paused(), None)
            if isinstance(answer, Delivered):
                self._ready_payload_bytes -= answer.payload_bytes
            if job.on_done:
                try:
                    self._take_step(job, job.steps.send(answer))
                except StopIteration as end:
                    finished.append((job.on_done, end.value))
            elif isinstance(answer, Delivered):
                self.take_back(answer)
            self._step_began_s = time.monotonic()
        self._spent_s += self._step_began_s - began
        if self._has_work():
            self._run_soon()
        if self._asks:
            asks, self._asks = self._asks, []
            self._hand_over(asks)
        for on_done, response in finished:
            try:
                on_done(response)
            except Exception as fault:  # the other responses must not suffer for it
                logger.error("Cannot respond: %s.", seam.Failed.from_fault(fault).reason)

    def _has_work(self) -> bool:
        return bool(self._ready or self._paused or self._slow)

    def _next_paused(self) -> Job:
        return (next(self._lines) or next(self._lines)).popleft()

    def _pause(self, job: Job) -> None:
        line = self._paused if job.pauses < SLOW_FROM_PAUSES else self._slow
        if job.pauses in (0, SLOW_FROM_PAUSES):
            line.append(job)
        else:  # it has had its turn in this line, and keeps it
            line.appendleft(job)
        job.pauses += 1

    def _take_step(self, job: Job, step: Ask | Coroutine[Any, Any, Answer] | None) -> None:
        if isinstance(step, Struct):
            job.ticket = ticket = next(self._tickets)
            self._awaiting[ticket] = job
            self._asks.append((ticket, step))
        elif step is PAUSE:
            self._pause(job)
        else:
            self._wait_for(job, step)

    def _wait_for(self, job: Job, pause: Coroutine[Any, Any, Answer]) -> None:
        def resume(task: asyncio.Task[Answer]) -> None:
            if not task.cancelled():
                self._ready.append((job, task.result()))
                self._run()

        job.task = self._loop.create_task(pause)
        job.task.add_done_callback(resume)
