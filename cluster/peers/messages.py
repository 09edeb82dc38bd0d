"""What peers say to each other, as MessagePack."""

from typing import Any, ClassVar, Literal, NamedTuple

from msgspec import Struct, field

from quorumq.cluster.entries import Members, Point, Proposal

WIRE_VERSION = 2
WIRE_VERSION_MIN = 2  # the oldest that this release can also speak

Body = dict[str, Any]  # a message in pysyncobj's form, with a `type` and a `term`


class ClockReading(NamedTuple):
    timeline: int  # the term in which the wall clock was last asked; see raft/clock.py
    now_ms: int
    uptime_ms: int


class Hello(Struct):
    """Opens every link. It is a map with defaults, so that any release can read any other's."""

    name: str
    wire_version: int
    wire_version_min: int
    machine_version: int = 0
    node_id: int = 0
    listed: tuple[str, ...] = ()  # the names in its --cluster
    founders: Members = ()  # empty until it belongs to a cluster
    members: tuple[str, ...] = field(default=(), name="seats")  # empty unless it takes part
    has_history: bool = False
    restored: str = ""  # the checksum of the backup that it holds, until it belongs to a cluster
    supersedes: tuple[str, ...] = ()  # the ids of clusters that its own was recovered from
    address: str = ""  # its own, in its --cluster


class _Tagged(Struct, array_like=True, tag=True, frozen=True):
    """A peer skips unknown fields at the end of a message, but cannot skip an unknown message."""

    # The first wire version that has it. Older peers are not sent it.
    since: ClassVar[int] = WIRE_VERSION_MIN


class Ping(_Tagged, frozen=True):
    ready: bool
    low_on_space: bool
    free_bytes: int = 0
    lag_entries: int = 0  # committed by the leader and not yet applied here
    sync_s: float = 0  # how long its log takes to sync, or 0 if that is not known
    is_behind: bool = False  # it is catching up, so the cluster does not wait for its disk
    why_not_ready: str = ""
    follower_lags: dict[str, int] = {}  # from a leader: committed entries that each one lacks
    note: bytes = b""  # from the program that runs the log, to the same program on its peers
    state_bytes_max: int = 0  # the memory that it has for the machine's state, or 0 if unknown
    reserve_bytes: int = 0  # of its disk, or 0 if unknown
    stored_bytes: int = 0  # what its checkpoint holds, or 0 if unknown


class Raft(_Tagged, frozen=True):
    body: Body
    clock: ClockReading | None


class Forward(_Tagged, frozen=True):
    term: int
    proposals: list[Proposal]


class Withdraw(_Tagged, frozen=True):
    tickets: list[int]


class Dropped(_Tagged, frozen=True):
    """These proposals will never enter the log."""

    tickets: list[int]


class FetchState(_Tagged, frozen=True):
    """Asks for a chunk of a snapshot. If the transfer is unknown, the answer is a first chunk."""

    transfer: int
    number: int


class StateChunk(_Tagged, frozen=True):
    transfer: int
    number: int
    count: int
    data: bytes


class FetchPayloads(_Tagged, frozen=True):
    ticket: int
    keys: list[int]
    bytes_max: int  # the first payload is sent even if it is larger


class Payloads(_Tagged, frozen=True):
    ticket: int
    covered: int  # how many of the keys, from the first on, this answers for
    found: dict[int, bytes]


class Introduction(_Tagged, frozen=True):
    """Where the sender's log stands as a link opens."""

    last: int
    committed: Point


class WentBack(_Tagged, frozen=True):
    """The receiver once held a committed entry that its introduction lacks."""

    held: int
    introduced: Introduction


class Digests(_Tagged, frozen=True):
    """The digests of the sender's latest checkpoints. They replace those that it sent before."""

    by_index: dict[int, int]
    is_recounted: bool = False  # since they began to differ from a peer's


class Change(_Tagged, frozen=True):
    """An operator's request. It is repeated until it shows in the log, or is refused."""

    kind: Literal["add", "remove", "transfer"]
    name: str  # for a transfer, empty means any follower
    address: str = ""


class ChangeRefused(_Tagged, frozen=True):
    change: Change
    reason: str


Message = (
    Ping
    | Raft
    | Forward
    | Withdraw
    | Dropped
    | FetchState
    | StateChunk
    | FetchPayloads
    | Payloads
    | Introduction
    | WentBack
    | Digests
    | Change
    | ChangeRefused
)
