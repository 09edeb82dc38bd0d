"""A topic's attributes and tags: checking what is written, and composing what is read."""

import json
import re
from collections.abc import Iterable
from typing import Any

from quorumq.node.front.base import documents, tags
from quorumq.node.front.base.content import allowed_bytes
from quorumq.node.front.base.names import Account
from quorumq.node.front.base.resources import TOPIC
from quorumq.node.front.errors import ApiError, Cause, Kind, shown
from quorumq.node.front.sns.errors import InvalidParameter
from quorumq.node.queues import limits
from quorumq.node.queues.attributes import compact, is_fifo

MESSAGE_BYTES_DEFAULT = 262_144
TAGS_MAX = 50
ON_A_TOPIC = (
    "GetTopicAttributes",
    "SetTopicAttributes",
    "AddPermission",
    "RemovePermission",
    "DeleteTopic",
    "Subscribe",
    "ListSubscriptionsByTopic",
    "Publish",
)
_CHOICES = {
    "FifoTopic": ("true", "false"),
    "ContentBasedDeduplication": ("true", "false"),
    "FifoThroughputScope": ("Topic", "MessageGroup"),
    "SignatureVersion": ("1", "2"),
    "TracingConfig": ("PassThrough", "Active"),
}
_ONLY_FIFO = ("FifoTopic", "ContentBasedDeduplication", "FifoThroughputScope")
_TEXTS = {"DisplayName", "KmsMasterKeyId"} | {
    protocol + ending
    for protocol in ("HTTP", "SQS", "Lambda", "Firehose", "Application")
    for ending in ("SuccessFeedbackRoleArn", "SuccessFeedbackSampleRate", "FailureFeedbackRoleArn")
}
_TEXT_LENGTH_MAX = 2048
WRITABLE = {*_CHOICES, *_TEXTS, "MaximumMessageSize", "Policy", "DeliveryPolicy"}
# Each would promise a safety that quorumq does not give. One that is stored is still shown.
_NO_ARCHIVE = "quorumq keeps no archive, so nothing could be replayed"
_WHY_REFUSED = {
    "ArchivePolicy": _NO_ARCHIVE,
    "ReplayPolicy": _NO_ARCHIVE,
    "DataProtectionPolicy": "quorumq does not audit, mask or block the contents of messages",
}
_DELIVERY_DEFAULTS = {
    "defaultHealthyRetryPolicy": {
        "minDelayTarget": 20,
        "maxDelayTarget": 20,
        "numRetries": 3,
        "numMaxDelayRetries": 0,
        "numNoDelayRetries": 0,
        "numMinDelayRetries": 0,
        "backoffFunction": "linear",
    },
    "disableSubscriptionOverrides": False,
    "defaultRequestPolicy": {"headerContentType": "text/plain; charset=UTF-8"},
}


def checked(topic: str, given: dict[str, str], account: Account, has_keys: bool) -> dict[str, str]:
    """In normal form, where an empty value removes an attribute."""
    attributes = {name: _checked_one(topic, name, value) for name, value in given.items()}
    if has_keys and (reason := TOPIC.why_unenforceable(attributes.get("Policy", ""), account)):
        raise InvalidParameter.because("Policy", reason)
    return attributes


def _checked_one(topic: str, name: str, value: str) -> str:
    if name == "ArchivePolicy":
        return refused_unless_empty(name, value)
    if name not in WRITABLE:
        reason = f"{shown(name)} is not an attribute of a topic"
        raise InvalidParameter.because("AttributeName", reason)
    normal = _normal(name, value) if value else ""
    if name in _ONLY_FIFO and not is_fifo(topic) and normal not in ("", "false"):
        reason = "only for FIFO topics, named NAME.fifo"
        raise InvalidParameter(f"Attributes Reason: {name} is {reason}", Cause(name, reason))
    # The topic's name already says whether it is FIFO, and false is the default of a switch.
    if name == "FifoTopic" or (name in _CHOICES and normal == "false"):
        return ""
    return normal


def refused_unless_empty(name: str, value: str) -> str:
    if not is_empty(value):
        raise InvalidParameter.because(name, f"{_WHY_REFUSED[name]}. Leave it out")
    return ""


def is_empty(policy: str) -> bool:
    """Tools send either form for a policy that is not set."""
    return "".join(policy.split()) in ("", "{}")


