"""A queue's attributes and tags: checking what is written, and composing what is read."""

import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from quorumq.client import controls
from quorumq.client.dead_letters import ARN_MEMBER, COUNT_MEMBER, LINK, DeadLetterLink
from quorumq.node.front.base import documents, tags
from quorumq.node.front.base.names import Account
from quorumq.node.front.base.resources import QUEUE
from quorumq.node.front.errors import ApiError, Cause, Kind, invalid, shown
from quorumq.node.queues import limits
from quorumq.node.queues.attributes import FIFO_DEFAULTS, compact, is_fifo
from quorumq.node.queues.commands import LONG_DELAYS
from quorumq.node.seam import QueueDetails

RANGES = {
    "DelaySeconds": (0, limits.DELAY_S_MAX),
    "MaximumMessageSize": (1024, limits.MESSAGE_BYTES_MAX),
    "MessageRetentionPeriod": (60, limits.RETENTION_S_MAX),
    "ReceiveMessageWaitTimeSeconds": (0, limits.WAIT_S_MAX),
    "VisibilityTimeout": (0, limits.VISIBILITY_S_MAX),
    LONG_DELAYS: (limits.DELAY_S_MAX, limits.LONG_DELAY_S_MAX),
    "KmsDataKeyReusePeriodSeconds": (60, 86_400),
    controls.MESSAGES_MAX: (1, limits.QUEUE_LIMIT_MAX),
    controls.BYTES_MAX: (1, limits.QUEUE_LIMIT_MAX),
    controls.IN_FLIGHT_MAX: (1, limits.IN_FLIGHT_MAX),
    controls.BACK_OFF_MIN: (1, limits.VISIBILITY_S_MAX),
    controls.BACK_OFF_MAX: (1, limits.VISIBILITY_S_MAX),
}
_OWN = (LONG_DELAYS, *controls.NAMES)  # these have no default, and an empty value removes one
_OF_A_PAUSE = (controls.PAUSED_AT, controls.PAUSED_UNTIL)
_BOOLEANS = ("SqsManagedSseEnabled", "FifoQueue", "ContentBasedDeduplication")
_CHOICES = {
    "DeduplicationScope": ("queue", "messageGroup"),
    "FifoThroughputLimit": ("perQueue", "perMessageGroupId"),
}
_DIGITS = re.compile("[0-9]{1,16}")
_DECIMAL = re.compile(r"([0-9]{1,7}(\.[0-9]{0,24})?|\.[0-9]{1,24})([eE][-+]?[0-9]{1,2})?")
_KMS_KEY = re.compile("[!-~]{1,2048}")


def checked(queue_name: str, given: dict[str, str], account: Account) -> dict[str, str]:
    """The attributes in normal form."""
    for name in given:
        _check_name(queue_name, name, WRITABLE)
    attributes = {name: _normal(name, value, account) for name, value in given.items()}
    if attributes.get("FifoQueue") == "false":
        raise _bad_value(
            "FifoQueue", "false", "A FIFO queue cannot change its type, so it must be true"
        )
    if attributes.get("KmsMasterKeyId") and attributes.get("SqsManagedSseEnabled") == "true":
        raise ApiError(
            Kind.ATTRIBUTE_NAME,
            "You can use one type of server-side encryption (SSE) at one time. You can either "
            "enable KMS SSE or SQS SSE.",
        )
    return attributes


def check_enforceable(attributes: dict[str, str], account: Account) -> None:
    if reason := QUEUE.why_unenforceable(attributes.get("Policy", ""), account):
        message = f"Invalid value for the parameter Policy. Reason: {reason}."
        raise ApiError(Kind.ATTRIBUTE_VALUE, message, Cause("Policy", reason))


def check_readable(queue_name: str, names: list[str]) -> None:
    for name in names:
        _check_name(queue_name, name, READABLE)


