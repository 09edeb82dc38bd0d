"""All that passes between a front and the core. It is plain data, and may cross a socket.

A front has three verbs: make a call, ask a query, and cancel. It numbers each ask with a ticket,
and the core answers that ticket once, or perhaps never if it was cancelled. Both sides hand over
lists of all that is ready.

A front caches sealing keys, access keys, policies and topics. The core sends `CurrentSealingKeys`
and `AccessKeys` unasked, ahead of any answer that needs them. Each call names the revisions of the
access keys, and of the policy or topic, that allowed it. If one is out of date, it gets
`KeysOutdated`, `Policies` or `TopicOutdated` in place of its result.
"""

from collections.abc import Callable
from itertools import count
from typing import Literal, Self

from msgspec import Struct, field

from quorumq.node.keys.changes import KeyChange
from quorumq.node.keys.rights import AccessKey, Rights
from quorumq.node.keys.usage import Traffic
from quorumq.node.queues.commands import Call, Receipt, Unreceive
from quorumq.node.queues.replies import Done, Published, Refused, Results
from quorumq.node.queues.rows import Message, QueueRow, SubscriptionRow, TopicRow
from quorumq.node.sealing.keyring import SealingKeys

HOLD_S = 10.0  # SDKs spend their retries in a fraction of a second, so a call waits out an election
# Of small answers that wait for the link or the driver. Further ones are treated as large.
WAITING_PAYLOAD_BYTES_MAX = 4 << 20
LONG_POLL_GRACE_S = 5.0  # added to the longest wait, this stays inside Celery's limit of 30 s
UNAWAITED = 0  # the ticket of what is sent unasked, and of an ask that needs no answer
DAMAGED = "This node's data is damaged, so it serves nothing until the others have rebuilt it"

_tags = count(100)  # above those of the state machine's replies


class _Tagged(Struct, array_like=True, tag=lambda _name: next(_tags)):
    """A front and its core are always of one release, so tags and fields may change freely."""


class Failed(_Tagged):
    """If the cause is "unavailable", a call may or may not have been applied."""

    reason: str
    cause: Literal["unavailable", "upgrade", "fault"] = "unavailable"

    @classmethod
    def from_fault(cls, exception: BaseException) -> Self:
        """An exception's text could quote a message, so only its type and place are kept."""
        place = exception.__traceback__
        while place and place.tb_next:
            place = place.tb_next
        where = place and f"{place.tb_frame.f_code.co_filename}:{place.tb_lineno}"
        return cls(f"{type(exception).__name__} at {where}", "fault")


class Delivery(Struct, array_like=True, gc=False):
    message: Message
    group: str
    payload: bytes  # empty if it is yet to be read

    def receipt(self, queue_id: int) -> Receipt:
        message = self.message
        return Receipt(queue_id, message.number, message.receive_count, message.received_ms)


class Delivered(_Tagged):
    """What a receive has leased. Only a small answer comes with its payloads."""

    queue: str
    queue_id: int = 0
    deliveries: list[Delivery] = []
    lease_ms: int = 0
    wait_ms: int = 0  # as the caller asked, or else the queue's setting
    held_back_by: str = ""  # as in `replies.Received`

    @property
    def lacks_payloads(self) -> bool:
        return bool(self.deliveries) and not self.deliveries[0].payload

    @property
    def payload_bytes(self) -> int:
        return sum([len(each.payload) for each in self.deliveries])

    def drop_payloads(self) -> None:
        """The front asks for them when it gets that far, as it does for a large answer."""
        for each in self.deliveries:
            each.payload = b""

    def undoing(self) -> Call:
        """The call that returns these messages uncounted, for when no client will get them."""
        return Call(
            Unreceive(self.queue, [each.receipt(self.queue_id) for each in self.deliveries])
        )


class Messages(_Tagged):
    deliveries: list[Delivery]
    has_more: bool = False


class CurrentSealingKeys(_Tagged):
    keys: SealingKeys
    cluster_id: str


class AccessKeys(_Tagged):
    are_required: bool = True  # false with --no-auth
    by_id: dict[str, list[AccessKey]] = {}
    revoked: set[str] = set()
    revision: int = 0
    is_current: bool = False  # otherwise the cluster may have keys that this node does not know
    is_damaged: bool = False  # then that is why


class KeysOutdated(_Tagged):
    """Nothing was done. The caller must be checked again, by the keys sent ahead of this."""


class KeyChanged(_Tagged):
    unconfirmed: list[str]  # the members that have not said that they know of it


class OldSecret(Struct, rename="pascal"):
    until: int  # like all times of a key, in seconds since 1970
    last_used: int | None


class KeySummary(Struct, rename="pascal"):
    id: str
    origin: Literal["cluster", "file"]
    rights: Rights
    last_used: int | None = None  # with any of its secrets
    created: int | None = None
    old_secrets: list[OldSecret] = []
    in_settings_of: list[str] = []  # the nodes that give a file key
    is_revoked: bool = False
    is_suspended: bool = False
    last_hour: Traffic = field(default_factory=Traffic)


class KeySummaries(_Tagged):
    keys: list[KeySummary]


class Policy(Struct, array_like=True, frozen=True):
    revision: int = 0
    text: str = ""


class Policies(_Tagged):
    by_queue: dict[str, Policy]


class Freshness(_Tagged):
    is_current: bool  # otherwise this node's copy is sound, but may be old


class Names(_Tagged):
    names: list[str]


