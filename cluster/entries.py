"""What log entries and checkpoints hold. These shapes are on disk: see docs/storage.md."""

from typing import NamedTuple

import msgspec
from msgspec import Struct

ENTRY_BYTES_MAX = 4 << 20
BATCH_BYTES_FULL = 1 << 20  # a batch takes no more commands once it is this large
# A leader of 0.2.0 may add a full batch to a command, and the entry must still fit.
COMMAND_BYTES_MAX = 2816 << 10

VACANT = 0  # the id of a member whose node has not caught up yet
UNKNOWN_MARK = 0  # a mark is an entry's checksum; see raft/history.py

_BATCH, _MEMBERS, _OPENING = b"B", b"M", b"N"  # any other entry is a no-op too


class Member(Struct, frozen=True, array_like=True):
    """A name in the cluster. It is a voter unless its id is VACANT."""

    id: int  # random, and new with each new data directory
    name: str
    address: str


Members = tuple[Member, ...]


class Stamp(Struct, frozen=True, array_like=True):
    """The leader's clocks when it wrote an entry."""

    now_ms: int  # cluster time
    uptime_ms: int  # cluster time without the outages of the whole cluster
    wall_ms: int


class Proposal(Struct, array_like=True, gc=False):
    origin: int  # the node whose caller awaits the result, or 0
    ticket: int
    command: bytes


class Batch(Struct, array_like=True):
    machine_version: int
    stamp: Stamp
    proposals: list[Proposal]


class LogEnd(NamedTuple):
    """A log's last entry. Of two logs, the one with the greater end is the more up to date."""

    term: int
    last: int


class Era(NamedTuple):
    """The entries that one leader wrote in one term, named by the first of them."""

    start: int
    term: int
    mark: int


class Point(Struct, frozen=True, array_like=True):
    index: int
    era: Era


class Position(Struct, frozen=True, array_like=True):
    """The last entry that a state includes."""

    index: int
    term: int
    members: Members
    stamp: Stamp
    machine_version: int = 1
    mark: int = UNKNOWN_MARK  # only a checkpoint has the mark and the eras
    eras: tuple[Era, ...] = ()

    @classmethod
    def initial(cls, founders: Members) -> "Position":
        return cls(1, 0, founders, Stamp(0, 0, 0))

    def refounded(self, founders: Members) -> "Position":
        """Where a new cluster starts with this state. It is past the initial position, so that a
        newcomer must fetch a snapshot."""
        return Position(2, 0, founders, self.stamp, self.machine_version)


def marks_agree(one: int, other: int) -> bool:
    return one == other or UNKNOWN_MARK in (one, other)


def member_named(name: str, members: Members) -> Member | None:
    return next((each for each in members if each.name == name), None)


def voters_in(members: Members) -> set[int]:
    return {member.id for member in members} - {VACANT}


_batches = msgspec.msgpack.Decoder(Batch)


def encode_entry(content: Batch | Members) -> bytes:
    kind = _BATCH if isinstance(content, Batch) else _MEMBERS
    return kind + msgspec.msgpack.encode(content)


def opening_entry(salt: bytes) -> bytes:
    """The no-op that opens a term. The salt tells two leaders of one term apart."""
    return _OPENING + salt


def batch_in(entry: bytes) -> Batch | None:
    return _batches.decode(memoryview(entry)[1:]) if entry.startswith(_BATCH) else None


def members_in(entry: bytes) -> Members | None:
    return msgspec.msgpack.decode(entry[1:], type=Members) if entry.startswith(_MEMBERS) else None
