"""The replicated state, as the rows that a checkpoint stores. All else is an index over them.

Tags and field order are on disk: add only at the end, with a default. Every key comes from one
counter, so keys are never reused and they order rows by age.
"""

from enum import IntEnum, StrEnum
from typing import Protocol

from msgspec import Struct, field, msgpack, structs

from quorumq.node.queues.shares import stored_key

UNBORN = 1 << 61  # later than any uptime
ESTIMATED_BYTES = 1024  # the size of a message that was stored before machine version 3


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
    over_limit: int = 0  # topics' copies that were stored although the queue was full


class Pause(Struct, array_like=True):
    began_uptime_ms: int
    began_wall_ms: int
    # Both are None if it lasts until a resume.
    until_ms: int | None
    until_wall_ms: int | None


class RateBucket(Struct, array_like=True):
    """How much of its burst a queue had used at a certain time; see `state/rate.py`."""

    used: int = 0
    at_ms: int = 0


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
    pause: Pause | None = None
    past_pauses: list[tuple[int, int]] = []  # from and until which uptime, the oldest first
    bucket: RateBucket = field(default_factory=RateBucket)


class LaneRow(_Row, tag=3):
    """The messages of one backlog that have the same group id."""

    backlog: int
    group: str
    turn: int  # the key counter when it was last served, so the lowest has waited longest


class WaitingPage(_Row, tag=4):
    """Some of a lane's messages that have never been delivered, packed as `waiting.py` says."""

    lane: int
    data: bytearray
    has_sizes: bool = False  # from machine version 3 on


class State(IntEnum):
    READY = 0
    DELAYED = 1
    IN_FLIGHT = 2
    BACKING_OFF = 3  # on disk it is DELAYED, with a `returns_ms`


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
    # These are 0 before machine version 3.
    size: int = 0  # of its body and attributes
    returns_ms: int = 0  # the end of its back-off, which it begins if its timeout ends earlier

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

_encode = msgpack.Encoder().encode


def encode_row(row: Row) -> bytes:
    """There are too many messages and pages to store them anew when a version adds a field.

    So the fields of version 3 are left out while they are unused, which gives the bytes that an
    older release stores. Nor may a row have a value that such a release cannot decode: it would
    take the data for damaged, before it saw that they are of a later version.
    """
    if isinstance(row, Message):
        if row.state is State.BACKING_OFF:
            return _encode(structs.replace(row, state=State.DELAYED))
        if not (row.size or row.returns_ms):
            return _encode_without_last(2, row)
    elif isinstance(row, WaitingPage) and not row.has_sizes:
        return _encode_without_last(1, row)
    return _encode(row)


def _encode_without_last(field_count: int, row: Row) -> bytes:
    return _encode((row.__struct_config__.tag, *structs.astuple(row)[:-field_count]))
