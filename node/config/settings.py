"""A node's settings, and the checks on how they fit together."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from quorumq.client.cores import usable_cores
from quorumq.cluster.errors import CannotRun
from quorumq.cluster.host import HostSettings
from quorumq.cluster.peers.address import Address
from quorumq.node.config.access_keys import access_keys
from quorumq.node.config.certificate import Certificate
from quorumq.node.config.declarations import (
    ACCOUNT_ID,
    FRONTS_BY_DEFAULT_MAX,
    MEMORY_LIMIT,
    OF_SERVE,
    PUBLIC_URL,
    REGION,
)
from quorumq.node.config.memory_limit import (
    BYTES_PER_DEFAULT_PROCESS,
    MemoryPlan,
    usable_memory_bytes,
)
from quorumq.node.config.sources import Sources
from quorumq.node.definitions import document
from quorumq.node.definitions.model import Definitions
from quorumq.node.front.access.addressing import Addressing, Development
from quorumq.node.front.base.names import Account
from quorumq.node.front.settings import FrontSettings
from quorumq.node.keys.rights import HOW_TO_MAKE_A_KEY, AccessKey

_OR_DEV = "For development, in place of an emulator, run `quorumq dev`."


@dataclass(frozen=True)
class Settings:
    name: str
    data: Path
    listen: Address
    peer_listen: Address
    host: HostSettings
    front: FrontSettings
    keys: Sequence[AccessKey]  # the administrator's comes first; empty with --no-auth
    fronts: int  # with 0, the one front runs in the core's process
    certificate: Certificate | None
    cluster_secrets: Sequence[str]  # the current one and, during a rotation, the previous one
    declared: Definitions
    logs_json: bool
    memory_limit_bytes: int

    @property
    def shared(self) -> dict[str, str]:
        """Beside the keys, these must be the same on every node."""
        account, public_url = self.front.account, self.front.public_url or ""
        return {"account_id": account.id, "region": account.region, "public_url": public_url}

    @property
    def url(self) -> str:
        """Where clients can reach the cluster, for want of a request that would say."""
        is_everywhere = self.listen.host in ("0.0.0.0", "::")
        host = self.host.listed[self.name].host if is_everywhere else self.listen.host
        scheme = "https" if self.certificate else "http"
        return self.front.public_url or f"{scheme}://{Address(host, self.listen.port)}"


def load_settings(sources: Sources) -> Settings:
    given = {setting.name: sources[setting] for setting in OF_SERVE}
    name, cluster, public_url = given["name"], given["cluster"], given["public_url"]
    if name not in cluster:
        raise CannotRun(f"--name is {name!r}, but --cluster lists only {', '.join(cluster)}.")
    if bool(given["tls_cert"]) != bool(given["tls_key"]):
        raise CannotRun("HTTPS needs both --tls-cert and --tls-key.")
    keys = access_keys(sources)
    _check_exposure(keys, given["no_auth"], given["listen"], public_url)
    memory = memory_plan(sources, given["fronts"])
    front = front_settings(sources, memory)
    host = HostSettings(
        listed=cluster,
        checkpoint_bytes=given["checkpoint_bytes"],
        reserve_bytes=given["disk_reserve_bytes"],
        founding_wait_s=given["founding_wait"],
        state_bytes_max=memory.state_bytes,
    )
    return Settings(
        name=name,
        data=given["data"],
        listen=given["listen"],
        peer_listen=given["peer_listen"] or cluster[name],
        host=host,
        front=front,
        keys=list(keys.values()),
        fronts=memory.fronts,
        certificate=Certificate(given["tls_cert"], given["tls_key"]) if given["tls_cert"] else None,
        cluster_secrets=sources.cluster_secrets(),
        declared=document.in_config(sources.file, front.account),
        logs_json=given["log_format"] == "json",
        memory_limit_bytes=memory.limit_bytes,
    )


def memory_plan(sources: Sources, fronts: int | None) -> MemoryPlan:
    limit_bytes = sources[MEMORY_LIMIT] or usable_memory_bytes()
    plan = MemoryPlan(limit_bytes, _fronts(fronts, limit_bytes))
    if sources[MEMORY_LIMIT] and plan.spare_bytes < plan.state_bytes:
        raise CannotRun(
            f"With fronts = {plan.fronts}, a memory_limit_bytes of {limit_bytes} leaves no room "
            "for messages. Raise the limit, or have fewer fronts."
        )
    return plan


def front_settings(
    sources: Sources, memory: MemoryPlan, development: Development | None = None
) -> FrontSettings:
    url = (sources[PUBLIC_URL] or "").rstrip("/")
    account = Account(sources[ACCOUNT_ID], sources[REGION])
    return FrontSettings(
        account,
        url or None,
        Addressing(urlsplit(url).path, development),
        memory.buffer_bytes,
        memory.connection_bytes,
    )


def _fronts(given: int | None, memory_bytes: int) -> int:
    if sys.platform != "linux" and given:
        raise CannotRun("Fronts in processes of their own need Linux. Set --fronts to 0.")
    if given is not None:
        return given
    processes = min(usable_cores(), memory_bytes // BYTES_PER_DEFAULT_PROCESS)
    if processes <= 2 or sys.platform != "linux":
        return 0
    return min(processes - 1, FRONTS_BY_DEFAULT_MAX)


def _check_exposure(
    keys: Mapping[str, AccessKey], no_auth: bool, listen: Address, public_url: str | None
) -> None:
    if keys and no_auth:
        raise CannotRun("An access key is set, and so is --no-auth. Remove one of them.")
    if keys:
        return
    if not no_auth:
        raise CannotRun(
            f"This node needs an access key. {HOW_TO_MAKE_A_KEY} To serve only this machine, "
            f"with no key, pass --no-auth. {_OR_DEV}"
        )
    if public_url or not listen.is_loopback:
        raise CannotRun(
            f"--no-auth serves only this machine, so {public_url or listen} needs an access key "
            f"instead. {HOW_TO_MAKE_A_KEY} {_OR_DEV}"
        )
