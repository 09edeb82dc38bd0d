"""What replication asks of the application, and of the world around it."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from random import Random
from typing import Any, Protocol, TypeVar

from quorumq.cluster.entries import Position, Proposal, Stamp
from quorumq.cluster.messages import Message

T = TypeVar("T")


class Machine(Protocol):
    """A deterministic state machine, with its checkpoint. Methods run on the loop unless noted."""

    version: int

    def begin(self, stamp: Stamp, version: int) -> None:
        """An entry's commands follow. They must do what they did in this version."""

    def apply(self, command: bytes, awaited: bool) -> object:
        """Return the result. It is only looked at if `awaited`, on the node that was asked."""

    def wants_checkpoint(self) -> bool:
        """Is there reason for a checkpoint, however short the log?"""

    def freeze(self, position: Position) -> Callable[[], None]:
        """Set the unsaved changes aside. Return a job that saves them, off the loop."""

    def saved(self) -> None:
        """The job from `freeze` has ended."""

    def checkpoint_bytes(self) -> int: ...

    def export(self, name: str) -> None:
        """Off the loop: copy the checkpoint to this file of the snapshot folder, and verify it."""

    def prepare(self, name: str) -> tuple[Position, Callable[[], None]]:
        """Off the loop: verify and load an exported file. The function installs it, durably."""


class Gate(Protocol):
    """Decides, on the leader, which commands enter the log and which wait. Never replicated."""

    def admit(self, proposals: list[Proposal], stamp: Stamp) -> list[Proposal]:
        """Return the next entry's commands. The whole log is applied when this is called."""

    def give_up(self, now_ms: int) -> list[Proposal]:
        """Remove and return the proposals that have waited long enough."""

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
    free_bytes: Callable[[], int] = lambda: sys.maxsize
    observe: Callable[[str, float], None] = lambda _event, _seconds: None
