"""The pages beside the SQS API: /healthz, /readyz and /status."""

import os
from collections.abc import Callable, Mapping
from typing import Any

from aiohttp import web

from quorumq.cluster.address import Address
from quorumq.cluster.host import Host
from quorumq.node.sqs import authentication
from quorumq.node.sqs.errors import SqsError
from quorumq.node.sqs.rights import Key, Right


class AdminPages:
    def __init__(self, host: Host, listed: Mapping[str, Address], keys: Mapping[str, Key]) -> None:
        self._host, self._listed, self._keys = host, listed, keys
        self.by_path: dict[str, Callable[[web.BaseRequest], web.Response]] = {
            "/healthz": lambda _: web.Response(text="ok\n"),
            "/readyz": self._readiness,
            "/status": self._status,
        }

    def _readiness(self, _: web.BaseRequest) -> web.Response:
        if self._host.ready:
            return web.Response(text="ready\n")
        return web.Response(status=503, text="not ready\n")

    def _status(self, request: web.BaseRequest) -> web.Response:
        self._require(request, Right.MONITOR)
        return web.json_response(self._describe())

    def _require(self, request: web.BaseRequest, right: Right) -> None:
        if not self._keys:
            try:
                authentication.require_local(request)
            except SqsError as error:
                raise web.HTTPForbidden(text=error.message + "\n") from None
            return
        key = authentication.key_from_basic(request, self._keys)
        try:
            key = key or authentication.key_from_signature(request, self._keys)
        except SqsError:
            raise web.HTTPUnauthorized(
                text="Give an access key: as HTTP Basic (id and secret), or as a signature.\n",
                headers={"WWW-Authenticate": 'Basic realm="quorumq", charset="UTF-8"'},
            ) from None
        if not key.has(right):
            raise web.HTTPForbidden(text=f"The access key {key.id} has no right to {right}.\n")

    def _describe(self) -> dict[str, Any]:
        host, replica = self._host, self._host.replica
        status: dict[str, Any] = {"name": host.name, "pid": os.getpid(), "ready": host.ready}
        if replica is None:
            return status | {"role": "follower", "leader": None, "term": 0, "members": []}
        engine = replica.engine
        return status | {
            "role": engine.role,
            "leader": next(
                (each.name for each in engine.members if each.id == engine.leader), None
            ),
            "term": engine.term,
            "members": [
                {
                    "name": member.name,
                    "id": member.id,
                    "address": str(self._listed[member.name]),
                    "connected": member.id == replica.id or member.id in replica.peers,
                }
                for member in sorted(engine.members, key=lambda member: member.name)
            ],
            "log": {
                "first": replica.log.first,
                "checkpoint": replica.checkpoints.saved_index,
                "applied": replica.applied.index,
                "committed": engine.committed,
                "last": replica.log.last,
            },
            "checkpoints": replica.checkpoints.count,
            "snapshots_installed": replica.snapshots_installed,
        }
