"""Access keys, and what each may do to which queues."""

import fnmatch
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from itertools import chain

KEY_ID = re.compile(r"[A-Za-z0-9_.-]{1,128}")
KEY_SECRET_LENGTH_MIN = 16
QUEUE_PATTERN = re.compile(r"[A-Za-z0-9_.*-]{1,80}")
HOW_TO_MAKE_A_KEY = (
    "To make one, set QUORUMQ_ACCESS_KEY_ID to a name and QUORUMQ_SECRET_ACCESS_KEY to the output "
    "of `openssl rand -hex 20`, on every node."
)


class Right(StrEnum):
    SEND = "send"
    CONSUME = "consume"
    MANAGE = "manage"
    MONITOR = "monitor"


@dataclass
class Key:
    id: str
    secret: str = field(repr=False)
    rights: Mapping[Right, Sequence[str]] | None = None  # patterns; an administrator needs none

    def __post_init__(self) -> None:
        self.is_administrator = self.rights is None
        # These match the queues on which it has any right.
        self.patterns = None if self.rights is None else list(chain(*self.rights.values()))
        self._matchers = {
            right: re.compile("|".join(map(fnmatch.translate, names))).match
            for right, names in (self.rights or {}).items()
            if names
        }

    def has(self, right: Right) -> bool:
        return self.is_administrator or right in self._matchers

    def may(self, right: Right | None, queue_name: str) -> bool:
        """Any right lets a key see that a queue exists, and its settings: ask with None."""
        if self.is_administrator:
            return True
        if right is None:
            return any(matches(queue_name) for matches in self._matchers.values())
        return right in self._matchers and bool(self._matchers[right](queue_name))
