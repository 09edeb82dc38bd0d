"""Moves one queue's messages: receive there, send here, and only then delete there.

A kill between those steps leaves the message at the source, and perhaps a copy here. A FIFO copy's
deduplication id comes from the source's message id, so a repeat is dropped, and nothing else is.
"""

import contextlib
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, TypeVar

from quorumq.client import Refused, Unreachable
from quorumq.client.controls import IN_FLIGHT_MAX, PAUSED_AT, RATE_MAX
from quorumq.client.messages import Counts
from quorumq.node.moving_in.admission import Admission, NotAdmitted, Terms
from quorumq.node.moving_in.copies import Copy, Wire, copies_of, in_batches
from quorumq.node.moving_in.emptiness import HIDDEN_S, Emptiness
from quorumq.node.moving_in.source import Source, SourceError, SourceQueue, Trouble
from quorumq.node.moving_in.translation import link_of
from quorumq.node.queues.attributes import is_fifo

_PAUSE_S = {Trouble.PASSING: 1.0, Trouble.GONE: 5.0, Trouble.LASTING: 5.0}
_DELETES_AFTER_A_STOP = 3
_FAILURES = (SourceError, NotAdmitted, Refused, Unreachable)
_WAITS_FOR_A_MESSAGE = (
    "It waits for a message that cannot come. Further receives would make that a dead letter at "
    "the source, and its group would overtake it."
)
_PAUSED = "It is paused at the source. Its messages come once it is resumed there."

T = TypeVar("T")


@dataclass
class Migration:
    """What the movers of all queues share."""

    source: Source
    admission: Admission
    counter_lag_s: int
    stopping: threading.Event = field(default_factory=threading.Event)
    # Both are by message id, which stays the same when the source dead-letters a message.
    # Messages that the cluster will not take, each with its queue and the reason.
    refused: dict[str, tuple[str, str]] = field(default_factory=dict)
    # Messages that the cluster has and the source has not yet deleted, each with its queue and that
    # queue's dead-letter queue. One that comes again from either is not sent a second time.
    undeleted: dict[str, tuple[str, str]] = field(default_factory=dict)


class Problem(NamedTuple):
    text: str  # without the queue's name, so that queues with the same can be listed together
    cause: Trouble
    since_s: float
    is_of_the_source: bool


