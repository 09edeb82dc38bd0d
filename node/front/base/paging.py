"""Pages of topics and of subscriptions. A token says after which of them the next page begins."""

import base64
import re

from quorumq.node.front.sns.names import TOPIC_NAME, wrong

SIZE = 100
_PLACE = re.compile(rf"({TOPIC_NAME.pattern}) ([0-9]{{1,19}})")


def place_in(token: str | None) -> tuple[str, int]:
    """A topic's name, and a subscription's key."""
    if not token:
        return "", 0
    try:
        match = _PLACE.fullmatch(base64.b64decode(token, validate=True).decode())
    except ValueError:
        match = None
    if match is None or int(match[2]) >= 1 << 63:
        raise wrong("NextToken")
    return match[1], int(match[2])


def next_token(places: list[tuple[str, int]]) -> dict[str, str]:
    """`places` has one more than the page holds, if another page follows."""
    if len(places) <= SIZE:
        return {}
    return {"NextToken": base64.b64encode("{} {}".format(*places[SIZE - 1]).encode()).decode()}
