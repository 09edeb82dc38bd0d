"""Keeps a node's fronts running, and replaces any that dies or hangs."""

import asyncio
import contextlib
import logging
import mmap
import os
import socket
import subprocess
import sys
from functools import partial

from quorumq.client.terminal import describe_exit
from quorumq.cluster.errors import CannotRun
from quorumq.node import memory_files
from quorumq.node.admin.front_figures import FrontFigures
from quorumq.node.config.settings import Settings
from quorumq.node.front.http.shared_counts import SharedCounts
from quorumq.node.processes import link
from quorumq.node.processes.core_side import FrontLink, NewSession

PING_S = 0.25
# Silence is counted in the core's own pings, so a pause of the whole node is no front's fault.
UNANSWERED_PINGS_MAX = 20
UNANSWERED_PINGS_AT_START_MAX = 240
REPORT_S_MAX = 0.5  # how long a scrape waits for the newest counts
RESTART_S_MIN, RESTART_S_MAX = 0.05, 10.0
FAILED_STARTS_MAX = 3
EXIT_S_MAX = 1.0

logger = logging.getLogger(__name__)


class FrontPool:
    def __init__(
        self,
        settings: Settings,
        listening: list[socket.socket],
        new_session: NewSession,
        figures: FrontFigures,
    ) -> None:
        self._settings, self._listening = settings, listening
        self._new_session, self._figures = new_session, figures
        self._release = link.release_on_disk()
        self._shared_descriptor = memory_files.create("quorumq-counts")
        os.ftruncate(self._shared_descriptor, SharedCounts.size_for(settings.fronts))
        self._shared = mmap.mmap(self._shared_descriptor, 0)
        self._links: set[FrontLink] = set()
        self._is_closing = False
        figures.refresh = self._gather_reports
        if certificate := settings.certificate:
            certificate.on_change.append(lambda: self._tell(link.NewCertificate(certificate.pem)))

    async def run(self) -> None:
        numbers = range(self._settings.fronts)
        tasks = [asyncio.create_task(self._keep_running(number)) for number in numbers]
        try:
            await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    def close(self, seconds: float) -> asyncio.Task[None]:
        async def wait_for_ends() -> None:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(seconds + EXIT_S_MAX):
                    for front in list(self._links):
                        await front.ended.wait()

        self._is_closing = True
        for each in self._listening:
            each.close()
        self._tell(link.Close(seconds))
        return asyncio.create_task(wait_for_ends())

    def _tell(self, order: link.ToFront) -> None:
        for front in self._links:
            front.tell(order)

    async def _gather_reports(self) -> None:
        pings = {front: front.ping() for front in self._links if front.has_answered}
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(REPORT_S_MAX):
                for front, ticket in pings.items():
                    while front.last_answered < ticket and not front.ended.is_set():
                        await asyncio.sleep(0.001)

    async def _keep_running(self, number: int) -> None:
        failed_starts = 0
        while not self._is_closing:
            front = FrontLink(
                partial(self._start, number), self._new_session, self._figures.requests
            )
            try:
                problem = await self._run_once(front, number)
            except OSError as error:
                problem = f"A front could not be started: {error}."
            if self._is_closing:
                return
            failed_starts = 0 if front.has_answered else failed_starts + 1
            if failed_starts >= FAILED_STARTS_MAX and not self._figures.serving:
                raise CannotRun(f"{problem} No front is left, so the node has stopped.")
            logger.warning("%s Starting another.", problem)
            self._figures.restarts += 1
            await asyncio.sleep(min(RESTART_S_MIN * 2 ** min(failed_starts, 10), RESTART_S_MAX))

    async def _run_once(self, front: FrontLink, number: int) -> str:
        """It returns once the process is gone, and says how that came about."""
        counts = SharedCounts(self._shared, number)
        ours, theirs = socket.socketpair()
        with theirs:
            process = self._spawn(theirs.fileno())
        try:
            await asyncio.get_running_loop().create_unix_connection(lambda: front, sock=ours)
            self._links.add(front)
            has_hung = await self._watch(front, process.pid, counts)
            if not has_hung:
                await _wait_for_exit(process, EXIT_S_MAX)
        finally:
            process.kill()
            if front in self._links:
                self._links.remove(front)
                front.transport.abort()
            await _wait_for_exit(process, EXIT_S_MAX)
            self._figures.serving.pop(process.pid, None)
            counts.clear_own()
        if has_hung or process.returncode is None:
            how = "did not answer, and was killed"
        elif process.returncode == link.OTHER_RELEASE_STATUS:
            how = "found that quorumq's files have changed. Restart the node to use them"
        else:
            how = describe_exit(process.returncode)
        return f"The front with pid {process.pid} {how}."

    def _start(self, number: int) -> link.Start:
        settings = self._settings
        pem = settings.certificate.pem if settings.certificate else None
        return link.Start(settings.name, settings.logs_json, settings.front, number, pem)

    def _spawn(self, line: int) -> subprocess.Popen[bytes]:
        """The loop's own way would copy the page tables of a core that may hold gigabytes."""
        descriptors = line, self._shared_descriptor, *(each.fileno() for each in self._listening)
        arguments = map(str, (os.getpid(), self._release, *descriptors))
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "quorumq.node.processes", *arguments],
            stdin=subprocess.DEVNULL,
            pass_fds=descriptors,
            env={k: v for k, v in os.environ.items() if not k.startswith(("QUORUMQ_", "AWS_"))},
        )

    async def _watch(self, front: FrontLink, pid: int, counts: SharedCounts) -> bool:
        """Wait until its link ends, or it hangs. The result is true if it has hung."""
        front.on_first_answer = lambda: self._figures.serving.update({pid: counts})
        unanswered = 0
        while not front.ended.is_set():
            if unanswered >= (
                UNANSWERED_PINGS_MAX if front.has_answered else UNANSWERED_PINGS_AT_START_MAX
            ):
                return True
            answered_before = front.last_answered
            front.ping()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(front.ended.wait(), PING_S)
            unanswered = 0 if front.last_answered > answered_before else unanswered + 1
        return False


async def _wait_for_exit(process: subprocess.Popen[bytes], seconds: float) -> None:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            while process.poll() is None:
                await asyncio.sleep(0.005)
