"""What the core answers for the pages beside the SQS API. A front has checked the caller."""

import json
from collections.abc import AsyncGenerator
from contextlib import aclosing

from prometheus_client import CONTENT_TYPE_LATEST

from quorumq.cluster import operations
from quorumq.cluster.peers.messages import Change
from quorumq.node.admin import status
from quorumq.node.admin.front_figures import FrontFigures
from quorumq.node.admin.metrics import Metrics
from quorumq.node.config.settings import Settings
from quorumq.node.core import backup_file
from quorumq.node.core.calls import Unavailable
from quorumq.node.core.core import Core
from quorumq.node.front.access.rights import Right
from quorumq.node.seam import PagePart, ReadPage


class PageContents:
    def __init__(
        self, core: Core, settings: Settings, metrics: Metrics, fronts: FrontFigures
    ) -> None:
        self.is_prepared = False  # set once the node has done what comes before readiness
        self._core, self._host = core, core.host
        self._settings, self._metrics, self._fronts = settings, metrics, fronts

    async def make(self, ask: ReadPage) -> AsyncGenerator[PagePart, None]:
        try:
            if ask.path != "/admin/backup":
                yield await self._whole_page(ask)
                return
            await self._core.keys.read()  # without keys, a restore could not check the secret
            await self._core.refresh()
            dump = backup_file.parts(self._core.queues.store.dump())
            async with aclosing(operations.read_out(self._host, dump)) as parts:
                async for part in parts:
                    yield PagePart(part, has_more=True)
            yield PagePart(b"")
        except operations.Declined as error:
            yield _text(str(error), 409)
        except Unavailable as error:
            yield _text(f"{error}.", 503)

    async def _whole_page(self, ask: ReadPage) -> PagePart:
        match ask.path:
            case "/healthz":
                return _text("ok")
            case "/readyz":
                is_ready = self._host.ready and self.is_prepared
                return _text("ready") if is_ready else _text("not ready", 503)
            case "/status":
                return self._status()
            case "/metrics":
                return await self._scrape(ask.arguments["key_id"])
            case "/admin/add-member":
                await self._change(Change("add", ask.arguments["name"], ask.arguments["address"]))
            case "/admin/remove-member":
                await self._change(Change("remove", ask.arguments["name"]))
            case "/admin/transfer-leader":
                await operations.transfer_leadership(self._host, ask.arguments["name"])
        return _json(status.describe(self._host))

    def _status(self) -> PagePart:
        report = status.describe(self._host)
        report["certificate"] = status.describe_certificate(self._settings.certificate)
        serving = self._fronts.serving.items()
        report["fronts"] = [
            {"pid": pid, "connections": its.connections.own} for pid, its in serving
        ]
        if report["ready"] and not self.is_prepared:
            reason = "It is creating the declared queues, or taking on a new cluster secret."
            report |= {"ready": False, "why_not_ready": reason}
        return _json(report)

    async def _scrape(self, key_id: str) -> PagePart:
        key = next((each for each in self._settings.front.keys if each.id == key_id), None)
        queues = self._core.queues.state.queues.values()
        shown = [queue for queue in queues if key is None or key.may(Right.MONITOR, queue.name)]
        content = await self._metrics.render(self._host, shown)
        return PagePart(content, content_type=CONTENT_TYPE_LATEST)

    async def _change(self, change: Change) -> None:
        await self._core.refresh()  # or an old list of members could pass for the new one
        await operations.change_members(self._host, change)


def _text(line: str, status_code: int = 200) -> PagePart:
    return PagePart(f"{line}\n".encode(), status_code)


def _json(report: object) -> PagePart:
    return PagePart(json.dumps(report).encode(), content_type="application/json; charset=utf-8")
