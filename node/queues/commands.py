"""What the log holds. Tags and field order are on disk: add only at the end, with a default."""

from typing import Any, ClassVar

from msgspec import Struct

from quorumq.client import controls

UNCHECKED = -1
LONG_DELAYS = "MaximumDelaySeconds"  # our own attribute of a standard queue


class _Command(Struct, array_like=True):
    since: ClassVar[int] = 1  # the first machine version that can decode it
    is_audited: ClassVar[bool] = False  # whether the node that was asked logs who made it

    queue: str


class InstallSealingKeys(_Command, tag=1):
    """Has no effect unless the present ones are those that it `replaces`. Its `queue` is empty."""

    wrapped: bytes
    replaces: bytes = b""


class Refresh(_Command, tag=2):
    """Brings a queue up to the entry's time. With no name, it empties purged backlogs instead.

    A read is linearizable once a `Refresh` that was proposed after it arrived has been applied.
    """


class CreateQueue(_Command, tag=3):
    is_audited = True

    attributes: dict[str, str]
    tags: dict[str, str]


class DeleteQueue(_Command, tag=4):
    is_audited = True


class PurgeQueue(_Command, tag=5):
    is_audited = True


class SetAttributes(_Command, tag=6):
    is_audited = True

    attributes: dict[str, str]  # an empty value removes one


class SetTags(_Command, tag=7):
    is_audited = True

    tags: dict[str, str | None]  # None removes one


class AddPermission(_Command, tag=8):
    is_audited = True

    policy_id: str
    statement: dict[str, Any]


class RemovePermission(_Command, tag=9):
    is_audited = True

    label: str


class NewMessage(Struct, array_like=True, gc=False):
    payload: bytes  # sealed; the machine never looks inside
    size: int
    delay_s: int | None = None
    group: str = ""
    deduplication: bytes = b""  # on FIFO queues, a hash of the id or else of the body
    by_content: bool = False


class Send(_Command, tag=10):
    messages: list[NewMessage]


class Receive(_Command, tag=11):
    count: int
    visibility_s: int | None = None
    wait_ms: int | None = None  # the leader does the waiting, before the command is logged
    attempt_id: str = ""


class Receipt(Struct, array_like=True, gc=False, frozen=True):
    queue_id: int
    number: int
    receive_count: int
    received_ms: int


class Unreceive(_Command, tag=12):
    """Takes back a receive whose answer could not be sent."""

    receipts: list[Receipt]


class Delete(_Command, tag=13):
    receipts: list[Receipt]


class ChangeVisibility(_Command, tag=14):
    changes: list[tuple[Receipt, int]]  # with the timeout in seconds
    # Receives that their consumer gives up untried, and that therefore do not count. Entries of
    # version 1 ignore these, as the releases that lack the field do.
    unstarted: list[Receipt] = []


class StartMove(_Command, tag=15):
    is_audited = True

    destination: str  # or empty, for the queue that each message came from
    rate: int | None
    permitted: list[str] | None  # the only queues that the caller may send to


class CancelMove(_Command, tag=16):
    is_audited = True

    task: int


class RemoveMessage(_Command, tag=17):
    """Nothing makes it any more, but an older log may hold it. It is `RemoveMessages` for one."""

    number: int
    group: str


class SetAccessKeys(_Command, tag=18):
    """Its call names the revision that it replaces. Its `queue` is empty."""

    since = 2

    sealed: bytes


class NoteAccessKeysUsed(_Command, tag=19):
    since = 2

    fingerprints: list[bytes]


class InstallSigningKey(_Command, tag=20):
    """Only the first has any effect."""

    since = 2

    sealed: bytes


class TopicCommand(_Command, kw_only=True):
    since = 2

    queue: str = ""  # on disk, every command begins with a queue's name
    topic: str
    revision: int  # for a publish the topic's, and otherwise that of its settings; 0 if it is new


class PutTopic(TopicCommand, tag=21, kw_only=True):
    is_audited = True

    attributes: dict[str, str]
    tags: dict[str, str]


