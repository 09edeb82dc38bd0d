"""What a history can show to be wrong."""

from dataclasses import dataclass
from enum import StrEnum


class Kind(StrEnum):
    LOST = "An acknowledged send was lost"
    PHANTOM = "A message was delivered that was never sent"
    ALTERED = "A message was altered"
    UNDELETED = "A message was delivered after an acknowledged delete"
    TWO_LEASES = "A message had two live leases"
    COUNT_FELL = "A receive count did not rise"
    FIFO_ORDER = "FIFO order was broken"
    FIFO_DUPLICATE = "FIFO deduplication was broken"
    IN_BOTH = "A message was in both a queue and its dead-letter queue"
    IN_NEITHER = "A message was in neither a queue nor its dead-letter queue"
    STORED_TWICE = "A retried send was stored twice"
    PARTIAL_FAN_OUT = "A published message reached only some of its queues"
    OVER_LIMIT = "A queue held more than its limit"
    OVER_RATE = "A queue handed out more than its rate"
    OVER_CAP = "A queue had more in flight than its cap"
    EARLY_RETURN = "A message returned during its back-off"
    UNPAUSED = "A paused queue handed out a message"
    KEY_REFUSED = "A key was refused after its creation was confirmed"
    KEY_UNREVOKED = "A key worked after an acknowledged revocation"
    DIVERGED = "The replicas' digests differ"
    STUCK = "There was no progress after healing"
    CRASHED = "A node failed by itself"
    WRONG_RESULT = "An errand did not end as it should"
    FALSE_ALARM = "A check raised a false alarm"
    INTERNAL_ERROR = "A request met a fault in quorumq"
    NO_CAUSE = "A request was refused without cause"
    UNSTEADY = "The leader kept changing without a fault"
    GROWTH = "A node grew while the backlog was level"


@dataclass(frozen=True)
class Violation:
    kind: Kind
    subject: str  # the message's token, or the nodes
    detail: str
