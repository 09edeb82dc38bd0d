"""The key workload's calls, over HTTP."""

import secrets

from quorumq.chaos.real.clients import Clients
from quorumq.client.transport import Credentials

ATTEMPT_S = 4


class HttpKeys:
    def __init__(self, clients: Clients) -> None:
        self._clients, self._secret = clients, secrets.token_hex(20)
        self._last_revoked = ""

    async def create_key(self, name: str) -> bool:
        request = {"KeyId": name, "Secret": f"{self._secret}-{name}", "Rights": {"send": ["none"]}}
        async with self._clients.new(ATTEMPT_S) as transport:
            return not (await transport.call("QuorumQ.CreateKey", request))["Unconfirmed"]

    async def use_key(self, name: str) -> None:
        connect = self._clients.with_void_key if name == self._last_revoked else self._clients.new
        async with connect(ATTEMPT_S, Credentials(name, f"{self._secret}-{name}")) as transport:
            await transport.call("ListQueues", {})

    async def revoke_key(self, name: str) -> None:
        self._last_revoked = name
        async with self._clients.new(ATTEMPT_S) as transport:
            await transport.call("QuorumQ.RevokeKey", {"KeyId": name})
