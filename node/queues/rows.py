"""The replicated state, as the rows that a checkpoint stores. All else is an index over them.

Tags and field order are on disk: add only at the end, with a default. Every key comes from one
counter, so keys are never reused and they order rows by age.
"""

from enum import IntEnum, StrEnum
from typing import Protocol

from msgspec import Struct, field

from quorumq.node.queues.shares import stored_key

UNBORN = 1 << 61  # later than any uptime


class Time(Protocol):
    @property
    def now_ms(self) -> int:
        """For visibility, delays and deduplication."""

    @property
    def uptime_ms(self) -> int:
        """For retention: it stands still while the whole cluster is down."""

    @property
    def wall_ms(self) -> int:
        """Only ever reported, since it can be wrong."""


class _Row(Struct, array_like=True, gc=False):
    key: int

    @property
    def number(self) -> int:
        """The front says `number` for a row's key, since there "key" means an access key."""
        return self.key


class Header(_Row, tag=1):
    counter: int = 0
    wrapped_sealing_keys: bytes = b""
    restored: bool = False  # from a backup or a survivor, and no entry has been applied since
    version: int = 1  # the highest machine version of any entry that has been applied
    published: int = 0  # the serial number of the last message that was published
    signing_key: bytes = b""  # for topics' envelopes; sealed


class TaskStatus(StrEnum):
    RUNNING = "RUNNING"
    COMPLETED = "COMPLETED"
    FAILED = "FAILED"
    CANCELLED = "CANCELLED"


class MoveTask(Struct, array_like=True):
    id: int
    destination: str
    rate: int | None
    permitted: list[str] | None
    started_wall_ms: int
    to_move: int
    due_us: int
    moved: int = 0
    status: TaskStatus = TaskStatus.RUNNING
    failure: str = ""


class Totals(Struct, array_like=True):
    sent: int = 0
    received: int = 0
    redelivered: int = 0
    deleted: int = 0
    dead_lettered: int = 0
    # The rest are counted from machine version 2 on.
    expired: int = 0  # by retention, not by a purge
    moved_in: int = 0  # as dead letters, or by a redrive
    moved_out: int = 0  # by a redrive


class QueueRow(_Row, tag=2):
    name: str
    backlog: int  # a purge swaps in a new one
    attributes: dict[str, str]
    tags: dict[str, str]
    created_wall_ms: int
    modified_wall_ms: int
    policy_revision: int = 0
    old_scope_until_ms: int = 0  # a new DeduplicationScope takes effect then
    tasks: list[MoveTask] = field(default_factory=list)  # newest first
    totals: Totals = field(default_factory=Totals)


class LaneRow(_Row, tag=3):
    """The messages of one backlog that have the same group id."""

    backlog: int
    group: str
    turn: int  # the key counter when it was last served, so the lowest has waited longest


class WaitingPage(_Row, tag=4):
    """Some of a lane's messages that have never been delivered, packed as `waiting.FIELDS`."""

    lane: int
    data: bytearray


class State(IntEnum):
    READY = 0
    DELAYED = 1
    IN_FLIGHT = 2


class Lease(IntEnum):
    FRESH = 0
    REPEATED = 1  # a retry got it too, so it must not be taken back
    CHANGED = 2  # by ChangeMessageVisibility


class Message(_Row, tag=5):
    """A message that is delayed, or has been delivered. Its key is its place in the queue."""

    lane: int
    payload: int  # the message's key when it was first sent, or for a topic's copy see `shares.py`
    identity: int  # its MessageId is derived from this
    born_ms: int  # the uptime from which retention counts, or UNBORN during a long delay
    sent_wall_ms: int
    visible_ms: int  # until when it is hidden, or since when it is ready
    state: State = State.READY
    receive_count: int = 0
    received_ms: int = 0
    first_received_wall_ms: int = 0
    lease: Lease = Lease.FRESH
    source: str = ""  # the queue that it was dead-lettered from

    @property
    def payload_key(self) -> int:
        return stored_key(self.payload)


class RecentPage(_Row, tag=6):
    """Packed entries of a `Recent` table."""

    table: int
    bucket: int
    data: bytearray


class AccessRow(_Row, tag=7):
    """The cluster's access keys. Until its first revision it has key 0, and is not stored."""

    revision: int = 0
    sealed: bytes = b""
    last_used_wall_ms: dict[bytes, int] = {}  # by a secret's fingerprint, the longest unused first
    is_suspended: bool = False  # this table is from a backup or a survivor, so none of it works


class TopicTotals(Struct, array_like=True):
    published: int = 0
    # These count copies.
    delivered: int = 0
    dead_lettered: int = 0
    undeliverable: int = 0


class TopicRow(_Row, tag=8):
    name: str
    attributes: dict[str, str] = {}  # without those that have their default
    tags: dict[str, str] = {}
    revision: int = 0  # it changes with all that decides where a message goes
    settings_revision: int = 0  # and this only with the attributes and tags
    totals: TopicTotals = field(default_factory=TopicTotals)


class SubscriptionRow(_Row, tag=9):
    """It is replaced rather than changed."""

    topic: str
    queue: str
    dead_letter_queue: str
    endpoint: str  # the queue's ARN, as it was given
    attributes: dict[str, str]
    principal: str
    origin: str  # how the subscriber reached the cluster, for the URLs in its envelopes
    revision: int


class ShareRow(_Row, tag=10):
    """Its key is that of a payload which more than one message has; see `shares.py`."""

    count: int


Row = (
    Header
    | QueueRow
    | LaneRow
    | WaitingPage
    | Message
    | RecentPage
    | AccessRow
    | TopicRow
    | SubscriptionRow
    | ShareRow
)
