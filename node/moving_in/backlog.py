"""Moves messages from another SQS: receive there, send here, and only then delete there.

A kill between those steps leaves the message at the source, and perhaps a copy here. A FIFO copy's
deduplication id comes from the source's message id, so a repeat is dropped, and nothing else is.
"""

import hashlib
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import msgspec

from quorumq.client.messages import BATCH_ENTRIES_MAX, MESSAGE_BYTES_MAX, Counts
from quorumq.node.front.errors import ApiError
from quorumq.node.front.sqs import content, parameters
from quorumq.node.moving_in.destination import Destination, for_each
from quorumq.node.moving_in.source import Source, SourceQueue, counts_in
from quorumq.node.queues.attributes import dead_letter_target, is_fifo
from quorumq.node.queues.commands import CreateQueue
from quorumq.node.queues.differences import complete

HIDDEN_S = 15  # also how long a second run waits for the messages that the first had taken
EMPTY_ANSWERS_MAX = 3  # SQS may give one while it has messages
MESSAGES_PER_READER = 100
READERS_MAX = 8

Wire = dict[str, Any]


class _Copy(NamedTuple):
    original: Wire
    entry: Wire
    size: int


class Mover:
    def __init__(
        self,
        source: Source,
        destination: Destination,
        queues: Sequence[SourceQueue],
        definitions: Mapping[str, CreateQueue],
    ) -> None:
        self.moved = 0
        self.left: dict[tuple[str, str], str] = {}  # by queue and id: why a message cannot come
        self.stopping = threading.Event()  # batches that are under way are finished
        self._source, self._destination, self._definitions = source, destination, definitions
        self._lock = threading.Lock()
        targets = {dead_letter_target(definitions[each.name].attributes)[0] for each in queues}

        # Our receives can push messages into a dead-letter queue, so that comes after its sources.
        def stage(queue: SourceQueue) -> int:
            has_one = "RedrivePolicy" in queue.attributes
            return 3 - has_one if queue.name in targets else has_one

        self.in_order = sorted(queues, key=stage)
        self._stages = [list(together) for _, together in groupby(self.in_order, stage)]

    def run(self, follow: bool, on_moved: Callable[[int], None]) -> dict[str, Counts]:
        """Return what is left at the source."""
        self._on_moved, patience_until = on_moved, time.monotonic() + HIDDEN_S + 1
        for_each(self._check_that_it_takes_sends, self.in_order)
        counts = {queue.name: counts_in(queue.attributes) for queue in self.in_order}
        while True:
            is_last_chance = time.monotonic() > patience_until
            for stage in self._stages:
                readers = [q for q in stage for _ in range(_readers_for(q, counts[q.name]))]
                for_each(self._drain, readers)
            found = for_each(self._source.counts, self.in_order)
            counts = {queue.name: its for queue, its in zip(self.in_order, found, strict=True)}
            may_come = sum(each.visible + each.in_flight for each in found) > len(self.left)
            if self.stopping.is_set() or not (follow or (may_come and not is_last_chance)):
                return {name: its for name, its in counts.items() if any(its)}

    def _check_that_it_takes_sends(self, queue: SourceQueue) -> None:
        """An entry without a body meets the checks of rights and policy, and costs no receive."""
        entry = {"Id": "check", "MessageGroupId": "check"}
        self._destination.call("SendMessageBatch", queue.name, Entries=[entry])

    def _drain(self, queue: SourceQueue) -> None:
        empty_answers = 0
        try:
            while not self.stopping.is_set() and empty_answers < EMPTY_ANSWERS_MAX:
                if self._move_some(queue):
                    empty_answers = 0
                elif self._source.counts(queue).visible:
                    empty_answers += 1
                else:
                    return
        except BaseException:
            self.stopping.set()
            raise

    def _move_some(self, queue: SourceQueue) -> bool:
        answer = self._source.call(
            "receive_message",
            queue,
            MaxNumberOfMessages=BATCH_ENTRIES_MAX,
            WaitTimeSeconds=1,
            VisibilityTimeout=HIDDEN_S,
            AttributeNames=["All"],
            MessageAttributeNames=["All"],
        )
        known_left, moved = len(self.left), 0
        for batch in _batches(self._copies(queue, answer.get("Messages", []))):
            entries = [copy.entry | {"Id": str(number)} for number, copy in enumerate(batch)]
            results = self._destination.call("SendMessageBatch", queue.name, Entries=entries)
            for failed in results.get("Failed", ()):
                original = batch[int(failed["Id"])].original
                self.left[queue.name, original["MessageId"]] = failed["Message"]
            handles = [
                {
                    "Id": each["Id"],
                    "ReceiptHandle": batch[int(each["Id"])].original["ReceiptHandle"],
                }
                for each in results.get("Successful", ())
            ]
            if handles:  # a message that cannot be deleted comes again, and is counted then
                deleted = self._source.call("delete_message_batch", queue, Entries=handles)
                moved += len(deleted.get("Successful", ()))
        with self._lock:
            self.moved += moved
            self._on_moved(moved)
        return moved > 0 or len(self.left) > known_left

    def _copies(self, queue: SourceQueue, messages: list[Wire]) -> Iterator[_Copy]:
        """A message that we would refuse is found here, so that its group does not overtake it."""
        size_max = int(complete(self._definitions[queue.name])["MaximumMessageSize"])
        blocked_groups = set()
        for message in messages:
            entry = _entry_for(message, is_fifo(queue.name))
            if entry.get("MessageGroupId") in blocked_groups:
                continue
            try:
                size = _checked_size(entry)
                problem = f"It has {size:,} bytes, and the queue takes {size_max:,}." * (
                    size > size_max
                )
            except ApiError as error:
                problem = error.message
            if not problem:
                yield _Copy(message, entry, size)
                continue
            self.left[queue.name, message["MessageId"]] = problem
            if is_fifo(queue.name):
                blocked_groups.add(entry["MessageGroupId"])


