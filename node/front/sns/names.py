"""Topics' names and ARNs."""

import re

from quorumq.node.front.base.names import Account
from quorumq.node.front.errors import shown
from quorumq.node.front.sns.errors import InvalidParameter

TOPIC_NAME = re.compile(r"[A-Za-z0-9_-]{1,256}|[A-Za-z0-9_-]{1,251}\.fifo")
TOPIC_NAME_RULE = "It must have 1 to 256 letters, digits, hyphens and underscores"
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)


def topic_in(account: Account, parameter: str, arn: str | None) -> str:
    """Like a queue's ARN, it may name any region."""
    parts = _parts(parameter, arn)
    if len(parts) > 6 or not TOPIC_NAME.fullmatch(parts[5]):
        raise InvalidParameter.because(parameter, f"{shown(arn)} is not the ARN of a topic")
    return _ours(account, parameter, parts)


def subscription_in(account: Account, arn: str | None) -> tuple[str, str]:
    """The topic's name, and the subscription's id."""
    parts = _parts("SubscriptionArn", arn)
    if len(parts) != 7 or not TOPIC_NAME.fullmatch(parts[5]) or not _UUID.fullmatch(parts[6]):
        raise InvalidParameter("SubscriptionId")
    return _ours(account, "SubscriptionArn", parts), parts[6]


def _parts(parameter: str, arn: str | None) -> list[str]:
    if arn is None:
        raise InvalidParameter.because(parameter, "no value for required parameter")
    if len(parts := arn.split(":", 7)) < 6:
        raise InvalidParameter.because(
            parameter, f"An ARN must have at least 6 elements, not {len(parts)}"
        )
    if parts[0] != "arn" or parts[2] != "sns":
        raise InvalidParameter.because(parameter, f"{shown(arn)} is not an ARN of SNS")
    return parts


def _ours(account: Account, parameter: str, parts: list[str]) -> str:
    if parts[4] != account.id:
        raise InvalidParameter.because(
            parameter,
            f"It is of another account, {shown(parts[4])}. This cluster is "
            f"account {account.id}, where the topic would be {account.topic_arn(parts[5])}",
        )
    return parts[5]
