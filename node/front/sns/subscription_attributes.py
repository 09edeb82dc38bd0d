"""A subscription's endpoint and attributes: checking what is written, composing what is read."""

import json
from typing import cast

from quorumq.node.front.base.content import allowed_bytes
from quorumq.node.front.base.names import Account
from quorumq.node.front.errors import ApiError, shown
from quorumq.node.front.sns.filters import BadFilter, Filter, Scope, compile_filter
from quorumq.node.front.sns.names import wrong
from quorumq.node.front.sns.topic_attributes import document, refused_unless_empty
from quorumq.node.queues.attributes import is_fifo, name_in

_NOT_DELIVERED = (
    "http",
    "https",
    "email",
    "email-json",
    "sms",
    "lambda",
    "application",
    "firehose",
)
_SCOPES = ("MessageAttributes", "MessageBody")
_ROLE_LENGTH_MAX = 2048
WRITABLE = {
    *("RawMessageDelivery", "FilterPolicy", "FilterPolicyScope", "RedrivePolicy"),
    *("DeliveryPolicy", "SubscriptionRoleArn"),
}


def queue_at(protocol: str | None, endpoint: str | None, topic: str, account: Account) -> str:
    if protocol in _NOT_DELIVERED:
        raise wrong(
            f"Protocol Reason: quorumq delivers only to its own queues, and not by {protocol}. "
            "Subscribe a queue, and have a program of yours consume it"
        )
    if protocol != "sqs":
        raise wrong(f"Amazon SNS does not support this protocol string: {shown(protocol)}")
    queue = _queue_in(endpoint or "", "SQS endpoint ARN", account)
    if is_fifo(queue) and not is_fifo(topic):
        raise wrong(
            "Invalid parameter: Endpoint Reason: FIFO SQS Queues can not be subscribed to "
            "standard SNS topics"
        )
    return queue


def changed(
    current: dict[str, str], given: dict[str, str], topic: str, queue: str, account: Account
) -> dict[str, str]:
    """All attributes after the change, in normal form and without those that have their default."""
    normal = {name: _normal(name, value) for name, value in given.items()}
    attributes = {name: value for name, value in (current | normal).items() if value}
    if "FilterPolicy" in attributes and filter_of(attributes) is None:
        del attributes["FilterPolicy"]
    if policy := normal.get("RedrivePolicy"):
        arn = json.loads(policy).get("deadLetterTargetArn")
        what = "RedrivePolicy: deadLetterTargetArn is an invalid arn"
        target = _queue_in(arn if isinstance(arn, str) else "", what, account)
        if is_fifo(queue) and not is_fifo(target):
            raise wrong("RedrivePolicy: must use a FIFO queue as DLQ for a FIFO Subscription.")
        if is_fifo(target) and not is_fifo(topic):
            raise wrong("RedrivePolicy: a standard topic cannot have a FIFO queue as DLQ.")
    return attributes


def read(stored: dict[str, str]) -> dict[str, str]:
    attributes = {"RawMessageDelivery": "false", "FilterPolicyScope": _SCOPES[0]} | stored
    if "FilterPolicy" not in stored:
        del attributes["FilterPolicyScope"]
    return attributes


def filter_of(attributes: dict[str, str]) -> Filter | None:
    scope = cast(Scope, attributes.get("FilterPolicyScope", _SCOPES[0]))
    try:
        return compile_filter(attributes.get("FilterPolicy", ""), scope)
    except BadFilter as error:
        raise wrong(str(error)) from None


def dead_letter_queue(attributes: dict[str, str]) -> str:
    policy = attributes.get("RedrivePolicy")
    return name_in(json.loads(policy)["deadLetterTargetArn"]) if policy else ""


def _normal(name: str, value: str) -> str:
    if name == "ReplayPolicy":
        return refused_unless_empty(name, value)
    if name not in WRITABLE:
        raise wrong(f"AttributeName Reason: {shown(name)} is not an attribute of a subscription")
    if name == "RawMessageDelivery":
        if value.lower() not in ("true", "false"):
            raise wrong(f"{name}: Invalid value [{shown(value)}]. Must be true or false.")
        return "true" * (value.lower() == "true")
    if name == "FilterPolicyScope":
        if value not in _SCOPES:
            rule = "Please use either MessageBody or MessageAttributes"
            raise wrong(f"{name}: Invalid value [{shown(value)}]. {rule}")
        return value * (value != _SCOPES[0])
    if value and not allowed_bytes(value):
        raise wrong(f"{name}: failed to parse JSON. It has a character that XML cannot carry")
    if name == "SubscriptionRoleArn" and len(value) > _ROLE_LENGTH_MAX:
        raise wrong(f"{name}: It must have at most {_ROLE_LENGTH_MAX} characters")
    if value and name in ("RedrivePolicy", "DeliveryPolicy"):
        document(name, value)
    return value


def _queue_in(arn: str, what: str, account: Account) -> str:
    try:
        name = account.queue_in_arn(what, arn)
    except ApiError:
        raise wrong(what) from None
    if name is None:
        raise wrong(f"{what}. {account.not_ours(arn)}")
    return name
