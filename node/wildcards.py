"""Matches names against patterns like those of a shell."""

import fnmatch
import re
from collections.abc import Callable, Iterable


def any_of(patterns: Iterable[str]) -> Callable[[str], bool]:
    """`fnmatchcase` would keep 32,768 patterns, long after their queues are gone."""
    combined = re.compile("|".join(map(fnmatch.translate, patterns)))
    return lambda text: combined.fullmatch(text) is not None
