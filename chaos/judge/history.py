"""What the clients of a run saw and what was done to the cluster, as lines of JSON.

Times are seconds since the run began, all on one clock.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

Action = Literal["send", "receive", "delete", "change"]
KeyAction = Literal["create", "use", "revoke"]
Outcome = Literal["ok", "failed", "unknown"]
QueueRole = Literal["parked", "standard", "fifo", "source", "dead", "left", "right", "paced"]
SUBSCRIBERS: tuple[QueueRole, ...] = ("left", "right")  # of the one topic
# A publish is recorded as a send to each, of a token that ends in this and the queue's name.
COPY_MARK = "@"


class _Event(Struct, tag=str.lower, omit_defaults=True):
    pass


class Item(Struct, omit_defaults=True):
    token: str  # the start of the body, and unique to one message
    checksum: int = 0  # of the body as it was sent or received
    message_id: str = ""
    group: str = ""
    receive_count: int = 0


class Start(_Event):
    description: str
    retry_window_s: int = 120
    records_faults: bool = False  # then nothing else has been done to the cluster


class Call(_Event):
    """One call with its retries. A failed call did nothing; an unknown one may have applied."""

    action: Action
    queue: QueueRole
    began: float
    ended: float
    outcome: Outcome
    items: list[Item]
    visibility_s: int = 0


class KeyCall(_Event):
    """A call about an access key, or with one. A use has failed if the key was refused."""

    action: KeyAction
    key: str
    began: float
    ended: float
    outcome: Outcome
    is_confirmed: bool = False  # every node said that it knew of the creation


class PauseCall(_Event):
    """It pauses the queue "paced" for so many seconds, or with 0 resumes it."""

    seconds: int
    began: float
    ended: float
    outcome: Outcome


class ErrandRun(_Event):
    """One use of a feature that checks its own result. It has failed if that was wrong."""

    name: str
    began: float
    ended: float
    outcome: Outcome
    detail: str = ""


class Refusal(_Event):
    """One attempt of a call got a status of 500 or more."""

    at: float
    status: int
    answer: str


class Usage(_Event):
    at: float
    node: str
    memory_bytes: int
    objects: int  # the blocks that Python has allocated in the core
    disk_bytes: int


class Fault(_Event):
    kind: str
    detail: str
    began: float
    ended: float
    restarts: bool = False  # it may restart every node that knows the cluster's time
    wrong_clock: bool = False


class Leader(_Event):
    at: float
    name: str
    term: int


class Crash(_Event):
    """A node ended, or found damage, when nothing had been done to it."""

    at: float
    detail: str


class Divergence(_Event):
    """A node logged that replicas differ, when nothing had been done to the data of either."""

    node: str
    line: str


class FalseAlarm(_Event):
    """A node logged that a check was wrong, when nothing had been done to its data."""

    node: str
    line: str


class BacklogRead(_Event):
    """A backlog that was kept through the faults has been read to its end."""

    count: int
    lost: list[str]  # tokens
    altered: list[str]


class End(_Event):
    at: float
    stuck: str = ""  # what the cluster failed to do once it was healed
    digests: dict[str, str] = {}  # of each replica's state


Event = (
    Start
    | Call
    | KeyCall
    | PauseCall
    | ErrandRun
    | Refusal
    | Usage
    | Fault
    | Leader
    | Crash
    | Divergence
    | FalseAlarm
    | BacklogRead
    | End
)


class BadHistory(Exception):
    pass


def write(path: Path, events: Iterable[Event]) -> None:
    path.write_bytes(msgspec.json.Encoder().encode_lines(list(events)))


def read(path: Path) -> list[Event]:
    events, decode = [], msgspec.json.Decoder(Event).decode
    with path.open(encoding="utf-8-sig", errors="replace") as lines:
        for number, line in enumerate(lines, 1):
            try:
                if line.strip():
                    events.append(decode(line))
            except ValueError as error:
                raise BadHistory(f"Line {number} of {path} is not an event: {error}.") from None
    if not any(isinstance(event, End) for event in events):
        raise BadHistory(f"{path} has no end, so the run was not drained and cannot be judged.")
    return events
