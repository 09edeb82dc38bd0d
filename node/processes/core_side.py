"""One front, as its core sees it."""

import asyncio
from collections.abc import Callable
from typing import Any

from quorumq.node import seam
from quorumq.node.admin.front_figures import RequestCounts
from quorumq.node.core.session import Session
from quorumq.node.processes import link

UNSENT_BYTES_MAX = 8 << 20

NewSession = Callable[[seam.TakeAnswers], Session]


class FrontLink(link.Link):
    """A front that does not read is not read from, and its answers wait without payloads."""

    def __init__(
        self, start: Callable[[], link.Start], new_session: NewSession, requests: RequestCounts
    ) -> None:
        super().__init__(link.ToCore)
        self.last_ping = self.last_answered = 0  # their tickets
        self.on_first_answer: Callable[[], None] = lambda: None
        self._start, self._new_session, self._requests = start, new_session, requests

    @property
    def has_answered(self) -> bool:
        return self.last_answered > 0

    def ping(self) -> int:
        self.last_ping += 1
        self.send([(self.last_ping, link.Ping())])
        return self.last_ping

    def take(self, messages: list[tuple[int, Any]]) -> None:
        asks = []
        for ticket, message in messages:
            if isinstance(message, link.Report):
                if not self.has_answered:
                    self.on_first_answer()
                self.last_answered = ticket
                self._requests.add(message.requests)
            else:
                asks.append((ticket, message))
        self._session.take(asks)

    def fail(self, ticket: int, failure: seam.Failed) -> None:
        self.send([(ticket, failure)])

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self.transport.set_write_buffer_limits(UNSENT_BYTES_MAX)
        self.tell(self._start())  # ahead of the keys, which a session sends at once
        self._session = self._new_session(self.send)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._session.close()

    def pause_writing(self) -> None:
        self.transport.pause_reading()
        self._session.pause()

    def resume_writing(self) -> None:
        self.transport.resume_reading()
        self._session.resume()
