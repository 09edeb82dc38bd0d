"""The pages beside the SQS API, for balancers, monitoring and operators."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, contextmanager

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST

from quorumq.cluster import operations
from quorumq.cluster.peers.address import Address
from quorumq.cluster.peers.messages import Change
from quorumq.node.admin import status
from quorumq.node.admin.metrics import Metrics
from quorumq.node.config.certificate import Certificate
from quorumq.node.config.declarations import NODE_NAME
from quorumq.node.core import backup_file
from quorumq.node.core.calls import Unavailable
from quorumq.node.core.core import Core
from quorumq.node.front.access.pages import PageAccess
from quorumq.node.front.access.rights import Right
from quorumq.node.front.http.aiohttp_connection import Handler

BACKUP_SILENCE_S_MAX = 60  # a backup that stands still holds on to disk space

logger = logging.getLogger(__name__)


@contextmanager
def _as_http_errors() -> Iterator[None]:
    try:
        yield
    except operations.Declined as error:
        raise web.HTTPConflict(text=f"{error}\n") from None
    except Unavailable as error:
        raise web.HTTPServiceUnavailable(text=f"{error}.\n") from None


async def _stream(
    request: web.BaseRequest, parts: AsyncGenerator[bytes, None]
) -> web.StreamResponse:
    response = web.StreamResponse()
    try:
        async with aclosing(parts):
            async for part in parts:
                await response.prepare(request)
                await asyncio.wait_for(response.write(part), BACKUP_SILENCE_S_MAX)
    except (operations.Declined, TimeoutError) as error:
        if not response.prepared:
            raise
        logger.error("A backup was broken off. %s", str(error) or "Its client stopped reading.")
        if request.transport:  # so that what was sent cannot pass for the whole
            request.transport.abort()
    return response


class AdminPages:
    def __init__(
        self,
        core: Core,
        metrics: Metrics,
        access: PageAccess,
        prepared: asyncio.Event,
        certificate: Certificate | None,
    ) -> None:
        self._prepared, self._certificate = prepared, certificate
        self._host, self._queues, self._core = core.host, core.queues, core
        self._metrics, self._access = metrics, access
        self.by_path: dict[str, Handler] = {
            "/healthz": self._health,
            "/readyz": self._readiness,
            "/status": self._status,
            "/metrics": self._scrape,
            "/admin/add-member": self._add_member,
            "/admin/remove-member": self._remove_member,
            "/admin/transfer-leader": self._transfer_leader,
            "/admin/backup": self._backup,
        }

    async def _health(self, _: web.BaseRequest) -> web.Response:
        return web.Response(text="ok\n")

    async def _readiness(self, _: web.BaseRequest) -> web.Response:
        if self._host.ready and self._prepared.is_set():
            return web.Response(text="ready\n")
        return web.Response(status=503, text="not ready\n")

    async def _status(self, request: web.BaseRequest) -> web.Response:
        self._access.monitor(request)
        report = status.describe(self._host)
        report["certificate"] = status.describe_certificate(self._certificate)
        if report["ready"] and not self._prepared.is_set():
            reason = "It is creating the declared queues, or taking on a new cluster secret."
            report |= {"ready": False, "why_not_ready": reason}
        return web.json_response(report)

    async def _scrape(self, request: web.BaseRequest) -> web.Response:
        key = self._access.monitor(request)
        queues = self._queues.state.queues.values()
        shown = [queue for queue in queues if key is None or key.may(Right.MONITOR, queue.name)]
        body = await self._metrics.render(self._host, shown)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_LATEST})

    async def _add_member(self, request: web.BaseRequest) -> web.Response:
        name = self._name_in(request)
        try:
            address = Address.parse(request.query.get("address", ""))
        except ValueError as error:
            raise web.HTTPBadRequest(text=f"The address {error}.\n") from None
        return await self._change(Change("add", name, str(address)))

    async def _remove_member(self, request: web.BaseRequest) -> web.Response:
        return await self._change(Change("remove", self._name_in(request)))

    async def _transfer_leader(self, request: web.BaseRequest) -> web.Response:
        name = self._name_in(request, optional=True)
        with _as_http_errors():
            await operations.transfer_leadership(self._host, name)
        return web.json_response(status.describe(self._host))

    async def _backup(self, request: web.BaseRequest) -> web.StreamResponse:
        self._access.administrator(request, "GET")
        with _as_http_errors():
            await self._core.keys.read()  # without keys, a restore could not check the secret
            await self._core.refresh()
            return await _stream(
                request,
                operations.read_out(self._host, backup_file.parts(self._queues.store.dump())),
            )

    def _name_in(self, request: web.BaseRequest, optional: bool = False) -> str:
        self._access.administrator(request, "POST")
        name = request.query.get("name", "")
        if not NODE_NAME.fullmatch(name) and (name or not optional):
            raise web.HTTPBadRequest(text="The name must be of letters, digits and _.- only.\n")
        return name

    async def _change(self, change: Change) -> web.Response:
        with _as_http_errors():
            await self._core.refresh()  # or an old list of members could pass for the new one
            await operations.change_members(self._host, change)
        return web.json_response(status.describe(self._host))
