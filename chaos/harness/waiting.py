"""Polls a condition until it holds, from a thread or from an event loop."""

import asyncio
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def wait_for(condition: Callable[[], T | None], what: str, seconds: float = 60) -> T:
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {seconds} s for {what}.")
        time.sleep(0.02)
    return result


async def poll(condition: Callable[[], T | None], seconds: float) -> T | None:
    """The result is false if time ran out. The condition runs on a thread, so it may block."""
    deadline = time.monotonic() + seconds
    while not (result := await asyncio.to_thread(condition)) and time.monotonic() < deadline:
        await asyncio.sleep(0.1)
    return result
