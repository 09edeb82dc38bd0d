"""Writes to a pipe, socket, file or terminal, and finds out whether the bytes have arrived.

A write to a pipe succeeds as soon as the kernel has the bytes, and they are lost if the reader ends
without them. A reader such as `head -1` also takes whatever waits, and discards what it does not
need. So each text is written alone, and has arrived only once the pipe is empty again.
"""

import errno
import fcntl
import math
import os
import select
import stat
import sys
import termios
import time

LAST_CHANCE_S = 1.0
_PAUSE_S_MIN, _PAUSE_S_MAX = 0.00005, 0.02
_NO_READER = select.POLLERR | select.POLLHUP


class GaveUp(Exception):
    """The reader had not taken the text when its last chance ended."""


class Output:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        mode = os.fstat(descriptor).st_mode
        self.is_file, self.is_terminal = stat.S_ISREG(mode), os.isatty(descriptor)
        self._is_pipe, self._is_socket = stat.S_ISFIFO(mode), stat.S_ISSOCK(mode)
        self._give_up_at = math.inf

    def give_last_chance(self) -> None:
        """From now on, wait only briefly for the reader. Safe from any thread."""
        self._give_up_at = min(self._give_up_at, time.monotonic() + LAST_CHANCE_S)

    def write(self, text: bytes) -> None:
        """Return once the text has arrived, or for a file, once `sync` can make it last."""
        rest = memoryview(text)
        # A pipe with any room takes PIPE_BUF bytes without blocking, so this loop can give up.
        piece_bytes = len(text) if self.is_file else select.PIPE_BUF
        while rest:
            if self._events(select.POLLOUT, _PAUSE_S_MAX):
                rest = rest[os.write(self._descriptor, rest[:piece_bytes]) :]
            else:
                self._check_patience()
        if self._is_pipe or self._is_socket:
            self._wait_until_read()

    def sync(self) -> None:
        """Put a file on disk. A network file system may report a failed write only now."""
        try:
            os.fsync(self._descriptor)
        except OSError as error:
            if error.errno != errno.EINVAL:  # its file system has nothing to sync
                raise

    def _wait_until_read(self) -> None:
        pause_s = _PAUSE_S_MIN
        while True:
            reader_gone = self._events() & _NO_READER  # asked first, as it may read and then leave
            if not self._unread_bytes():
                # A socket that is closed with bytes unread drops them, and reports an error.
                if self._is_socket and self._events() & select.POLLERR:
                    break
                return
            if reader_gone:
                break
            self._check_patience()
            time.sleep(pause_s)  # no event says that a pipe has become empty
            pause_s = min(2 * pause_s, _PAUSE_S_MAX)
        raise BrokenPipeError(errno.EPIPE, os.strerror(errno.EPIPE))

    def _unread_bytes(self) -> int:
        if sys.platform != "linux":  # only Linux is known to tell the writing end
            return 0
        request = termios.FIONREAD if self._is_pipe else termios.TIOCOUTQ
        return int.from_bytes(fcntl.ioctl(self._descriptor, request, bytes(4)), sys.byteorder)

    def _events(self, wanted: int = 0, timeout_s: float = 0) -> int:
        """Those of `wanted` that hold, and any error or hang-up."""
        poll = select.poll()
        poll.register(self._descriptor, wanted)
        return sum(events for _, events in poll.poll(timeout_s * 1000))

    def _check_patience(self) -> None:
        if time.monotonic() >= self._give_up_at:
            raise GaveUp