def merged(current: dict[str, str], changes: dict[str, str]) -> dict[str, str]:
    return {name: value for name, value in (current | changes).items() if value}


def read(name: str, stored: dict[str, str], subscriptions: int, account: Account) -> dict[str, str]:
    delivery = json.loads(stored.get("DeliveryPolicy", "{}")).get("http", {})
    fifo = {"FifoTopic": "true", "ContentBasedDeduplication": "false"} if is_fifo(name) else {}
    return {
        "TopicArn": account.topic_arn(name),
        "Owner": account.id,
        "DisplayName": "",
        "Policy": default_policy(name, account),
        "EffectiveDeliveryPolicy": compact({"http": _laid_over(_DELIVERY_DEFAULTS, delivery)}),
        "SubscriptionsConfirmed": str(subscriptions),
        "SubscriptionsPending": "0",
        "SubscriptionsDeleted": "0",
        **fifo,
        **stored,
    }


def default_policy(name: str, account: Account) -> str:
    statement = {
        "Sid": "__default_statement_ID",
        "Effect": "Allow",
        "Principal": {"AWS": "*"},
        "Action": [f"SNS:{action}" for action in ON_A_TOPIC],
        "Resource": account.topic_arn(name),
        "Condition": {"StringEquals": {"AWS:SourceOwner": account.id}},
    }
    return compact({"Version": "2008-10-17", "Id": "__default_policy_ID", "Statement": [statement]})


def checked_tags(given: Iterable[tuple[str, str]], current: dict[str, str]) -> dict[str, str]:
    """Return all of the topic's tags."""
    pairs = list(given)
    if len(dict(pairs)) < len(pairs):
        raise InvalidParameter.saying("Duplicated keys are not allowed.")
    merged_tags = current | dict(pairs)
    if len(merged_tags) > TAGS_MAX:
        message = "Could not complete request: tag quota of per resource exceeded"
        raise ApiError(Kind.TAG_LIMIT, f"{message}. A topic can have {TAGS_MAX}.")
    for name, value in pairs:
        if reason := tags.why_invalid(name, value):
            text = f"Tags Reason: The tag '{shown(name)}' is invalid. {reason}"
            raise InvalidParameter(text, Cause("Tags", reason, shown(name)))
    return merged_tags


def document(name: str, text: str) -> dict[str, Any]:
    if (parsed := documents.json_object(text)) is None:
        raise InvalidParameter.of_attribute(name, f"failed to parse JSON. {documents.JSON_RULE}")
    return parsed


def _normal(name: str, value: str) -> str:
    if name in _CHOICES:
        if found := next((each for each in _CHOICES[name] if each.lower() == value.lower()), None):
            return found
        raise InvalidParameter.because(
            name, f"It must be {' or '.join(_CHOICES[name])}, not {shown(value)}"
        )
    if name == "MaximumMessageSize":
        if re.fullmatch("[0-9]{4,7}", value) and 1024 <= int(value) <= limits.MESSAGE_BYTES_MAX:
            return str(int(value))
        raise InvalidParameter.because(name, f"It must be from 1024 to {limits.MESSAGE_BYTES_MAX}")
    if name in _TEXTS:
        if len(value) > _TEXT_LENGTH_MAX or not allowed_bytes(value):
            raise InvalidParameter.because(
                name, f"It must be text of at most {_TEXT_LENGTH_MAX} characters"
            )
        return value
    parsed = document(name, value)
    if name == "Policy" and not documents.has_statements(parsed):
        raise InvalidParameter.because("Policy", documents.STATEMENT_RULE)
    if name != "DeliveryPolicy" or "http" not in parsed:
        return value
    if not isinstance(parsed["http"], dict):
        raise InvalidParameter.because("DeliveryPolicy", "http must be a JSON object")
    http = _laid_over({}, parsed["http"])
    http.setdefault("disableSubscriptionOverrides", False)
    return compact(parsed | {"http": http})


def _laid_over(below: dict[str, Any], above: dict[str, Any]) -> dict[str, Any]:
    """Field by field, and without the nulls."""
    result = dict(below)
    for name, value in above.items():
        if isinstance(value, dict):
            under = below.get(name)
            result[name] = _laid_over(under if isinstance(under, dict) else {}, value)
        elif value is not None:
            result[name] = value
    return result