def read(queue: QueueDetails, names: list[str], account: Account) -> dict[str, str]:
    row, counts = queue.row, queue.summary
    attributes = {
        "QueueArn": account.arn(row.name),
        "ApproximateNumberOfMessages": str(counts.visible),
        "ApproximateNumberOfMessagesNotVisible": str(counts.in_flight),
        "ApproximateNumberOfMessagesDelayed": str(counts.delayed),
        "CreatedTimestamp": str(row.created_wall_ms // 1000),
        "LastModifiedTimestamp": str(row.modified_wall_ms // 1000),
        **row.attributes,
    }
    if pause := row.pause:
        attributes[controls.PAUSED_AT] = str(pause.began_wall_ms // 1000)
        if pause.until_wall_ms is not None:
            attributes[controls.PAUSED_UNTIL] = str(pause.until_wall_ms // 1000)
    if "KmsMasterKeyId" not in attributes:
        del attributes["KmsDataKeyReusePeriodSeconds"]
    if "All" in names:
        return attributes
    return {name: attributes[name] for name in names if name in attributes}


def check_tags(given: dict[str, str]) -> None:
    if len(given) > limits.TAGS_MAX:
        raise invalid("Tags", f"of {len(given)} tags", f"A queue can have {limits.TAGS_MAX}")
    for name, value in given.items():
        if reason := tags.why_invalid(name, value):
            raise invalid("Tags", name, reason)


def _check_name(queue_name: str, name: str, known: set[str]) -> None:
    if name in _OF_A_PAUSE and name not in known:
        message = f"{name} cannot be set. Use `quorumq queue pause` or `quorumq queue resume`."
        raise ApiError(Kind.ATTRIBUTE_NAME, message)
    of_the_other_type = {LONG_DELAYS} if is_fifo(queue_name) else FIFO_DEFAULTS.keys()
    if name not in known or name in of_the_other_type:
        raise ApiError(Kind.ATTRIBUTE_NAME, f"Unknown Attribute {shown(name)}.")


def _normal(name: str, value: str, account: Account) -> str:
    if name in _OWN and not value:
        return ""
    if name in RANGES:
        low, high = RANGES[name]
        if not _DIGITS.fullmatch(value) or not low <= int(value) <= high:
            raise _bad_value(name, value, f"It must be an integer from {low} to {high}")
        return str(int(value))
    if name in _BOOLEANS:
        if value.lower() not in ("true", "false"):
            raise _bad_value(name, value, "It must be true or false")
        return value.lower()
    if name in _CHOICES:
        if value not in _CHOICES[name]:
            raise _bad_value(name, value, "It must be " + " or ".join(_CHOICES[name]))
        return value
    return _REMOVABLE[name](value, account) if value else ""


def _receive_rate(value: str, _: Account) -> str:
    low, high = limits.RECEIVE_RATE_MIN, limits.RECEIVE_RATE_MAX
    if not _DECIMAL.fullmatch(value) or not Decimal(low) <= Decimal(value) <= Decimal(high):
        raise _bad_value(controls.RATE_MAX, value, f"It must be a number from {low} to {high}")
    return format(Decimal(value).normalize(), "f")


def _kms_key(value: str, _: Account) -> str:
    if not _KMS_KEY.fullmatch(value):
        raise _bad_value("KmsMasterKeyId", value, "It must be a key's id, ARN or alias")
    return value


def _policy(value: str, _: Account) -> str:
    if not documents.has_statements(_json_object("Policy", value)):
        raise _bad_value("Policy", value, documents.STATEMENT_RULE)
    return value


def _redrive_policy(value: str, account: Account) -> str:
    document = _json_object(LINK, value)
    if document.keys() != {ARN_MEMBER, COUNT_MEMBER}:
        raise invalid(
            LINK, value, f"It must have {ARN_MEMBER} and {COUNT_MEMBER}, and nothing else"
        )
    link = DeadLetterLink.from_document(document)
    count = str(link.max_receives)  # AWS takes a number or a text
    if not _DIGITS.fullmatch(count) or not 1 <= int(count) <= limits.RECEIVE_COUNT_MAX:
        raise invalid(LINK, value, f"{COUNT_MEMBER} must be from 1 to {limits.RECEIVE_COUNT_MAX}")
    if account.queue_in_arn(LINK, link.arn) is None:
        reason = f"Dead letter target does not exist. {account.not_ours(link.arn)}"
        raise invalid(LINK, value, reason)
    return DeadLetterLink(link.arn, int(count)).as_text()


def _redrive_allow_policy(value: str, account: Account) -> str:
    name = "RedriveAllowPolicy"
    policy = {key: each for key, each in _json_object(name, value).items() if each is not None}
    permission, arns = policy.get("redrivePermission"), policy.get("sourceQueueArns", [])
    known_keys = policy.keys() <= {"redrivePermission", "sourceQueueArns"}
    known_permission = permission in ("allowAll", "denyAll", "byQueue")
    if not (known_keys and known_permission and isinstance(arns, list)):
        raise _bad_value(name, value, "redrivePermission must be allowAll, denyAll or byQueue")
    if bool(arns) != (permission == "byQueue") or len(arns) > 10:
        raise invalid(name, value, "byQueue, and only byQueue, takes 1 to 10 sourceQueueArns")
    for arn in map(str, arns):
        if not account.queue_in_arn(name, arn):
            raise invalid(name, arn, account.not_ours(arn))
    return compact(dict(sorted(policy.items())))


def _json_object(name: str, text: str) -> dict[str, Any]:
    if (document := documents.json_object(text)) is None:
        raise _bad_value(name, text, documents.JSON_RULE)
    return document


def _bad_value(name: str, value: str, reason: str) -> ApiError:
    message = f"Invalid value for the parameter {name}. Reason: {reason}, not '{shown(value)}'."
    return ApiError(Kind.ATTRIBUTE_VALUE, message, Cause(name, reason, shown(value)))


_REMOVABLE: dict[str, Callable[[str, Account], str]] = {
    controls.RATE_MAX: _receive_rate,
    "KmsMasterKeyId": _kms_key,
    "Policy": _policy,
    LINK: _redrive_policy,
    "RedriveAllowPolicy": _redrive_allow_policy,
}
WRITABLE = {*RANGES, *_BOOLEANS, *_CHOICES, *_REMOVABLE}
READABLE = WRITABLE | {
    "All",
    "QueueArn",
    "ApproximateNumberOfMessages",
    "ApproximateNumberOfMessagesNotVisible",
    "ApproximateNumberOfMessagesDelayed",
    "CreatedTimestamp",
    "LastModifiedTimestamp",
    *_OF_A_PAUSE,
}
