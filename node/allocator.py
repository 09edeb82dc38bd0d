"""Makes glibc give back the buffers that a process has freed. Other C libraries need no help.

Left alone, it keeps a heap for each thread, and each heap creeps up to its own peak. A node at a
level backlog then grows for hours, to several times the buffers that it uses.
"""

import asyncio
import ctypes
import platform

TRIM_S = 5.0
_M_ARENA_MAX = -8

_glibc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def share_one_heap() -> None:
    """Call it before any thread starts. Under the GIL, they seldom allocate at once."""
    if _glibc:
        _glibc.mallopt(_M_ARENA_MAX, 1)


async def keep_trimming() -> None:
    while _glibc:
        await asyncio.sleep(TRIM_S)
        _glibc.malloc_trim(ctypes.c_size_t(0))
