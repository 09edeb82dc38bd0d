"""Work that can be paused. It yields what it has spent, in units of about a microsecond."""

from collections.abc import Callable, Generator, Iterable
from typing import TypeVar

T = TypeVar("T")
Work = Generator[int, None, T]

BYTES_PER_UNIT = 16  # the pace of the slowest search for a wildcard's text
BATCH_UNITS = 1000
_SIZED = (str, bytes)


def until(done: Callable[[T], object], items: Iterable[T], units_each: int = 1) -> Work[bool]:
    """Call `done` on each item until it returns something true, and say whether it did."""
    units, found = 0, False
    for item in items:
        units += units_each + (len(item) // BYTES_PER_UNIT if isinstance(item, _SIZED) else 0)
        if found := bool(done(item)):
            break
        if units >= BATCH_UNITS:
            yield units
            units = 0
    yield units
    return found
