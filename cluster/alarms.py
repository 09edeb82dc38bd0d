"""What has come of the alarms that a checkpoint's sums have raised.

Replicas run the same code on the same data, so a mistake in a sum hits all of them together. A sum
that does not add up is therefore only an alarm, and a recount decides whether there is damage.
"""

from dataclasses import dataclass


@dataclass
class Alarms:
    false_count: int = 0
    corrections: int = 0  # each changes the checkpoint's digest
