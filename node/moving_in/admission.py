"""Whether a queue of the cluster can take moved messages, and how they are sent to it."""

import threading
import time
from typing import Any, NamedTuple

from quorumq.client import Refused
from quorumq.client.controls import Controls
from quorumq.client.messages import BATCH_ENTRIES_MAX, MESSAGE_BYTES_MAX
from quorumq.node.definitions.applying.destination import Destination
from quorumq.node.moving_in.copies import Wire
from quorumq.node.moving_in.denials import UNREADABLE, Callers, source_arns_in

FRESH_S = 5.0  # for this long, what has been read of the cluster is not read again
BATCH_SHARE_OF_A_LIMIT = 0.1
# Without a body, it meets the checks of rights and policy, and stores nothing.
_PROBE = {"Id": "probe", "MessageGroupId": "probe"}


class NotAdmitted(Exception):
    pass


class Terms(NamedTuple):
    queue: str
    policy: str
    size_max: int
    batch_count_max: int
    batch_bytes_max: int
    read_at: float
    source_arn: str | None = None  # for a queue whose policy takes messages only from there


class Admission:
    def __init__(self, destination: Destination) -> None:
        self._destination, self._lock = destination, threading.Lock()
        self._callers: Callers | None = None
        self._callers_read_at = 0.0

    def first_terms(self, queue: str) -> Terms:
        """Raises NotAdmitted if no message may move into it now."""
        terms, refusal = self._read(queue), None
        for source_arn in None, *self._source_arns(terms.policy):
            try:
                self.send(candidate := terms._replace(source_arn=source_arn), [_PROBE])
                return candidate
            except Refused as error:
                refusal = refusal or error.message
        raise NotAdmitted(f"Its messages stay at the source until this key may send. {refusal}")

    def renew(self, terms: Terms) -> Terms:
        if time.monotonic() - terms.read_at < FRESH_S:
            return terms
        return self._read(terms.queue)._replace(source_arn=terms.source_arn)

    def send(self, terms: Terms, entries: list[Wire]) -> dict[str, Any]:
        return self._destination.client.call(
            "SendMessageBatch",
            QueueUrl=terms.queue,
            Entries=entries,
            QuorumQSourceArn=terms.source_arn,
        )

    def _read(self, queue: str) -> Terms:
        try:
            answer = self._destination.client.call(
                "GetQueueAttributes", QueueUrl=queue, AttributeNames=["All"]
            )
        except Refused as error:
            is_missing = error.code.endswith("NonExistentQueue")
            reason = (
                "The cluster lacks it: copy it with `migrate ITS_NAME`." if is_missing else error
            )
            raise NotAdmitted(f"Its messages stay at the source. {reason}") from error
        policy = (attributes := answer["Attributes"]).get("Policy", "")
        if policy and not self._current_callers().can_read(queue, policy):
            raise NotAdmitted(UNREADABLE)
        limits = Controls.of(attributes)
        return Terms(
            queue,
            policy,
            int(attributes["MaximumMessageSize"]),
            _batch_max(limits.messages_max, BATCH_ENTRIES_MAX),
            _batch_max(limits.bytes_max, MESSAGE_BYTES_MAX),
            time.monotonic(),
        )

    def _source_arns(self, policy: str) -> list[str]:
        """The last is for a policy that asks only for the source's account."""
        if not (policy and self._destination.enforces_policies):
            return []
        return [*source_arns_in(policy), self._destination.account.topic_arn("*")]

    def _current_callers(self) -> Callers:
        with self._lock:
            if self._callers is None or time.monotonic() - self._callers_read_at > FRESH_S:
                self._callers = Callers(self._destination)
                self._callers_read_at = time.monotonic()
            return self._callers


def _batch_max(queue_limit: int, usual: int) -> int:
    """A batch is refused whole, so a large one might never find room in a queue with a limit."""
    return min(int(queue_limit * BATCH_SHARE_OF_A_LIMIT), usual) if queue_limit else usual
