"""What replication asks of the application, and of the world around it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from random import Random
from typing import Any, Protocol, TypeVar

from quorumq.cluster.alarms import Alarms
from quorumq.cluster.entries import Members, Position, Proposal, Stamp
from quorumq.cluster.peers.messages import Message
from quorumq.cluster.space import Space

NEVER = float("-inf")  # as a monotonic time, it is before any other

T = TypeVar("T")


class Snapshot(Protocol):
    """Another node's state, loaded and ready to replace this node's. The steps come in order."""

    @property
    def position(self) -> Position: ...

    def make_room(self, reuse_payloads: bool) -> int:
        """Off the loop: free the payloads that will not be kept. Return what `store` needs."""

    def store(self) -> None:
        """Off the loop: make it the checkpoint, durably."""

    def adopt(self) -> None:
        """Make it the machine's state."""


class Store(Protocol):
    """A machine's checkpoint: a small state, and the payloads that it names by key."""

    is_tight: bool  # while set, checkpoints give back to the disk all that they do not use
    defers_payloads: bool  # while set and any is lacking, new payloads count as lacking too
    alarms: Alarms

    @property
    def stored_bytes(self) -> int:
        """Without what it could give back to the disk. It is 0 while that is not known."""

    @property
    def lacking(self) -> int:
        """How many payloads the checkpoint names and does not hold."""

    @property
    def digest(self) -> int:
        """The checkpoint's digest, while none is being saved. Whole nodes agree on it."""

    def repair(self) -> None:
        """Make durable all that an earlier process wrote, whether or not its fsync succeeded."""

    def saved(self) -> None:
        """The job from `Machine.freeze` has ended."""

    def export_state(self, chunk_bytes: int) -> list[bytes]:
        """Off the loop: verify and return the checkpoint without its payloads."""

    def lacking_keys(self, after: int, count: int) -> list[int]:
        """Off the loop: the next `count` keys whose payloads are lacking, in order."""

    def store_payloads(self, payloads: dict[int, bytes]) -> None:
        """Off the loop, even beside a checkpoint: keep those that are lacking, durably."""

    def scrub(self, bytes_max: int) -> bool:
        """Off the loop: verify the next part of the checkpoint. Say whether it was the last."""

    def recount(self) -> bool:
        """Off the loop: verify all of it, and correct the digest. Say whether that was wrong."""


class Machine(Protocol):
    """A deterministic state machine. It needs no payload to apply a command.

    Methods run on the loop unless they say otherwise.
    """

    version: int

    @property
    def store(self) -> Store: ...

    def begin(self, stamp: Stamp, version: int) -> None:
        """An entry's commands follow, and must behave as this machine version defines them."""

    def apply(self, command: bytes, awaited: bool) -> object:
        """Return the result. It is only looked at if `awaited`, on the node that was asked."""

    def wants_checkpoint(self) -> bool:
        """Is there reason for a checkpoint, however short the log?"""

    def freeze(self, position: Position) -> Callable[[], None]:
        """Set the unsaved changes aside. Return a job that saves them, off the loop."""

    def load_state(self, chunks: list[bytes]) -> Snapshot:
        """Off the loop: load what another node has exported."""

    def read_payloads(
        self, keys: list[int], bytes_max: int
    ) -> Callable[[], tuple[int, dict[int, bytes]]]:
        """Return a job that gives how many of the keys fit, and the payloads found for those."""


class StoredMachine(Machine, Protocol):
    """What a host asks beyond that, to keep the checkpoint on a real disk."""

    def create(self, position: Position) -> None:
        """Write the checkpoint of an empty state."""

    def refound(self, founders: Members) -> Position:
        """Make the restored checkpoint the first of a new cluster. Safe to repeat."""

    def open(self) -> Position:
        """Verify and load the checkpoint, changing none of its data."""

    def close(self) -> None: ...


class Gate(Protocol):
    """Decides, on the leader, which commands enter the log and which wait. Never replicated."""

    def admit(self, proposals: list[Proposal], stamp: Stamp, is_ahead: bool) -> list[Proposal]:
        """Return the next entry's commands.

        The whole log is applied or, if `is_ahead`, all but the last commands that this returned.
        """

    def give_up(self, now_ms: int) -> list[Proposal]:
        """Remove and return the proposals that are refused, or have waited long enough."""

    def next_release_ms(self) -> int | None:
        """When `admit` will let in a waiting proposal, if only time is lacking."""

    def withdraw(self, origin: int, ticket: int) -> bool: ...
    def forget(self, origin: int) -> None: ...
    def clear(self) -> None: ...


class Network(Protocol):
    """Each link delivers in order, after any delay, or breaks."""

    def send(self, peer: int, message: Message) -> None: ...
    def has_room(self, peer: int) -> bool: ...


class Background(Protocol):
    def __call__(self, job: Callable[[], T], done: Callable[[T], Any]) -> None:
        """Run `job` off the loop, then `done` on it. If the job fails, the node stops."""


@dataclass(frozen=True)
class World:
    """Everything that is not deterministic, so that a simulator can replace it."""

    monotonic: Callable[[], float]
    wall: Callable[[], float]
    random: Random
    network: Network
    background: Background
    sync_off_loop: Background  # for the log's fsyncs, which must wait for no other job
    turn_after: Callable[[float], None]  # asks for a turn in so many seconds
    space: Space = field(default_factory=Space)
    observe: Callable[[str, float], None] = lambda _event, _seconds: None
