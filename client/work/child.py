"""A worker process: reads pickled messages from the pool, and answers each with a line of JSON.

The answer is null for success, or else what went wrong. The first one is about loading the job.
"""

import asyncio
import contextlib
import fcntl
import inspect
import json
import os
import pickle
import pkgutil
import shutil
import socket
import sys
import traceback
from collections.abc import Awaitable
from pathlib import Path

from quorumq.client.messages import Handler, Message
from quorumq.client.terminal import describe_exit, escaped
from quorumq.client.work.command import run_command


class _CommandFailed(Exception):
    pass


def main(descriptor: str, kind: str, *job: str) -> None:
    _end_with_pool()
    pool = socket.socket(fileno=int(descriptor))
    pool.set_inheritable(False)

    def answer(problem: str | None) -> None:
        pool.sendall(json.dumps(problem and problem[:1000]).encode() + b"\n")

    try:
        handler = _command(job) if kind == "command" else _function(job[0])
    except Exception as error:
        answer(_described(error))
        return
    # All jobs share one loop, so that async handlers can keep connections between them.
    with asyncio.Runner() as runner, contextlib.suppress(EOFError, ConnectionError):
        answer(None)
        messages = pool.makefile("rb")
        while True:
            answer(_attempt(handler, pickle.load(messages), runner))


def _attempt(handler: Handler, message: Message, runner: asyncio.Runner) -> str | None:
    try:
        if inspect.isawaitable(result := handler(message)):
            runner.run(_awaited(result))
    except _CommandFailed as error:
        return str(error)
    except (Exception, asyncio.CancelledError, BaseExceptionGroup) as error:
        # An exception's text often quotes the message, which must not steer the terminal.
        sys.stderr.write("\n".join(map(escaped, traceback.format_exc().split("\n"))))
        return _described(error)
    return None


async def _awaited(result: Awaitable[object]) -> None:
    await result


def _function(name: str) -> Handler:
    sys.path.insert(0, str(Path.cwd()))
    function: Handler = pkgutil.resolve_name(name)
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError("it is a generator, so calling it would do no work")
    if not callable(function):
        raise TypeError(f"it is a {type(function).__name__}, not a function")
    with contextlib.suppress(ValueError):  # some built-in functions have no signature
        inspect.signature(function, follow_wrapped=False).bind("message")
    return function


def _command(words: tuple[str, ...]) -> Handler:
    if not shutil.which(words[0]):
        raise FileNotFoundError("there is no such program, or it is not executable")

    def run(message: Message) -> None:
        if status := run_command(words, message):
            raise _CommandFailed(f"{words[0]} {describe_exit(status)}")

    return run


def _described(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"


def _end_with_pool() -> None:
    """Without the pool nobody keeps the message hidden, and the job would run twice at once.

    Standard input is a socket that closes with the pool. The kernel then sends our process group
    SIGIO, which is fatal on Linux even to a job that holds the GIL.
    """
    lifeline = os.dup(0)
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpgrp())
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
    with Path(os.devnull).open() as nothing:
        os.dup2(nothing.fileno(), 0)


if __name__ == "__main__":
    main(*sys.argv[1:])