class DeleteTopic(TopicCommand, tag=22, kw_only=True):
    is_audited = True


class PutSubscription(TopicCommand, tag=23, kw_only=True):
    is_audited = True

    target: str  # the queue
    replaces: int  # the subscription's revision, or 0 if it is new
    dead_letter_queue: str
    endpoint: str
    attributes: dict[str, str]
    principal: str
    origin: str


class Unsubscribe(TopicCommand, tag=24, kw_only=True):
    is_audited = True

    target: str
    replaces: int


class Target(Struct, array_like=True, gc=False, frozen=True):
    queue: str
    dead_letter_queue: str = ""  # it gets the copy if the queue cannot
    is_barred: bool = False  # by the queue's policy, or by what the message holds


class NewPublication(Struct, array_like=True):
    id: bytes  # 16 random bytes
    size: int
    group: str = ""
    deduplication: bytes = b""  # on FIFO topics, a hash of the id or else of the body
    payload: bytes = b""  # sealed, and shared by all copies; empty if there are no targets
    targets: list[Target] = []


class Publish(TopicCommand, tag=25, kw_only=True):
    messages: list[NewPublication]
    padding: bytes = b""  # see `limits.LOG_BYTES_PER_COPY`


MessageAddress = tuple[int, str]  # a message's number and group


class RemoveMessages(_Command, tag=26):
    since = 2
    is_audited = True

    addresses: list[MessageAddress]


class MoveMessages(_Command, tag=27):
    """Its other fields are those of `StartMove`."""

    since = 2
    is_audited = True

    addresses: list[MessageAddress]
    destination: str
    permitted: list[str] | None


class SendUnlessDuplicate(Send, tag=28):
    """It has one message, and is refused where a `Send` would pass for an earlier one."""

    since = 2


class SaveQueue(_Command, tag=29):
    """Makes all of its changes, or none."""

    since = 2
    is_audited = True

    is_new: bool
    attributes: dict[str, str]  # as in `SetAttributes`
    tags: dict[str, str | None]  # as in `SetTags`
    dead_letter_attributes: dict[str, str] | None  # to create the queue that `attributes` names


class PauseQueue(_Command, tag=30):
    """For a queue that is paused already, it sets a new end."""

    since = 3
    is_audited = True

    duration_s: int | None


class ResumeQueue(_Command, tag=31):
    since = 3
    is_audited = True


Command = (
    InstallSealingKeys
    | Refresh
    | CreateQueue
    | DeleteQueue
    | PurgeQueue
    | SetAttributes
    | SetTags
    | AddPermission
    | RemovePermission
    | Send
    | Receive
    | Unreceive
    | Delete
    | ChangeVisibility
    | StartMove
    | CancelMove
    | RemoveMessage
    | SetAccessKeys
    | NoteAccessKeysUsed
    | InstallSigningKey
    | PutTopic
    | DeleteTopic
    | PutSubscription
    | Unsubscribe
    | Publish
    | RemoveMessages
    | MoveMessages
    | SendUnlessDuplicate
    | SaveQueue
    | PauseQueue
    | ResumeQueue
)


def topic_label(topic: str) -> str:
    """A name that no queue can have."""
    return f"topic:{topic}"


def subject_of(command: Command) -> str:
    """The name of its queue, or the label of its topic."""
    return command.queue or (
        topic_label(command.topic) if isinstance(command, TopicCommand) else ""
    )


def version_needed(command: Command) -> int:
    """An earlier version would store an attribute of our own, and not heed it."""
    if isinstance(command, CreateQueue | SetAttributes | SaveQueue):
        if any(map(command.attributes.get, controls.NAMES)):
            return 3
        if command.attributes.get(LONG_DELAYS):
            return 2
    return command.since


class Call(Struct, array_like=True):
    command: Command
    id: bytes = b""  # 16 bytes that are the same in every attempt of one call by an SDK
    attempt: int = 0  # as the SDK states it, or 0
    policy_revision: int = UNCHECKED  # of the queue's policy that allowed this call
    access_revision: int = UNCHECKED  # of the access keys that allowed it
