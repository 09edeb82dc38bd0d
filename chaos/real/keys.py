"""The key workload's calls, over HTTP."""

import secrets

from quorumq.chaos.real.probes import ADMINISTRATOR
from quorumq.client.transport import Credentials, Transport


class HttpKeys:
    def __init__(self, endpoints: list[str]) -> None:
        self._endpoints, self._secret = endpoints, secrets.token_hex(20)

    async def create_key(self, name: str) -> bool:
        request = {"KeyId": name, "Secret": f"{self._secret}-{name}", "Rights": {"send": ["none"]}}
        async with self._transport(ADMINISTRATOR) as transport:
            return not (await transport.call("QuorumQ.CreateKey", request))["Unconfirmed"]

    async def use_key(self, name: str) -> None:
        async with self._transport(Credentials(name, f"{self._secret}-{name}")) as transport:
            await transport.call("ListQueues", {})

    async def revoke_key(self, name: str) -> None:
        async with self._transport(ADMINISTRATOR) as transport:
            await transport.call("QuorumQ.RevokeKey", {"KeyId": name})

    def _transport(self, credentials: Credentials) -> Transport:
        """A new one begins at any node."""
        return Transport(self._endpoints, credentials, attempt_s=4, patience_s=15)
