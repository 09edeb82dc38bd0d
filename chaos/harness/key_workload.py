"""Makes a key, uses it, revokes it and tries it again, over and over."""

import asyncio
import itertools
from collections.abc import Awaitable, Callable
from random import Random
from typing import Protocol

from quorumq.chaos.judge.history import Event, KeyAction, KeyCall
from quorumq.client.errors import Refused, Unreachable

PAUSE_S_MAX = 1.0


class KeyCalls(Protocol):
    """Calls retry as an SDK does, and then raise `Refused` or `Unreachable`."""

    async def create_key(self, name: str) -> bool:
        """Return whether every node has confirmed it."""

    async def use_key(self, name: str) -> None: ...
    async def revoke_key(self, name: str) -> None: ...


async def cycle_keys(
    keys: KeyCalls, random: Random, now: Callable[[], float], events: list[Event]
) -> None:
    async def record(action: KeyAction, method: Callable[[str], Awaitable[bool | None]]) -> bool:
        events.append(call := KeyCall(action, name, now(), now(), "unknown"))
        try:
            call.is_confirmed, call.outcome = bool(await method(name)), "ok"
        except Refused:
            call.outcome = "failed"
        except Unreachable:
            pass
        call.ended = now()
        return call.outcome != "unknown"

    for number in itertools.count():
        name = f"chaos-{number}"
        await record("create", keys.create_key)
        for _ in range(2):
            await record("use", keys.use_key)
            await asyncio.sleep(random.uniform(0, PAUSE_S_MAX))
        while not await record("revoke", keys.revoke_key):
            await asyncio.sleep(PAUSE_S_MAX)
        for _ in range(2):
            await record("use", keys.use_key)
