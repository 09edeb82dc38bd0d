"""Clients that report the 5xx answers which their retries would otherwise hide."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

from yarl import URL

from quorumq.client.transport import Credentials, Transport

PATIENCE_S = 15

NoteRefusal = Callable[[int, str], None]  # it gets the status and the answer


@dataclass(frozen=True)
class Clients:
    endpoints: list[str]
    key: Credentials | None  # None stands for that of the environment
    note_refusal: NoteRefusal

    def new(self, attempt_s: float, key: Credentials | None = None) -> Transport:
        """It begins at any node, and sticks to that until it fails."""
        transport = _Reporting(self.endpoints, key or self.key, None, attempt_s, PATIENCE_S)
        transport.note_refusal = self.note_refusal
        return transport

    def with_void_key(self, attempt_s: float, key: Credentials) -> Transport:
        """It is to be refused, and a node that has been out of touch for a moment says 503."""
        return Transport(self.endpoints, key, None, attempt_s, PATIENCE_S)


class _Reporting(Transport):
    note_refusal: NoteRefusal

    @asynccontextmanager
    async def request(
        self, method: str, url: URL, target: str = "", body: bytes = b"", **headers: str
    ) -> AsyncIterator[Any]:
        async with super().request(method, url, target, body, **headers) as response:
            if response.status >= 500:
                answer = (await response.read()).decode(errors="replace")
                self.note_refusal(response.status, f"{target or url.path} at {url.port}: {answer}")
            yield response
