"""A queue's attributes and tags: checking what is written, and composing what is read."""

import json
import math
import re
from collections.abc import Callable
from typing import Any

from quorumq.node.front.access.policy import CannotEvaluate, compile_denials
from quorumq.node.front.base.content import allowed_bytes
from quorumq.node.front.base.names import Account
from quorumq.node.front.errors import ApiError, Kind, invalid, shown
from quorumq.node.queues import limits
from quorumq.node.queues.attributes import FIFO_DEFAULTS, compact, is_fifo, statements_in
from quorumq.node.queues.commands import LONG_DELAYS
from quorumq.node.seam import QueueDetails

_RANGES = {
    "DelaySeconds": (0, limits.DELAY_S_MAX),
    "MaximumMessageSize": (1024, limits.MESSAGE_BYTES_MAX),
    "MessageRetentionPeriod": (60, limits.RETENTION_S_MAX),
    "ReceiveMessageWaitTimeSeconds": (0, limits.WAIT_S_MAX),
    "VisibilityTimeout": (0, limits.VISIBILITY_S_MAX),
    LONG_DELAYS: (limits.DELAY_S_MAX, limits.LONG_DELAY_S_MAX),
    "KmsDataKeyReusePeriodSeconds": (60, 86_400),
}
_BOOLEANS = ("SqsManagedSseEnabled", "FifoQueue", "ContentBasedDeduplication")
_CHOICES = {
    "DeduplicationScope": ("queue", "messageGroup"),
    "FifoThroughputLimit": ("perQueue", "perMessageGroupId"),
}
_DOCUMENT_DEPTH_MAX = 10
_NUMBER_LENGTH_MAX = 100
_DIGITS = re.compile("[0-9]{1,10}")
_KMS_KEY = re.compile("[!-~]{1,2048}")
_TAG_RULE = "This tag's name and value can hold only letters, digits, white space and _.:/=+-@"
_TAG_TEXT = re.compile(r"[\w\s.:/=+@-]*")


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


def check_enforceable(
    attributes: dict[str, str], actions: frozenset[str], account: Account
) -> None:
    try:
        compile_denials(attributes.get("Policy") or "{}", actions, account.id)
    except CannotEvaluate as what:
        raise ApiError(
            Kind.ATTRIBUTE_VALUE,
            f"Invalid value for the parameter Policy. Reason: quorumq cannot evaluate {what}, "
            "so it could not enforce the statement.",
        ) from None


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
    if "KmsMasterKeyId" not in attributes:
        del attributes["KmsDataKeyReusePeriodSeconds"]
    if "All" in names:
        return attributes
    return {name: attributes[name] for name in names if name in attributes}


def check_tags(tags: dict[str, str]) -> None:
    if len(tags) > limits.TAGS_MAX:
        raise invalid("Tags", f"of {len(tags)} tags", f"A queue can have {limits.TAGS_MAX}")
    for key, value in tags.items():
        if not 0 < len(key) <= 128 or len(value) > 256:
            raise invalid("Tags", key, "Keys have 1 to 128 characters, and values at most 256")
        if not _TAG_TEXT.fullmatch(key + value) or allowed_bytes(key + value) is None:
            raise invalid("Tags", key, _TAG_RULE)
        if key.lower().startswith("aws:"):
            raise invalid("Tags", key, "The prefix aws: is reserved")


def _check_name(queue_name: str, name: str, known: set[str]) -> None:
    if name not in known or name in ((LONG_DELAYS,) if is_fifo(queue_name) else FIFO_DEFAULTS):
        raise ApiError(Kind.ATTRIBUTE_NAME, f"Unknown Attribute {shown(name)}.")


def _normal(name: str, value: str, account: Account) -> str:
    if name == LONG_DELAYS and not value:
        return ""
    if name in _RANGES:
        low, high = _RANGES[name]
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


def _kms_key(value: str, _: Account) -> str:
    if not _KMS_KEY.fullmatch(value):
        raise _bad_value("KmsMasterKeyId", value, "It must be a key's id, ARN or alias")
    return value


def _policy(value: str, _: Account) -> str:
    if not has_statements(json_object("Policy", value)):
        raise _bad_value("Policy", value, "Each statement must be a JSON object")
    return value


def has_statements(policy: dict[str, Any]) -> bool:
    return all(isinstance(statement, dict) for statement in statements_in(policy))


def _redrive_policy(value: str, account: Account) -> str:
    def refusal(reason: str) -> ApiError:
        return invalid("RedrivePolicy", value, reason)

    policy = json_object("RedrivePolicy", value)
    if policy.keys() != {"deadLetterTargetArn", "maxReceiveCount"}:
        raise refusal("It must have deadLetterTargetArn and maxReceiveCount, and nothing else")
    arn, count = str(policy["deadLetterTargetArn"]), str(policy["maxReceiveCount"])
    if not _DIGITS.fullmatch(count) or not 1 <= int(count) <= limits.RECEIVE_COUNT_MAX:
        raise refusal(f"maxReceiveCount must be from 1 to {limits.RECEIVE_COUNT_MAX}")
    if account.queue_in_arn("RedrivePolicy", arn) is None:
        raise refusal(f"Dead letter target does not exist. {account.not_ours(arn)}")
    return compact({"deadLetterTargetArn": arn, "maxReceiveCount": int(count)})


def _redrive_allow_policy(value: str, account: Account) -> str:
    name = "RedriveAllowPolicy"
    policy = {key: each for key, each in json_object(name, value).items() if each is not None}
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


def json_object(name: str, text: str) -> dict[str, Any]:
    if len(text.encode(errors="replace")) > limits.POLICY_BYTES_MAX:
        raise _bad_value(name, text, f"It must be at most {limits.POLICY_BYTES_MAX} bytes long")
    try:
        document = json.loads(text, parse_int=_number, parse_float=_number, parse_constant=_number)
    except (ValueError, RecursionError):
        document = None
    # The state machine parses it again, and must not run out of stack on one node only.
    if not allowed_bytes(text) or not isinstance(document, dict) or not _is_shallow(document):
        raise _bad_value(name, text, "It must be a JSON object")
    return document


def _number(text: str) -> int | float:
    """Python reads NaN and Infinity, which are not JSON, and long integers only on some setups."""
    if len(text) > _NUMBER_LENGTH_MAX or not math.isfinite(float(text)):
        raise ValueError
    return int(text) if text.lstrip("-").isdigit() else float(text)


def _is_shallow(value: object, depth: int = _DOCUMENT_DEPTH_MAX) -> bool:
    members = (
        value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    )
    return depth > 0 and all(_is_shallow(member, depth - 1) for member in members)


def _bad_value(name: str, value: str, reason: str) -> ApiError:
    message = f"Invalid value for the parameter {name}. Reason: {reason}, not '{shown(value)}'."
    return ApiError(Kind.ATTRIBUTE_VALUE, message)


_REMOVABLE: dict[str, Callable[[str, Account], str]] = {
    "KmsMasterKeyId": _kms_key,
    "Policy": _policy,
    "RedrivePolicy": _redrive_policy,
    "RedriveAllowPolicy": _redrive_allow_policy,
}
WRITABLE = {*_RANGES, *_BOOLEANS, *_CHOICES, *_REMOVABLE}
READABLE = WRITABLE | {
    "All",
    "QueueArn",
    "ApproximateNumberOfMessages",
    "ApproximateNumberOfMessagesNotVisible",
    "ApproximateNumberOfMessagesDelayed",
    "CreatedTimestamp",
    "LastModifiedTimestamp",
}
