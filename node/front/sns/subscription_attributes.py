"""A subscription's endpoint and attributes: checking what is written, composing what is read."""

from typing import cast

from quorumq.client.dead_letters import ARN_MEMBER, LINK, DeadLetterLink
from quorumq.node.front.base.content import allowed_bytes
from quorumq.node.front.base.names import Account
from quorumq.node.front.errors import Cause, shown
from quorumq.node.front.sns.errors import InvalidParameter
from quorumq.node.front.sns.filters import BadFilter, Filter, Scope, compile_filter
from quorumq.node.front.sns.topic_attributes import document, refused_unless_empty
from quorumq.node.queues.attributes import is_fifo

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
    "RawMessageDelivery",
    "FilterPolicy",
    "FilterPolicyScope",
    LINK,
    "DeliveryPolicy",
    "SubscriptionRoleArn",
}


def queue_at(protocol: str | None, endpoint: str | None, topic: str, account: Account) -> str:
    if protocol in _NOT_DELIVERED:
        raise InvalidParameter.because(
            "Protocol",
            f"quorumq delivers only to its own queues, and not by {protocol}. "
            "Subscribe a queue, and have a program of yours consume it",
        )
    if protocol != "sqs":
        raise InvalidParameter(
            f"Amazon SNS does not support this protocol string: {shown(protocol)}"
        )
    queue = _queue_in(endpoint or "", "Endpoint", "SQS endpoint ARN", account)
    if is_fifo(queue) and not is_fifo(topic):
        reason = "FIFO SQS Queues can not be subscribed to standard SNS topics"
        # AWS says "Invalid parameter" twice here.
        text = f"Invalid parameter: Endpoint Reason: {reason}"
        raise InvalidParameter(text, Cause("Endpoint", reason))
    return queue


def changed(
    current: dict[str, str], given: dict[str, str], topic: str, queue: str, account: Account
) -> dict[str, str]:
    """All attributes after the change, in normal form and without those that have their default."""
    normal = {name: _normal(name, value) for name, value in given.items()}
    attributes = {name: value for name, value in (current | normal).items() if value}
    if "FilterPolicy" in attributes and filter_of(attributes) is None:
        del attributes["FilterPolicy"]
    if link := DeadLetterLink.of(normal):
        target = _queue_in(link.arn, LINK, f"{LINK}: {ARN_MEMBER} is an invalid arn", account)
        if is_fifo(queue) and not is_fifo(target):
            raise InvalidParameter.of_attribute(
                LINK, "must use a FIFO queue as DLQ for a FIFO Subscription."
            )
        if is_fifo(target) and not is_fifo(topic):
            raise InvalidParameter.of_attribute(
                LINK, "a standard topic cannot have a FIFO queue as DLQ."
            )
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
        raise InvalidParameter(error.text, Cause("FilterPolicy", error.reason)) from None


def _normal(name: str, value: str) -> str:
    if name == "ReplayPolicy":
        return refused_unless_empty(name, value)
    if name not in WRITABLE:
        raise InvalidParameter.because(
            "AttributeName", f"{shown(name)} is not an attribute of a subscription"
        )
    if name == "RawMessageDelivery":
        if value.lower() not in ("true", "false"):
            raise InvalidParameter.of_attribute(
                name, f"Invalid value [{shown(value)}]. Must be true or false."
            )
        return "true" if value.lower() == "true" else ""
    if name == "FilterPolicyScope":
        if value not in _SCOPES:
            rule = "Please use either MessageBody or MessageAttributes"
            raise InvalidParameter.of_attribute(name, f"Invalid value [{shown(value)}]. {rule}")
        return "" if value == _SCOPES[0] else value
    if value and not allowed_bytes(value):
        raise InvalidParameter.of_attribute(
            name, "failed to parse JSON. It has a character that XML cannot carry"
        )
    if name == "SubscriptionRoleArn" and len(value) > _ROLE_LENGTH_MAX:
        raise InvalidParameter.of_attribute(
            name, f"It must have at most {_ROLE_LENGTH_MAX} characters"
        )
    if value and name in (LINK, "DeliveryPolicy"):
        document(name, value)
    return value


def _queue_in(arn: str, parameter: str, what: str, account: Account) -> str:
    """`what` is how SNS's message refers to the parameter."""
    if reason := account.why_no_queue_arn(arn):
        raise InvalidParameter(what, Cause(parameter, reason))
    if (name := account.queue_in_arn(parameter, arn)) is None:
        reason = account.not_ours(arn)
        raise InvalidParameter(f"{what}. {reason}", Cause(parameter, reason))
    return name
