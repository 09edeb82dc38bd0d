"""An access key, and what it may do to which queues and topics. Their patterns are the same."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from itertools import chain

from quorumq.node import wildcards

KEY_ID = re.compile(r"[A-Za-z0-9_.-]{1,128}")
KEY_SECRET_LENGTH_MIN = 16
QUEUE_PATTERN = re.compile(r"[A-Za-z0-9_.*-]{1,256}")
HOW_TO_MAKE_A_KEY = (
    "To make one, set QUORUMQ_ACCESS_KEY_ID to a name and QUORUMQ_SECRET_ACCESS_KEY to the output "
    "of `openssl rand -hex 20`, on every node."
)


class Right(StrEnum):
    SEND = "send"
    CONSUME = "consume"
    MANAGE = "manage"
    MONITOR = "monitor"


Rights = dict[Right, list[str]] | None  # the patterns of each; None stands for an administrator


@dataclass
class Key:
    """With one secret. While a rotation's secrets overlap, there are several of one id."""

    id: str
    secret: str = field(repr=False)
    rights: Rights = None
    revision: int = 0  # of the cluster's table, as of which it is valid
    fingerprint: bytes = b""  # by this the cluster knows its last use
    is_replicated: bool = False  # otherwise it is from this node's settings
    until_s: float | None = None  # by the wall clock, for a secret that has been replaced

    @property
    def is_administrator(self) -> bool:
        return self.rights is None

    @property
    def patterns(self) -> list[str] | None:
        """These match the queues on which it has any right."""
        return None if self.rights is None else list(chain(*self.rights.values()))

    def has(self, right: Right) -> bool:
        return self.rights is None or right in self._matchers

    def may(self, right: Right | None, queue_name: str) -> bool:
        """Any right lets a key see that a queue exists, and its settings: ask with None."""
        if self.rights is None:
            return True
        if right is None:
            return any(matches(queue_name) for matches in self._matchers.values())
        return right in self._matchers and self._matchers[right](queue_name)

    @cached_property
    def _matchers(self) -> dict[Right, Callable[[str], bool]]:
        return {
            right: wildcards.any_of(names) for right, names in (self.rights or {}).items() if names
        }


def is_fit_secret(secret: str) -> bool:
    return len(secret) >= KEY_SECRET_LENGTH_MIN and secret.isprintable()