class QueueSummary(Struct, rename="pascal"):
    name: str
    visible: int
    in_flight: int
    delayed: int
    oldest_age_seconds: int | None
    sent: int
    deleted: int
    dead_letter_queue: str | None
    is_dead_letter_queue_missing: bool
    dead_letter_sources: int
    topics: int  # whose subscriptions name it
    arrived: int  # in any way
    left: int  # in any way but a purge
    bytes: int
    backing_off: int  # these are among the delayed
    limit_used: float | None  # the share of MaximumMessages or MaximumBytes, whichever is higher
    paused_at: int | None  # in seconds since 1970
    paused_until: int | None


class QueueDetails(_Tagged):
    row: QueueRow
    summary: QueueSummary


class QueueSummaries(_Tagged):
    page: list[QueueSummary]
    total: int


class TopicOutdated(_Tagged):
    """Nothing was done, as the topic is not what the call was made from."""


class TopicDetails(_Tagged):
    row: TopicRow | None  # None if there is no such topic
    subscriptions: list[SubscriptionRow] = []
    subscription_count: int = 0  # of all, whichever were asked for
    policies: dict[str, str] = {}  # of the queues that those subscriptions name
    machine_version: int = 0  # every member has it


class TopicPolicies(_Tagged):
    by_topic: dict[str, str]  # empty for a topic that has none


class Subscriptions(_Tagged):
    rows: list[SubscriptionRow]  # without their attributes


class SigningKey(_Tagged):
    sealed: bytes  # empty until the first topic is created


class PagePart(_Tagged):
    """Most pages are one part. A later part with another status than 200 breaks the page off."""

    content: bytes
    status: int = 200
    content_type: str = "text/plain; charset=utf-8"
    has_more: bool = False
    headers: dict[str, str] = {}


class Actor(Struct, array_like=True):
    """Who asks for a change, for the audit log."""

    key_id: str  # empty with --no-auth
    address: str
    action: str


class Apply(_Tagged):
    """Put a call in the log, and answer with its result on this node."""

    call: Call
    began_s: float  # by the loop's clock; its deadline and a long poll's wait count from then
    hold_s: float = HOLD_S  # unless it is a long poll
    actor: Actor | None = None  # for a call that is audited


class ChangeKey(_Tagged):
    change: KeyChange
    actor: Actor
    fingerprint: bytes  # of the secret that the actor has shown
    call_id: bytes
    attempt: int


class Cancel(_Tagged):
    """The client has gone. An answer that is already on its way still arrives."""


# The queries read this node's copy. To make that current, apply a `Refresh` first.


class RefreshIfReady(_Tagged):
    """Unlike a `Refresh`, it does not wait for a leader."""


class ReadSealingKeys(_Tagged):
    pass


class ListKeys(_Tagged):
    pass


class ReadPolicies(_Tagged):
    queues: list[str] | None  # None asks for every queue that has one


class ReadQueue(_Tagged):
    queue: str


class ListQueues(_Tagged):
    count: int
    after: str = ""
    prefix: str = ""
    patterns: list[str] | None = None  # of the names that the caller may see
    dead_letter_queue: str = ""  # if given, only its sources are listed


SummaryOrder = Literal["name", "visible", "bytes", "age"]


class SummarizeQueues(_Tagged):
    queue: str  # or empty, for all
    search: str
    patterns: list[str] | None
    hidden: set[str]
    order: SummaryOrder
    offset: int
    count: int


class ReadTopic(_Tagged):
    topic: str
    only_queue: str | None  # whose subscription is wanted; None asks for all


class ReadFeedingTopics(_Tagged):
    """Those with a subscription that names the queue, if only for its dead letters."""

    queue: str


class ListTopics(_Tagged):
    count: int
    after: str
    patterns: list[str] | None


class ListSubscriptions(_Tagged):
    count: int
    after_topic: str
    after_number: int
    patterns: list[str] | None = None  # of the later topics that the caller may see
    is_one_topic: bool = False


class ReadSigningKey(_Tagged):
    pass


class Peek(_Tagged):
    queue: str
    after: int
    count: int


class LookAt(_Tagged):
    queue: str
    number: int
    group: str


class ReadPayloads(_Tagged):
    """The answer leaves out the messages that are gone by now, and may stop short."""

    queue: str
    deliveries: list[Delivery]


class ReadPage(_Tagged):
    """For the pages beside the API. Asked again, it gives the next part."""

    number: int  # the front chooses it, and in the end closes it
    path: str
    arguments: dict[str, str]  # checked, as the caller is
    actor: Actor | None = None  # for a page that is audited
    # Of what the caller may monitor.
    queue_patterns: list[str] | None = None
    topic_patterns: list[str] | None = None


class ClosePage(_Tagged):
    number: int


Query = (
    RefreshIfReady
    | ReadSealingKeys
    | ListKeys
    | ReadPolicies
    | ReadQueue
    | ListQueues
    | SummarizeQueues
    | ReadTopic
    | ReadFeedingTopics
    | ListTopics
    | ListSubscriptions
    | ReadSigningKey
    | Peek
    | LookAt
    | ReadPayloads
    | ReadPage
)
Ask = Apply | ChangeKey | Query | Cancel | ClosePage
Answer = (
    Failed
    | Refused
    | Done
    | Results
    | Delivered
    | Messages
    | CurrentSealingKeys
    | AccessKeys
    | KeysOutdated
    | KeyChanged
    | KeySummaries
    | Policies
    | Freshness
    | Names
    | QueueDetails
    | QueueSummaries
    | Published
    | TopicOutdated
    | TopicDetails
    | TopicPolicies
    | Subscriptions
    | SigningKey
    | PagePart
)
TakeAsks = Callable[[list[tuple[int, Ask]]], None]
TakeAnswers = Callable[[list[tuple[int, Answer]]], None]


def time_limit_s(wait_ms: int, hold_s: float = HOLD_S) -> float:
    return wait_ms / 1000 + LONG_POLL_GRACE_S if wait_ms else hold_s
