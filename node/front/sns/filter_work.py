"""Work that yields wherever it may be paused, which is at least every few milliseconds.

Only parsing a message and sorting the values of one field take longer, and are done once.
"""

from collections.abc import Generator, Iterator, Sequence
from typing import TypeVar

T = TypeVar("T")
Work = Generator[None, None, T]

VALUES_PER_STEP = 500


def in_steps(values: Sequence[T], span: range | None = None) -> Iterator[Sequence[T]]:
    span = range(len(values)) if span is None else span
    for start in span[::VALUES_PER_STEP]:
        yield values[start : min(start + VALUES_PER_STEP, span.stop)]
