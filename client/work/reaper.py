"""Does init's job when the pool is a container's first process.

That process inherits every orphan, such as what a killed job had started, and each one stays in
the process table until it is waited for. The pool cannot wait for just any child, because it would
take its workers' exit statuses from asyncio. So the first process only reaps, and the pool is its
child.
"""

import os
import signal
from typing import NoReturn

_AWAITED = {signal.SIGCHLD, signal.SIGINT, signal.SIGTERM}


def fork_if_first_process() -> None:
    """Returns in the process that is to go on. Call it before any thread or loop is started."""
    if os.getpid() != 1:
        return
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if it were ignored, no status would be kept
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED)
    if pool := os.fork():
        _reap_until_end_of(pool)
    os.setsid()  # otherwise Ctrl-C would come twice: from the terminal and from the reaper
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _reap_until_end_of(pool: int) -> NoReturn:
    while True:
        if (number := signal.sigwait(_AWAITED)) != signal.SIGCHLD:
            os.kill(pool, number)
        for pid, status in iter(lambda: os.waitpid(-1, os.WNOHANG), (0, 0)):
            if pid == pool:
                code = os.waitstatus_to_exitcode(status)
                os._exit(code if code >= 0 else 128 - code)  # a shell reports a signal this way
