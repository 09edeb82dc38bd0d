"""The pool's end of one worker process."""

import asyncio
import contextlib
import json
import os
import pickle
import signal
import socket
import sys
from typing import Literal, NamedTuple, Self

from quorumq.client.errors import QuorumqError
from quorumq.client.messages import Message
from quorumq.client.terminal import describe_exit
from quorumq.client.work import child

EXIT_S_MAX = 5.0


class Job(NamedTuple):
    kind: Literal["function", "command"]
    words: tuple[str, ...]


class CannotStart(QuorumqError):
    """The function cannot be imported, or the program cannot be found."""


class Worker:
    def __init__(
        self,
        process: asyncio.subprocess.Process,
        lifeline: socket.socket,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
    ) -> None:
        self._process, self._reader, self._writer = process, reader, writer
        self._lifeline = lifeline
        self._ended = asyncio.create_task(self._watch())

    @classmethod
    async def start(cls, job: Job) -> Self:
        with contextlib.ExitStack() as unless_started:
            try:
                ours, theirs = map(unless_started.enter_context, socket.socketpair())
                # With asyncio's own pipe, `wait` would also wait for the job's forks to end.
                lifeline, their_lifeline = map(unless_started.enter_context, socket.socketpair())
                python = [sys.executable, "-P", "-u", "-m", child.__name__]
                arguments = [str(theirs.fileno()), job.kind, *job.words]
                process = await asyncio.create_subprocess_exec(
                    *python,
                    *arguments,
                    stdin=their_lifeline.fileno(),
                    pass_fds=[theirs.fileno()],
                    start_new_session=True,  # so that Ctrl-C reaches only the pool
                )
            except OSError as error:
                raise CannotStart(f"Cannot start a worker: {error}") from error
            theirs.close()
            their_lifeline.close()
            worker = cls(process, lifeline, *await asyncio.open_connection(sock=ours))
            unless_started.pop_all()
        try:
            if problem := await worker._answer():
                raise CannotStart(f"Cannot run {job.words[0]}: {problem}")
        except BaseException:
            await worker.kill()
            raise
        return worker

    @property
    def alive(self) -> bool:
        return self._process.returncode is None and not self._reader.at_eof()

    async def run(self, message: Message, timeout_s: float) -> str | None:
        """Have the worker handle the message. Return what went wrong, if anything."""
        self._writer.write(pickle.dumps(message))
        try:
            async with asyncio.timeout(timeout_s):
                return await self._answer()
        except TimeoutError:
            await self.kill()
            return f"it ran for over {timeout_s:g} s, so worker {self._process.pid} was killed"
        except asyncio.CancelledError:
            await self.kill()
            raise

    async def stop(self) -> None:
        """Let it exit in its own way, running its exit handlers."""
        self._writer.close()
        try:
            await asyncio.wait([self._ended], timeout=EXIT_S_MAX)
        finally:
            await self.kill()

    async def kill(self) -> None:
        if not self._ended.done():
            self._kill_group()
            await asyncio.wait([self._ended])

    async def _answer(self) -> str | None:
        with contextlib.suppress(ConnectionError):
            if (line := await self._reader.readline()).endswith(b"\n"):
                problem: str | None = json.loads(line)
                return problem
        await self.stop()
        return f"worker {self._process.pid} {describe_exit(await self._process.wait())}"

    async def _watch(self) -> None:
        await self._process.wait()
        self._kill_group()  # processes that the job started must not run beside its retry
        self._lifeline.close()
        self._writer.close()

    def _kill_group(self) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
