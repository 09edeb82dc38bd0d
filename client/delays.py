"""Messages for later: a time as a delay, and what to do about a delay that is too long."""

import math
import time
from datetime import datetime

DELAY_S_MAX = 900  # unless the queue has the attribute below
LONG_DELAYS = "MaximumDelaySeconds"


def seconds_until(at: datetime) -> int:
    """Rounded up, so that a message is never early. A time without a zone is local."""
    if not isinstance(at, datetime):
        raise TypeError(f"`at` is a datetime, not {type(at).__name__}.")
    return max(math.ceil(at.timestamp() - time.time()), 0)


def how_to_allow(queue_name: str, delay_s: int) -> str:
    return (
        f"A delay of {delay_s} s needs a standard queue whose attribute {LONG_DELAYS} is at least "
        f"that. It can be up to a year: `quorumq queue set {queue_name} {LONG_DELAYS}=SECONDS`."
    )
