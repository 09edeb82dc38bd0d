"""What a node gives up as its disk fills. Sends stop first, so other work has the reserve."""

import sys
from dataclasses import dataclass
from typing import NamedTuple


class Margin(NamedTuple):
    """A member that is near its reserve, of disk or of memory. The largest users must stop."""

    share_left: float  # of the stretch before the reserve: 1 at its start, and 0 at the reserve
    left_bytes: int
    member: str


def margin_of(member: str, left_bytes: int, stretch_bytes: int) -> Margin | None:
    """`left_bytes` is how far the member is from its reserve."""
    if left_bytes >= stretch_bytes or not stretch_bytes:
        return None
    return Margin(max(left_bytes, 0) / stretch_bytes, max(left_bytes, 0), member)


@dataclass
class Space:
    reserve_bytes: int = 0
    free_bytes: int = sys.maxsize  # whoever runs the replica keeps this up to date

    @property
    def is_tight(self) -> bool:
        """The checkpoint returns its free pages to the disk, and the largest users must stop."""
        return self.free_bytes < 2 * self.reserve_bytes

    @property
    def is_low(self) -> bool:
        """Sends are refused."""
        return self.free_bytes < self.reserve_bytes

    @property
    def is_scarce(self) -> bool:
        """No log is kept for others, no payload is fetched, and a backup is broken off."""
        return self.free_bytes < self.reserve_bytes // 2

    @property
    def usable_bytes(self) -> int:
        """A node that is behind writes no more than this, rather than fill its disk and stop."""
        return self.free_bytes - self.reserve_bytes // 4