class QueueMover:
    """Several threads may take turns at once, unless the queue is FIFO."""

    def __init__(self, queue: SourceQueue, migration: Migration) -> None:
        self.name, self.moved = queue.name, 0
        self.problem: Problem | None = None
        self.in_hand_since_s: float | None = None  # while it is passing messages on
        self.emptiness = Emptiness(Counts.of(queue.attributes), migration.counter_lag_s)
        self.emptiness.is_paced = _is_paced(queue.attributes)
        self._is_paused = PAUSED_AT in queue.attributes
        self._queue, self._migration, self._source = queue, migration, migration.source
        self._began_ms = migration.source.now_ms()
        self._terms: Terms | None = None
        link = link_of(queue)
        self._dead_letter_queue = link.queue if link else ""
        self._refusing_size: int | None = None  # the queue's limit, while a FIFO message blocks it
        self._lock = threading.Lock()

    @property
    def copied_but_not_deleted(self) -> int:
        """A delete whose answer was lost may have worked, which only an empty queue shows."""
        if self.emptiness.is_empty:
            return 0
        return sum(name == self.name for name, _ in self._migration.undeleted.values())

    @property
    def is_source_failing(self) -> bool:
        return bool(self.problem and self.problem.is_of_the_source)

    def take_turn(self, count: int, wait_s: int) -> int:
        """Return how many messages the source gave."""
        try:
            self._require_unpaused()
            terms = self._terms = self._terms or self._check_both_ends()
            answer = self._source.call(
                "receive_message",
                self._queue,
                MaxNumberOfMessages=count,
                WaitTimeSeconds=wait_s,
                VisibilityTimeout=HIDDEN_S,
                AttributeNames=["All"],
                MessageAttributeNames=["All"],
            )
            messages = answer.get("Messages", [])
            self.in_hand_since_s = time.monotonic()
            try:
                self._note_moved(self._pass_on(messages, terms) if messages else [])
            finally:
                self.in_hand_since_s = None
            if self.emptiness.is_count_due():
                self._count()
        except _FAILURES as error:
            if (cause := self._note_problem(error)) is Trouble.LASTING:
                self._terms = None
            self._migration.stopping.wait(_PAUSE_S[cause])
            return 0
        self.problem = None
        return len(messages)

    def count_once_more(self) -> None:
        with contextlib.suppress(SourceError):
            self._count()

    def _check_both_ends(self) -> Terms:
        """Each receive counts toward the source's limit, so none is made in vain."""
        terms = self._migration.admission.first_terms(self.name)
        if terms.size_max == self._refusing_size:
            raise NotAdmitted(_WAITS_FOR_A_MESSAGE)
        self._source.check_deleting(self._queue)
        return terms

    def _require_unpaused(self) -> None:
        if self._is_paused:
            self._count()
        if self._is_paused and any(self.emptiness.counts):
            raise NotAdmitted(_PAUSED)

    def _count(self) -> None:
        asked_at = time.monotonic()
        attributes = self._source.attributes(self._queue)
        # A message that cannot come stays visible, and waiting for that would never end.
        has_refused = any(name == self.name for name, _ in self._migration.refused.copy().values())
        with self._lock:
            self._is_paused = PAUSED_AT in attributes
            self.emptiness.is_paced = _is_paced(attributes) and not has_refused
            self.emptiness.note_counts(Counts.of(attributes), asked_at)

    def _pass_on(self, messages: list[Wire], terms: Terms) -> list[Wire]:
        """Return those that have left the source."""
        terms = self._terms = self._persist(partial(self._migration.admission.renew, terms))
        unsent = [each for each in messages if not self._is_copied(each)]
        copies, refusals = copies_of(unsent, is_fifo(self.name), terms.size_max)
        for message_id, reason in refusals.items():
            self._migration.refused[message_id] = self.name, reason
        if refusals and is_fifo(self.name) and self._dead_letter_queue:
            self._terms, self._refusing_size = None, terms.size_max
        for batch in in_batches(copies, terms.batch_count_max, terms.batch_bytes_max):
            self._send(batch, terms)
        return self._delete(list(filter(self._is_copied, messages)))

    def _is_copied(self, message: Wire) -> bool:
        return self.name in self._migration.undeleted.get(message["MessageId"], ())

    def _send(self, batch: Sequence[Copy], terms: Terms) -> None:
        entries = [copy.entry | {"Id": str(number)} for number, copy in enumerate(batch)]
        results = self._persist(partial(self._migration.admission.send, terms, entries))
        for each in results.get("Failed", ()):
            self._migration.refused[batch[int(each["Id"])].message_id] = self.name, each["Message"]
        for each in results.get("Successful", ()):
            message_id = batch[int(each["Id"])].message_id
            self._migration.undeleted[message_id] = self.name, self._dead_letter_queue
            self._migration.refused.pop(message_id, None)

    def _delete(self, messages: list[Wire]) -> list[Wire]:
        """One that cannot be deleted, as when its handle has expired, comes again."""
        if not messages:
            return []
        entries = [
            {"Id": str(number), "ReceiptHandle": each["ReceiptHandle"]}
            for number, each in enumerate(messages)
        ]
        delete = partial(self._source.call, "delete_message_batch", self._queue, Entries=entries)
        deleted = [
            messages[int(each["Id"])] for each in self._persist(delete).get("Successful", ())
        ]
        for each in deleted:
            self._migration.undeleted.pop(each["MessageId"], None)
        return deleted

    def _persist(self, step: Callable[[], T]) -> T:
        """Messages that are in hand wait out an outage here, which costs them no more receives."""
        stopping, last_tries = self._migration.stopping, _DELETES_AFTER_A_STOP
        while True:
            try:
                return step()
            except (SourceError, Unreachable) as error:
                cause = self._note_problem(error)
                if cause is not Trouble.PASSING:
                    raise
                if stopping.wait(_PAUSE_S[cause]):
                    # Only a delete is worth holding up a stop, as it saves a duplicate.
                    if isinstance(error, Unreachable) or not last_tries:
                        raise
                    last_tries -= 1

    def _note_moved(self, messages: list[Wire]) -> None:
        sent_ms = [int(each.get("Attributes", {}).get("SentTimestamp", 0)) for each in messages]
        old = sum(each <= self._began_ms for each in sent_ms)
        with self._lock:
            self.moved += len(messages)
            self.emptiness.note_answer(old, new=len(messages) - old)

    def _note_problem(self, error: Exception) -> Trouble:
        if not isinstance(error, SourceError):
            text = str(error)
            cause = Trouble.PASSING if isinstance(error, Unreachable) else Trouble.LASTING
        elif error.cause is not Trouble.GONE:
            text, cause = f"At the source: {error.reason}", error.cause
        elif self._is_unlisted():
            text, cause = "It is deleted at the source.", Trouble.GONE
        else:  # AWS lists a deleted queue for up to a minute
            text, cause = f"The source still lists it, but says: {error.reason}", Trouble.PASSING
        earlier = self.problem
        since_s = earlier.since_s if earlier else time.monotonic()
        self.problem = Problem(text, cause, since_s, isinstance(error, SourceError))
        return cause

    def _is_unlisted(self) -> bool:
        if self.problem and self.problem.cause is Trouble.GONE:
            return True
        try:
            return not self._source.still_lists(self._queue)
        except SourceError:
            return False


def _is_paced(attributes: dict[str, str]) -> bool:
    return not attributes.keys().isdisjoint((RATE_MAX, IN_FLIGHT_MAX, PAUSED_AT))
