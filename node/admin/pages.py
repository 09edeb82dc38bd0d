"""The pages beside the SQS API, as a front serves them: it checks the caller, and asks the core."""

import asyncio
import logging
from itertools import count

from aiohttp import web

from quorumq.cluster.peers.address import Address
from quorumq.node import seam
from quorumq.node.config.declarations import NODE_NAME
from quorumq.node.front.access.pages import PageAccess
from quorumq.node.front.driver import Driver
from quorumq.node.front.http.aiohttp_connection import Handler
from quorumq.node.front.http.messages import Client
from quorumq.node.keys.rights import AccessKey, Right
from quorumq.node.queues.commands import Call, Refresh
from quorumq.node.sealing.publications import CERTIFICATE_PATH

BACKUP_SILENCE_S_MAX = 60  # a backup that stands still holds on to disk space

logger = logging.getLogger(__name__)


class AdminPages:
    def __init__(self, driver: Driver, access: PageAccess) -> None:
        self._driver, self._access, self._numbers = driver, access, count()
        self.by_path: dict[str, Handler] = {
            "/healthz": self._relay,  # a front is of no use without its core
            "/readyz": self._relay,
            CERTIFICATE_PATH: self._relay,  # a verifier of envelopes fetches it without a key
            "/status": self._monitor,
            "/metrics": self._monitor,
            "/admin/add-member": self._add_member,
            "/admin/remove-member": self._remove_member,
            "/admin/transfer-leader": self._transfer_leader,
            "/admin/backup": self._backup,
        }

    def of_emulators(self) -> dict[str, Handler]:
        """The pages that scripts poll while they wait for LocalStack or ElasticMQ."""
        return dict.fromkeys(("/_localstack/health", "/health"), self._emulator_health)

    async def status(self, request: web.BaseRequest, key: AccessKey | None) -> web.StreamResponse:
        """For the console, which checks the caller in its own way."""
        return await self._relay(request, monitor=key, path="/status")

    async def _emulator_health(self, request: web.BaseRequest) -> web.StreamResponse:
        readiness = await self._relay(request, path="/readyz")
        state = "running" if readiness.status == 200 else "starting"
        services = dict.fromkeys(("sqs", "sns", "sts"), state)
        return web.json_response({"services": services}, status=readiness.status)

    async def _monitor(self, request: web.BaseRequest) -> web.StreamResponse:
        return await self._relay(request, monitor=self._access.monitor(request))

    async def _add_member(self, request: web.BaseRequest) -> web.StreamResponse:
        name = self._name_in(request)
        try:
            address = Address.parse(request.query.get("address", ""))
        except ValueError as error:
            raise web.HTTPBadRequest(text=f"The address {error}.\n") from None
        return await self._administer(request, "AddMember", name=name, address=str(address))

    async def _remove_member(self, request: web.BaseRequest) -> web.StreamResponse:
        return await self._administer(request, "RemoveMember", name=self._name_in(request))

    async def _transfer_leader(self, request: web.BaseRequest) -> web.StreamResponse:
        name = self._name_in(request, optional=True)
        return await self._administer(request, "TransferLeader", name=name)

    async def _backup(self, request: web.BaseRequest) -> web.StreamResponse:
        self._access.administrator(request, "GET")
        return await self._administer(request, "Backup")

    def _name_in(self, request: web.BaseRequest, optional: bool = False) -> str:
        self._access.administrator(request, "POST")
        name = request.query.get("name", "")
        if not NODE_NAME.fullmatch(name) and (name or not optional):
            raise web.HTTPBadRequest(text="The name must be of letters, digits and _.- only.\n")
        return name

    async def _administer(
        self, request: web.BaseRequest, action: str, **arguments: str
    ) -> web.StreamResponse:
        """The node's copy is made current first, and with it the keys and the list of members."""
        answer = await self._driver.ask(seam.Apply(Call(Refresh("")), self._driver.now()))
        if isinstance(answer, seam.Failed):
            raise web.HTTPServiceUnavailable(text=f"{answer.reason}.\n")
        key = self._access.administrator(request, request.method)
        actor = seam.Actor(key.id if key else "", Client.of(request).ip, action)
        return await self._relay(request, arguments, actor)

    async def _relay(
        self,
        request: web.BaseRequest,
        arguments: dict[str, str] | None = None,
        actor: seam.Actor | None = None,
        monitor: AccessKey | None = None,
        path: str = "",
    ) -> web.StreamResponse:
        number = next(self._numbers)
        ask = seam.ReadPage(number, path or request.path, arguments or {}, actor)
        if monitor:
            ask.queue_patterns = monitor.queue_patterns(Right.MONITOR)
            ask.topic_patterns = monitor.topic_patterns(Right.MONITOR)
        try:
            part = await self._next_part(ask)
            if part.has_more:
                return await self._stream(request, ask, part)
            headers = {"Content-Type": part.content_type} | part.headers
            return web.Response(status=part.status, body=part.content, headers=headers)
        finally:
            self._driver.tell(seam.ClosePage(ask.number))

    async def _stream(
        self, request: web.BaseRequest, ask: seam.ReadPage, part: seam.PagePart
    ) -> web.StreamResponse:
        response = web.StreamResponse()
        await response.prepare(request)
        try:
            while part.has_more:
                await asyncio.wait_for(response.write(part.content), BACKUP_SILENCE_S_MAX)
                part = await self._next_part(ask)
        except TimeoutError:
            part = seam.PagePart(b"Its client stopped reading.", 408)
        if part.status != 200:
            logger.error("A backup was broken off. %s", part.content.decode().strip())
            if request.transport:  # so that what was sent cannot pass for the whole
                request.transport.abort()
        return response

    async def _next_part(self, ask: seam.ReadPage) -> seam.PagePart:
        if isinstance(answer := await self._driver.ask(ask), seam.PagePart):
            return answer
        assert isinstance(answer, seam.Failed)
        if answer.cause != "fault":
            return seam.PagePart(f"{answer.reason}.\n".encode(), 503)
        logger.error("The page %s failed with %s.", ask.path, answer.reason)
        return seam.PagePart(b"This met a fault in quorumq; see its log.\n", 500)
