"""What the core answers for the pages beside the SQS API. A front has checked the caller."""

import asyncio
import json
from collections.abc import AsyncGenerator, Awaitable
from contextlib import aclosing
from functools import partial

from prometheus_client import CONTENT_TYPE_LATEST

from quorumq.client.endpoints import CLUSTER_HEADER
from quorumq.cluster import operations
from quorumq.cluster.disk.directory import cluster_id
from quorumq.cluster.peers.messages import Change
from quorumq.node import wildcards
from quorumq.node.admin import status
from quorumq.node.admin.front_figures import FrontFigures
from quorumq.node.admin.metrics import Metrics
from quorumq.node.config.settings import Settings
from quorumq.node.core.calls import Unavailable
from quorumq.node.core.core import Core
from quorumq.node.core.crowding import QUEUES_NAMED_MAX
from quorumq.node.core.memory import estimate_bytes
from quorumq.node.core.queries.queue_queries import list_queues
from quorumq.node.core.queries.topic_queries import list_topics
from quorumq.node.offline import backup_file
from quorumq.node.queues.commands import topic_label
from quorumq.node.sealing.publications import CERTIFICATE_PATH, Signer
from quorumq.node.seam import ListQueues, ListTopics, PagePart, ReadPage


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
            await self._core.sealing.read()  # without keys, a restore could not check the secret
            dump = backup_file.parts(self._core.queues.store.dump())
            async with aclosing(operations.read_out(self._host, dump)) as parts:
                first = await anext(parts)
                assert ask.actor  # data leaves from here on, whether or not the backup is finished
                self._core.audit.note(ask.actor, self._host.name, "done")
                yield PagePart(first, has_more=True)
                async for part in parts:
                    yield PagePart(part, has_more=True)
            yield PagePart(b"")
        except operations.Declined as error:
            yield _text(str(error), 409)
        except Unavailable as error:
            yield _text(f"{self._core.explained(error.failure).reason}.", 503)

    async def _whole_page(self, ask: ReadPage) -> PagePart:
        match ask.path:
            case "/healthz":
                return self._naming_the_cluster(_text("ok"))
            case "/readyz":
                is_ready = self._host.ready and self.is_prepared
                why_not = "not ready: damaged" if self._host.damage else "not ready"
                page = _text("ready") if is_ready else _text(why_not, 503)
                return self._naming_the_cluster(page)
            case "/status":
                return self._status(ask)
            case "/metrics":
                return await self._scrape(ask)
            case "/admin/add-member":
                change = Change("add", ask.arguments["name"], ask.arguments["address"])
                await self._audited(ask, operations.change_members(self._host, change))
            case "/admin/remove-member":
                change = Change("remove", ask.arguments["name"])
                await self._audited(ask, operations.change_members(self._host, change))
            case "/admin/transfer-leader":
                name = ask.arguments["name"]
                await self._audited(ask, operations.transfer_leadership(self._host, name))
            case _:
                return self._signing_certificate(ask.path)
        return _json(status.describe(self._host))

    def _signing_certificate(self, path: str) -> PagePart:
        sealed, keyring = (
            self._core.queues.state.tracker.header.signing_key,
            self._core.sealing.keyring(),
        )
        signer = Signer.unseal(sealed, keyring) if sealed and keyring else None
        if signer and path == CERTIFICATE_PATH.format(signer.id):
            return PagePart(signer.certificate, content_type="application/x-pem-file")
        return _text("There is no such certificate.", 404 if self._host.ready else 503)

    def _naming_the_cluster(self, page: PagePart) -> PagePart:
        if founders := self._host.directory.identity.founders:
            page.headers[CLUSTER_HEADER] = cluster_id(founders)
        return page

    def _status(self, ask: ReadPage) -> PagePart:
        report = status.describe(self._host)
        report["certificate"] = status.describe_certificate(self._settings.certificate)
        report["short_of_memory"] = self._core.room.memory.short_members()
        report["crowded_out"] = self._crowded_out(ask)
        report["memory"] = {
            "limit_bytes": self._settings.memory_limit_bytes,
            "state_bytes": estimate_bytes(self._core.queues.state),
            "state_bytes_max": self._settings.host.state_bytes_max,
        }
        report["settings_differ"] = self._core.access.peer_settings.differences
        serving = self._fronts.serving.items()
        report["fronts"] = [
            {"pid": pid, "connections": its.connections.own} for pid, its in serving
        ]
        if report["ready"] and not self.is_prepared:
            reason = "It is creating the declared queues, or taking on a new cluster secret."
            report |= {"ready": False, "why_not_ready": reason}
        return _json(report)

    def _crowded_out(self, ask: ReadPage) -> dict[str, dict[str, object]]:
        """By the resource that is short. A key is told only the names that it may monitor."""
        found: dict[str, dict[str, object]] = {}
        for crowding in self._core.room.crowdings:
            if (margin := crowding.margin()) and (refused := crowding.refused_subjects()):
                named = [subject for subject in refused if _may_monitor(ask, subject)]
                found[crowding.resource.name] = {
                    "member": margin.member,
                    "count": len(refused),
                    "largest": named[:QUEUES_NAMED_MAX],
                }
        return found

    async def _scrape(self, ask: ReadPage) -> PagePart:
        state = self._core.queues.state
        names = list_queues(state, ListQueues(len(state.queues), patterns=ask.queue_patterns)).names
        shown = [state.queues[name] for name in names]
        names = list_topics(
            state, ListTopics(len(state.topics.by_name), "", ask.topic_patterns)
        ).names
        topics = [state.topics.by_name[name] for name in names]
        shows_keys = ask.queue_patterns is None or "*" in ask.queue_patterns
        content = await self._metrics.render(self._core, shown, topics, shows_keys)
        return PagePart(content, content_type=CONTENT_TYPE_LATEST)

    async def _audited(self, ask: ReadPage, change: Awaitable[None]) -> None:
        assert ask.actor
        name, address = ask.arguments["name"], ask.arguments.get("address", "")
        note = partial(self._core.audit.note, ask.actor, name, detail=address)
        try:
            await change
        except (operations.Undecided, asyncio.CancelledError):
            note("unknown")
            raise
        note("done")


def _text(line: str, status_code: int = 200) -> PagePart:
    return PagePart(f"{line}\n".encode(), status_code)


def _json(report: object) -> PagePart:
    return PagePart(json.dumps(report).encode(), content_type="application/json; charset=utf-8")


def _may_monitor(ask: ReadPage, subject: str) -> bool:
    name = subject.removeprefix(topic_label(""))
    patterns = ask.queue_patterns if name == subject else ask.topic_patterns
    return patterns is None or bool(wildcards.any_of(patterns)(name))
