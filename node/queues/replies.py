"""What commands answer. A refusal is a reply like any other, and changes nothing."""

import re
from enum import StrEnum

from msgspec import Struct

from quorumq.node.queues.rows import Message


class Error(StrEnum):
    NO_QUEUE = "QueueDoesNotExist"
    NAME_EXISTS = "QueueNameExists"
    ATTRIBUTE_VALUE = "InvalidAttributeValue"
    PARAMETER_VALUE = "InvalidParameterValue"
    BAD_RECEIPT = "ReceiptHandleIsInvalid"
    EXPIRED_RECEIPT = "ReceiptHandleExpired"  # SQS names it differently in and out of a batch
    OVER_LIMIT = "OverLimit"
    THROTTLED = "RequestThrottled"
    NOT_FOUND = "ResourceNotFoundException"
    TOPIC_LIMIT = "TopicLimitExceeded"
    SUBSCRIPTION_LIMIT = "SubscriptionLimitExceeded"
    FILTER_LIMIT = "FilterPolicyLimitExceeded"


class _Reply(Struct, array_like=True):
    """Replies that have a tag are also stored, to answer retries."""


class Refused(_Reply, tag=1):
    error: Error
    message: str


class Done(_Reply, tag=2):
    value: int = 0


class Results(_Reply, tag=3):
    """One for each item of the command. For a send, the message's number."""

    items: list[int | Refused]


class Leased(_Reply, tag=4):
    """How a receive is remembered."""

    received_ms: int
    numbers: list[int]
    receive_counts: list[int]


class Published(_Reply, tag=5):
    items: list[tuple[bytes, int]]  # each message's id and serial number


class Received(_Reply):
    queue_id: int
    messages: list[Message]
    held_back_by: str = ""  # the control that keeps it empty, though messages are ready


class Again(_Reply):
    """Nothing was done, as bulk work is unfinished or what allowed it has changed. Ask again."""


Reply = Refused | Done | Results | Published | Received | Again

ALREADY_THERE = Done(1)  # for the creation of a queue that exists, from machine version 2 on
NOT_PAUSED = Done(1)  # for a resume that has changed nothing
NO_QUEUE = Refused(Error.NO_QUEUE, "The specified queue does not exist.")
_INVALID = re.compile(
    r"(?:Value (?P<value>.*) for parameter (?P<parameter>\w+) is|One or more parameters are)"
    r" invalid\. Reason: (?P<reason>.*)\."
)


def bad_parameter(message: str) -> Refused:
    return Refused(Error.PARAMETER_VALUE, message)


def invalid(parameter: str, value: object, reason: str) -> Refused:
    return bad_parameter(f"Value {value} for parameter {parameter} is invalid. Reason: {reason}.")


def parts_of(refusal: Refused) -> tuple[str, str, str] | None:
    """The parameter, reason and value that `invalid` or `too_long` has put in a refusal.

    A refusal is stored, to answer retries, and so it has no fields for them.
    """
    if match := _INVALID.fullmatch(refusal.message):
        return match["parameter"] or "", match["reason"], match["value"] or ""
    return None


def out_of_range(parameter: str, value: object, low: int, high: int) -> Refused:
    return invalid(parameter, value, f"Must be between {low} and {high}, if provided")


def not_found(parameter: str) -> Refused:
    return Refused(
        Error.NOT_FOUND, f"The resource that you specified for the {parameter} doesn't exist."
    )


def too_long(limit: int) -> Refused:
    return bad_parameter(
        f"One or more parameters are invalid. Reason: Message must be shorter than {limit} bytes.",
    )
