"""The PATTERNs of `export` and `migrate`, which choose queues and topics alike, by name."""

import fnmatch
from collections.abc import Collection, Sequence

from quorumq.cluster.errors import CannotRun


def chosen_by(
    patterns: Sequence[str], queues: Collection[str], topics: Collection[str]
) -> tuple[list[str], list[str]]:
    names = {*queues, *topics}
    found = set() if patterns else names
    for pattern in patterns:
        if not (matches := [name for name in names if fnmatch.fnmatchcase(name, pattern)]):
            raise CannotRun(
                f"No queue matches {pattern}, and no topic. In a shell, put a pattern in quotes."
            )
        found.update(matches)
    return sorted(found.intersection(queues)), sorted(found.intersection(topics))
