"""Threads for the log's fsyncs alone, so that none waits behind a checkpoint."""

import asyncio
import contextlib
import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any

_Finish = Callable[[Any], None]  # gets the job's result, or its exception


class SyncThreads:
    """An executor, with its two futures, would take several times as long over each job."""

    def __init__(self, count: int) -> None:
        self._loop = asyncio.get_running_loop()
        self._jobs: SimpleQueue[tuple[Callable[[], object], _Finish]] = SimpleQueue()
        for _ in range(count):
            threading.Thread(target=self._work, name="log sync", daemon=True).start()

    def run(self, job: Callable[[], object], finish: _Finish) -> None:
        self._jobs.put((job, finish))

    def _work(self) -> None:
        while True:
            job, finish = self._jobs.get()
            try:
                outcome = job()
            except Exception as error:
                outcome = error
            with contextlib.suppress(RuntimeError):  # the loop has closed
                self._loop.call_soon_threadsafe(finish, outcome)
