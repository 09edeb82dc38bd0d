"""Puts a front together. It is the same in the core's process and in one of its own."""

import asyncio
import gc
import socket
import ssl
from collections.abc import Callable, Iterable

from quorumq.node import seam
from quorumq.node.admin.console import ConsolePages
from quorumq.node.admin.front_figures import RequestCounts
from quorumq.node.admin.pages import AdminPages
from quorumq.node.front import actions, cache
from quorumq.node.front.access.keys import KnownKeys
from quorumq.node.front.access.pages import PageAccess
from quorumq.node.front.access.policy import Evaluator
from quorumq.node.front.base.context import Context
from quorumq.node.front.driver import Driver
from quorumq.node.front.endpoint import Endpoint
from quorumq.node.front.http import bodies
from quorumq.node.front.http.large_answers import LargeAnswers
from quorumq.node.front.http.server import HttpServer
from quorumq.node.front.http.shared_counts import SharedCounts
from quorumq.node.front.settings import FrontSettings


class Front:
    def __init__(
        self,
        settings: FrontSettings,
        connect: Callable[[seam.TakeAnswers], seam.TakeAsks],
        requests: RequestCounts,
        counts: SharedCounts,
        tls: ssl.SSLContext | None,
    ) -> None:
        keys = KnownKeys(requests.key_usage)
        driver, access = Driver(connect, keys.update), PageAccess(keys, settings.addressing)
        large_answers = LargeAnswers(driver.take_back, counts, settings.buffer_bytes)
        cache_bytes = cache.share_of_one_front(counts.fronts, settings.buffer_bytes)
        context = Context(
            settings.account,
            settings.public_url,
            settings.addressing,
            driver,
            keys,
            large_answers,
            cache_bytes,
            cache.Cache(cache_bytes // 4),
            Evaluator(cache.BYTES_MAX),  # a list of queues evaluates every policy
        )
        body_bytes_max = bodies.share_of_one_front(counts.fronts, settings.buffer_bytes)
        endpoint = Endpoint(
            actions.services(context), keys, settings.addressing, requests.observe, body_bytes_max
        )
        self._server = server = HttpServer(
            driver, endpoint, large_answers, access, counts, tls, settings.connection_bytes
        )
        admin, account = AdminPages(driver, access), settings.account
        console = ConsolePages(server.serving, access, admin, account.id, account.region)
        server.pages = admin.by_path | console.by_path
        if settings.addressing.development:
            server.pages |= admin.of_emulators()
            del server.pages["/admin/add-member"]  # or anyone could have it dial any address

    def listen(self, listening: Iterable[socket.socket]) -> None:
        for each in listening:
            self._server.listen(each)

    def close(self, seconds: float) -> asyncio.Task[None]:
        """From this call on, every answer tells its client to leave."""
        self._server.serving.is_closing = True
        return asyncio.create_task(self._server.close(seconds))


def collect_garbage_rarely() -> None:
    """Requests make many short-lived objects and few cycles."""
    gc.freeze()
    gc.set_threshold(20_000, 20, 100)
