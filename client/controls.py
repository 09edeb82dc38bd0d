"""Our own attributes that limit a queue and pace its consumers, as values."""

from collections.abc import Mapping
from decimal import Decimal
from typing import NamedTuple, Self

MESSAGES_MAX = "MaximumMessages"
BYTES_MAX = "MaximumBytes"
RATE_MAX = "MaximumReceivesPerSecond"
IN_FLIGHT_MAX = "MaximumMessagesInFlight"
BACK_OFF_MIN = "MinimumBackoffSeconds"
BACK_OFF_MAX = "MaximumBackoffSeconds"
NAMES = (MESSAGES_MAX, BYTES_MAX, RATE_MAX, IN_FLIGHT_MAX, BACK_OFF_MIN, BACK_OFF_MAX)

# These can only be read, and only a paused queue has them.
PAUSED_AT = "PausedTimestamp"
PAUSED_UNTIL = "PausedUntilTimestamp"

# A receive that asks is told what holds it back: this, or the name of an attribute.
PAUSED = "Paused"


class Controls(NamedTuple):
    """Each is 0 if it is not set."""

    messages_max: int
    bytes_max: int
    receives_per_s: Decimal
    in_flight_max: int
    back_off_s_min: int
    back_off_s_max: int

    @classmethod
    def of(cls, attributes: Mapping[str, str]) -> Self:
        return cls(
            messages_max=int(attributes.get(MESSAGES_MAX, 0)),
            bytes_max=int(attributes.get(BYTES_MAX, 0)),
            receives_per_s=Decimal(attributes.get(RATE_MAX, 0)),
            in_flight_max=int(attributes.get(IN_FLIGHT_MAX, 0)),
            back_off_s_min=int(attributes.get(BACK_OFF_MIN, 0)),
            back_off_s_max=int(attributes.get(BACK_OFF_MAX, 0)),
        )
