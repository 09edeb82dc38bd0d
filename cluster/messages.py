"""What peers say to each other, as MessagePack."""

from typing import Any, ClassVar, Literal

from msgspec import Struct

from quorumq.cluster.entries import Members, Proposal

WIRE_VERSION = 1
WIRE_VERSION_MIN = 1  # the oldest that this release can also speak

ClockReading = tuple[int, int, int]  # timeline, cluster time, uptime


class Hello(Struct):
    """Opens every link. A map with defaults, so that any release can read any other's."""

    name: str
    wire_version: int
    wire_version_min: int
    machine_version: int = 0
    node_id: int = 0
    listed: tuple[str, ...] = ()  # the names in its --cluster
    founders: Members = ()  # empty until it belongs to a cluster
    seats: tuple[str, ...] = ()  # the names in that cluster now; empty unless it takes part
    has_history: bool = False
    restored: str = ""  # the checksum of the backup that it holds, until it belongs to a cluster
    supersedes: tuple[str, ...] = ()  # the ids of clusters that its own was recovered from


class _Tagged(Struct, array_like=True, tag=True, frozen=True):
    """A peer ignores fields at the end that it does not know, but not a whole message."""

    since: ClassVar[int] = 1  # the first wire version that has it; older peers are not sent it


class Ping(_Tagged, frozen=True):
    ready: bool
    low_on_space: bool
    free_bytes: int = 0
    lag_entries: int = 0  # committed by the leader and not yet applied here


class Raft(_Tagged, frozen=True):
    body: dict[str, Any]
    clock: ClockReading | None


class Forward(_Tagged, frozen=True):
    term: int
    proposals: list[Proposal]


class Withdraw(_Tagged, frozen=True):
    tickets: list[int]


class Dropped(_Tagged, frozen=True):
    """These proposals will never enter the log."""

    tickets: list[int]


class Fetch(_Tagged, frozen=True):
    """Asks for a part of a snapshot; with no digest, for the start of any recent one."""

    digest: bytes
    offset: int


class Chunk(_Tagged, frozen=True):
    digest: bytes  # SHA-256 of the whole snapshot
    size: int
    offset: int
    data: bytes


class Change(_Tagged, frozen=True):
    """An operator's request. It is repeated until it shows in the log, or is refused."""

    kind: Literal["add", "remove", "transfer"]
    name: str  # for a transfer, empty means any follower
    address: str = ""


class ChangeRefused(_Tagged, frozen=True):
    change: Change
    reason: str


Message = Ping | Raft | Forward | Withdraw | Dropped | Fetch | Chunk | Change | ChangeRefused
