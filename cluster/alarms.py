"""What has come of the alarms that a checkpoint's sums have raised.

Replicas run the same code on the same data, so a mistake in a sum hits all of them together. A sum
that does not add up is therefore only an alarm, and a recount decides whether there is damage.

A recount cannot see a row of the state that is intact but out of date. So once it has corrected the
state's sum, that state is *in doubt* until a majority's digests agree with it (`raft/audit.py`).
"""

from dataclasses import dataclass


@dataclass
class Alarms:
    """The store counts on any thread, and the audit confirms on the loop."""

    false_count: int = 0
    corrections: int = 0  # each changes the checkpoint's digest
    # These two are values of `corrections`, so that a late confirmation ends no newer doubt.
    doubted: int = 0
    confirmed: int = 0

    @property
    def is_in_doubt(self) -> bool:
        return self.doubted > self.confirmed
