"""Keeps received messages hidden for as long as they are held."""

import asyncio
import logging
import time
from dataclasses import dataclass
from typing import Protocol

from quorumq.client.errors import Refused, Unreachable
from quorumq.client.messages import VISIBILITY_S_MAX, Message

logger = logging.getLogger("quorumq.client")


class MessageSource(Protocol):
    """What a consumer needs of a `Queue`."""

    name: str
    fifo: bool

    async def attributes(self) -> dict[str, str]: ...
    async def receive(self, count: int, *, wait_s: int, visibility_s: int) -> list[Message]: ...
    async def receive_at_once(
        self, count: int, *, visibility_s: int
    ) -> tuple[list[Message], str]: ...
    async def delete(self, message: Message) -> None: ...
    async def change_visibility(self, message: Message, timeout_s: int) -> None: ...
    async def give_back(self, message: Message) -> None: ...


@dataclass(slots=True, eq=False)
class Lease:
    message: Message
    asked_at: float  # SQS counts its limit of 12 hours from the receive, which came no earlier
    renewed_at: float
    expires_at: float
    started_at: float | None = None  # None until a handler has seen the message
    renewing: bool = False


class Leases:
    def __init__(self, queue: MessageSource, visibility_s: int) -> None:
        self._queue, self.visibility_s = queue, visibility_s
        self.held: dict[str, Lease] = {}  # by message id
        self.started: set[Lease] = set()  # those that a handler has now

    def add(self, message: Message, asked_at: float) -> Lease | None:
        """Return None if the message is held already, which an outage can cause."""
        expires_at = time.monotonic() + self.visibility_s
        if lease := self.held.get(message.id):
            lease.message.receipt_handle = message.receipt_handle
            lease.asked_at, lease.renewed_at, lease.expires_at = asked_at, asked_at, expires_at
            return None
        lease = self.held[message.id] = Lease(message, asked_at, asked_at, expires_at)
        return lease

    def start(self, lease: Lease) -> bool:
        """An expired lease is dropped instead, as another consumer may have its message by now."""
        if (now := time.monotonic()) >= lease.expires_at:
            del self.held[lease.message.id]
            return False
        lease.started_at = now
        self.started.add(lease)
        return True

    async def keep(self) -> None:
        """Renew early, which leaves most of each lease for riding out a failover."""
        async with asyncio.TaskGroup() as renewals:
            while True:
                await asyncio.sleep(min(self.visibility_s / 10, 1))
                due_before = time.monotonic() - self.visibility_s / 5
                for lease in self.held.values():
                    if lease.renewed_at < due_before and not lease.renewing:
                        lease.renewing = True
                        renewals.create_task(self._renew(lease))

    async def _renew(self, lease: Lease) -> None:
        message, now = lease.message, time.monotonic()
        timeout_s = min(self.visibility_s, int(VISIBILITY_S_MAX - 1 - (now - lease.asked_at)))
        if self.held.get(message.id) is not lease or timeout_s <= 0:
            return
        try:
            await self._queue.change_visibility(message, timeout_s)
            lease.renewed_at, lease.expires_at = now, now + timeout_s
        except (Refused, Unreachable) as error:
            lease.renewed_at = now
            if self.held.get(message.id) is lease:
                logger.warning("Message %s could not be kept hidden: %s", message.id, error)
        lease.renewing = False
