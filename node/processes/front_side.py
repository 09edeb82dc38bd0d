"""A front's process: it serves clients, and follows its core's orders."""

import asyncio
import mmap
import socket
import sys
from typing import Any

import uvloop

from quorumq.node import allocator, seam
from quorumq.node.admin import logs
from quorumq.node.admin.front_figures import RequestCounts
from quorumq.node.config.certificate import ServedCertificate
from quorumq.node.front.http import bodies
from quorumq.node.front.http.shared_counts import SharedCounts
from quorumq.node.processes import link
from quorumq.node.serve_front import Front, collect_garbage_rarely

UNSENT_SLACK_BYTES = 16 << 20  # beyond this front's share of request bodies
_CORE_IS_STUCK = seam.Failed("This node's core is not taking calls")


class _CoreLink(link.Link):
    """It always reads, since the core stops reading from a front that does not."""

    def __init__(self, listening: list[socket.socket], shared: mmap.mmap) -> None:
        super().__init__(link.ToFront)
        self._listening, self._shared = listening, shared
        self._requests = RequestCounts()

    def take(self, messages: list[tuple[int, Any]]) -> None:
        answers = []
        for ticket, message in messages:
            if isinstance(message, link.Control):
                self._obey(ticket, message)
            else:
                answers.append((ticket, message))
        if answers:
            self._take_answers(answers)

    def fail(self, ticket: int, failure: seam.Failed) -> None:
        asyncio.get_running_loop().call_soon(self.take, [(ticket, failure)])

    def _obey(self, ticket: int, order: link.Control) -> None:
        match order:
            case link.Start():
                self._start(order)
            case link.NewCertificate():
                self._certificate.current = order.pem.load()
            case link.Ping():
                self.send([(ticket, link.Report(self._requests))])
                self._requests.clear()
            case link.Close():
                closing = self._front.close(order.seconds)
                closing.add_done_callback(lambda _: self.transport.close())

    def _start(self, order: link.Start) -> None:
        logs.configure(order.node_name, order.logs_json)
        counts, tls = SharedCounts(self._shared, order.number), None
        share = bodies.share_of_one_front(counts.fronts, order.settings.buffer_bytes)
        self._unsent_bytes_max = share + UNSENT_SLACK_BYTES
        if order.pem:
            self._certificate = ServedCertificate(order.pem.load())
            tls = self._certificate.context
        self._front = Front(order.settings, self._connect, self._requests, counts, tls)
        collect_garbage_rarely()
        self._front.listen(self._listening)

    def _connect(self, take_answers: seam.TakeAnswers) -> seam.TakeAsks:
        self._take_answers = take_answers
        return self._hand_over

    def _hand_over(self, asks: list[tuple[int, seam.Ask]]) -> None:
        """Clients give up on a frozen core and ask again, which must not pile up here."""
        if self.transport.get_write_buffer_size() <= self._unsent_bytes_max:
            self.send(asks)
            return
        for ticket, ask in asks:
            if ticket == seam.UNAWAITED or isinstance(ask, seam.Cancel):
                self.send([(ticket, ask)])
            else:
                self.fail(ticket, _CORE_IS_STUCK)


def main(release: str, line: int, shared: int, *listening: int) -> None:
    if release != link.release_on_disk():
        sys.exit(link.OTHER_RELEASE_STATUS)

    async def run() -> None:
        core = _CoreLink([socket.socket(fileno=each) for each in listening], mmap.mmap(shared, 0))
        loop = asyncio.get_running_loop()
        await loop.create_unix_connection(lambda: core, sock=socket.socket(fileno=line))
        trimming = asyncio.create_task(allocator.keep_trimming())
        await core.ended.wait()
        trimming.cancel()

    uvloop.run(run())
