"""Every setting, once. Its flag, variable and key in the config file follow from its name."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import click

from quorumq.client.cli.options import Parsed, matching
from quorumq.cluster.peers.address import Address

CLUSTER_SIZES = (1, 3, 5)
FRONTS_MAX = 16  # the share of memory that each then has still holds two requests of any size
FRONTS_BY_DEFAULT_MAX = 8  # more cannot be fed by one core
MEMORY_LIMIT_BYTES_MIN = 256 << 20
NODE_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,62}")


@dataclass(frozen=True)
class Setting:
    name: str
    type: click.ParamType  # type: ignore[type-arg]
    help: str | None = None
    default: object = None
    required: bool = False

    @property
    def flag(self) -> str:
        return f"--{self.name.replace('_', '-')}"


class ListedMember(NamedTuple):
    """One item of --cluster."""

    name: str
    address: Address  # where its peers connect

    @classmethod
    def parse(cls, item: str) -> Self:
        name, equals, address = (part.strip() for part in item.partition("="))
        if not equals or not NODE_NAME.fullmatch(name):
            raise ValueError(f"{item!r} is not NAME=HOST:PORT, such as n1=10.0.0.1:9325")
        return cls(name, Address.parse(address))


def _path(text: str) -> Path:
    if text == "":
        raise ValueError("it is empty")
    return Path(text).expanduser()


def parse_cluster(given: str) -> dict[str, Address]:
    cluster: dict[str, Address] = {}
    for item in filter(str.strip, given.split(",")):
        name, address = ListedMember.parse(item)
        if name in cluster or address in cluster.values():
            raise ValueError(f"the name or address in {item!r} is listed twice")
        cluster[name] = address
    if len(cluster) not in CLUSTER_SIZES:
        raise ValueError(f"it lists {len(cluster)} nodes, and a cluster has 1, 3 or 5")
    return cluster


class _Bytes(click.IntRange):
    name = "number of bytes"


def _seconds(given: str | float) -> float:
    if not 0 <= float(given) <= 3600:
        raise ValueError(f"{given} is not from 0 to 3600")
    return float(given)


ADDRESS = Parsed("HOST:PORT", Address.parse)
PATH = Parsed("PATH", _path)
_NAME = matching("NAME", NODE_NAME, "a name of letters, digits and _.-")
_LIST = Parsed("NAME=HOST:PORT,...", parse_cluster)
_URL = matching(
    "URL",
    r"https?://[A-Za-z0-9._:\[\]-]+(?!/(?:console|admin|status|metrics|healthz|readyz)(?:/|$))"
    r"(?:/[A-Za-z0-9_~-][A-Za-z0-9._~-]*)*/?",
    "like https://queues.example.com or https://example.com/queues",
)
_ACCOUNT = matching("DIGITS", "[0-9]{12}", "12 digits (in a config file, put them in quotes)")
_REGION = matching("REGION", "[a-z0-9-]{1,40}", "a region such as us-east-1")
_PORT = click.IntRange(1, 65435)

NAME = Setting("name", _NAME, "This node's name in --cluster.", required=True)
DATA = Setting("data", PATH, "Where this node keeps its data.", required=True)
TLS_CERT = Setting("tls_cert", PATH, "Serve HTTPS with this PEM chain. Reloaded when it changes.")
ACCOUNT_ID = Setting("account_id", _ACCOUNT, "The account in queue URLs and ARNs.", "000000000000")
REGION = Setting("region", _REGION, "The region in ARNs.", default="us-east-1")
PUBLIC_URL = Setting("public_url", _URL, "The start of queue URLs.  [default: the request's host]")
MEMORY_LIMIT = Setting(
    "memory_limit_bytes",
    _Bytes(MEMORY_LIMIT_BYTES_MIN),
    "Sends are refused before the node would need more memory than this.  [default: the cgroup's "
    "limit, or the machine's memory]",
)
OF_SERVE = (
    NAME,
    DATA,
    Setting("cluster", _LIST, "The peer address of every node, this one included.", required=True),
    Setting("listen", ADDRESS, "Where clients connect.", default="localhost:9324"),
    Setting("peer_listen", ADDRESS, "Where peers connect.  [default: as in --cluster]"),
    Setting("no_auth", click.BOOL, "Take any credentials, from this machine only."),
    PUBLIC_URL,
    ACCOUNT_ID,
    REGION,
    Setting(
        "fronts",
        click.IntRange(0, FRONTS_MAX),
        "Processes that serve clients, beside the one that has the queues.  [default: one less "
        f"than the usable cores, up to {FRONTS_BY_DEFAULT_MAX}; 0 on two cores or fewer, or with "
        "little memory]",
    ),
    Setting(
        "checkpoint_bytes",
        _Bytes(64 << 10, 1 << 30),
        "How much log leads to a checkpoint.",
        default=32 << 20,
    ),
    Setting(
        "disk_reserve_bytes",
        _Bytes(0),
        "With less free space than this, sends are refused.",
        default=256 << 20,
    ),
    MEMORY_LIMIT,
    Setting(
        "founding_wait",
        Parsed("SECONDS", _seconds),
        "Seconds that an empty node listens for an existing cluster before it founds one.",
        default=3.0,
    ),
    TLS_CERT,
    Setting("tls_key", PATH, "The key of --tls-cert."),
    Setting("log_format", click.Choice(["text", "json"]), default="text"),
)
OF_UP = (
    Setting("nodes", click.Choice(["1", "3", "5"]), "How many nodes to run.", default="3"),
    Setting("port", _PORT, "All nodes share it. The next 100 are theirs too.", default=9324),
    Setting("data", PATH, "Kept between runs.", default="quorumq-data"),
)
# Secrets are never flags, which any user of the machine can read.
SECRET_NAMES = ("cluster_secret", "previous_cluster_secret", "access_key_id", "secret_access_key")
