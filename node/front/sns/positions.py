"""Where a page of topics or subscriptions ends: at a topic's name and a subscription's number."""

import re

from quorumq.node.front.base import paging
from quorumq.node.front.sns.errors import InvalidParameter
from quorumq.node.front.sns.names import TOPIC_NAME

SIZE = 100
_POSITION = re.compile(rf"({TOPIC_NAME.pattern}) ([0-9]{{1,19}})")


def position(topic: str, subscription_number: int = 0) -> str:
    return f"{topic} {subscription_number}"


def position_in(token: str | None) -> tuple[str, int]:
    if not token:
        return "", 0
    match = paging.position_in(token, _POSITION)
    if match is None or int(match[2]) >= 1 << 63:
        raise InvalidParameter("NextToken")
    return match[1], int(match[2])