def _readers_for(queue: SourceQueue, counts: Counts) -> int:
    """A FIFO queue gets one, so that its order rests on nothing but the order of the answers."""
    return 1 if is_fifo(queue.name) else min(1 + counts.visible // MESSAGES_PER_READER, READERS_MAX)


def _entry_for(message: Wire, is_to_fifo: bool) -> Wire:
    system = message.get("Attributes", {})
    entry = {"MessageBody": message["Body"]}
    entry["MessageAttributes"] = {
        name: {field: value for field, value in attribute.items() if value}
        for name, attribute in message.get("MessageAttributes", {}).items()
    }
    if trace := system.get(content.TRACE_HEADER):
        header = {"DataType": "String", "StringValue": trace}
        entry["MessageSystemAttributes"] = {content.TRACE_HEADER: header}
    if is_to_fifo:
        entry["MessageGroupId"] = system.get("MessageGroupId", "default")
        digest = hashlib.sha256(message["MessageId"].encode()).hexdigest()
        return entry | {"MessageDeduplicationId": f"migrated-{digest}"}
    group = {"MessageGroupId": system["MessageGroupId"]} if system.get("MessageGroupId") else {}
    return entry | group | {"DelaySeconds": 0}  # it has served its delay at the source


def _checked_size(entry: Wire) -> int:
    given = msgspec.convert(entry["MessageAttributes"], dict[str, parameters.AttributeValue])
    body = content.body_bytes(entry["MessageBody"])
    return len(body) + content.attributes_size(content.checked_attributes(given))


def _batches(copies: Iterator[_Copy]) -> Iterator[list[_Copy]]:
    batch: list[_Copy] = []
    for copy in copies:
        if sum(each.size for each in batch) + copy.size > MESSAGE_BYTES_MAX:
            yield batch
            batch = []
        batch.append(copy)
    if batch:
        yield batch
