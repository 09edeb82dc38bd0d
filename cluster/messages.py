"""What peers say to each other, as MessagePack."""

from typing import Any

from msgspec import Struct

from quorumq.cluster.entries import Members, Proposal

WIRE_VERSION = 1


class Hello(Struct):
    """Opens every link. A map, so that any version can read another's `wire_version`."""

    wire_version: int
    name: str
    node_id: int
    listed: list[str]  # the names in its --cluster
    founders: Members  # empty until it belongs to a cluster


class _Tagged(Struct, array_like=True, tag=True):
    pass


class Ping(_Tagged):
    pass


class Raft(_Tagged):
    body: dict[str, Any]
    clock: tuple[int, int] | None  # the sender's cluster time and uptime, if it knows them


class Forward(_Tagged):
    term: int
    proposals: list[Proposal]


class Withdraw(_Tagged):
    tickets: list[int]


class Dropped(_Tagged):
    """These proposals will never enter the log."""

    tickets: list[int]


class Fetch(_Tagged):
    """Asks for a part of a snapshot; with no digest, for the start of any recent one."""

    digest: bytes
    offset: int


class Chunk(_Tagged):
    digest: bytes  # SHA-256 of the whole snapshot
    size: int
    offset: int
    data: bytes


Message = Ping | Raft | Forward | Withdraw | Dropped | Fetch | Chunk
