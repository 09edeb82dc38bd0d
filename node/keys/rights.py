"""An access key, and what it may do to which queues and topics."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property

from quorumq.node import wildcards

KEY_ID = re.compile(r"[A-Za-z0-9_.-]{1,128}")
KEY_SECRET_LENGTH_MIN = 16
TOPIC_PREFIX = "topic:"
EVERYTHING = "*"  # the only pattern that covers both queues and topics
PATTERN = re.compile(rf"(?:{TOPIC_PREFIX})?[A-Za-z0-9_.*-]{{1,256}}")
PATTERN_RULE = "A pattern is one queue's name or topic:NAME, with * for any characters"
# Before this machine version there is no `topic:`, and every pattern covers topics too.
TOPIC_PATTERNS_SINCE = 3
HOW_TO_MAKE_A_KEY = (
    "To make one, set QUORUMQ_ACCESS_KEY_ID to a name and QUORUMQ_SECRET_ACCESS_KEY to the output "
    "of `openssl rand -hex 20`, on every node."
)


class Right(StrEnum):
    SEND = "send"
    CONSUME = "consume"
    MANAGE = "manage"
    MONITOR = "monitor"


# The first machine version that knows each. An older node exits on a right that it cannot decode.
RIGHT_SINCE = {Right.SEND: 1, Right.CONSUME: 1, Right.MANAGE: 1, Right.MONITOR: 1}

Rights = dict[Right, list[str]] | None  # the patterns of each; None stands for an administrator
_Matchers = dict[Right, Callable[[str], bool]]


@dataclass
class AccessKey:
    """With one secret. While a rotation's secrets overlap, there are several of one id."""

    id: str
    secret: str = field(repr=False)
    rights: Rights = None
    revision: int = 0  # of the cluster's table, as of which it is valid
    fingerprint: bytes = b""  # by this the cluster knows its last use
    is_replicated: bool = False  # otherwise it is from this node's settings
    until_s: float | None = None  # by the wall clock, for a secret that has been replaced
    is_suspended: bool = False

    @property
    def is_administrator(self) -> bool:
        return self.rights is None

    def queue_patterns(self, right: Right | None = None) -> list[str] | None:
        """For the queues on which it has that right, or any. None stands for all."""
        if self.rights is None:
            return None
        return [each for each in self._patterns(right) if not each.startswith(TOPIC_PREFIX)]

    def topic_patterns(self, right: Right | None = None) -> list[str] | None:
        """Like `queue_patterns`, and without their prefix."""
        if self.rights is None:
            return None
        return [
            each.removeprefix(TOPIC_PREFIX)
            for each in self._patterns(right)
            if each == EVERYTHING or each.startswith(TOPIC_PREFIX)
        ]

    def has(self, right: Right) -> bool:
        return self.rights is None or bool(self.rights.get(right))

    def may(self, right: Right | None, queue_name: str) -> bool:
        """Any right lets a key see that a queue exists, and its settings: ask with None."""
        return self.rights is None or _matches(self._of_queues, right, queue_name)

    def may_on_topic(self, right: Right | None, topic: str) -> bool:
        return self.rights is None or _matches(self._of_topics, right, topic)

    def _patterns(self, right: Right | None) -> list[str]:
        rights = self.rights or {}
        return [pattern for each in rights if right in (None, each) for pattern in rights[each]]

    @cached_property
    def _of_queues(self) -> _Matchers:
        return self._compile(self.queue_patterns)

    @cached_property
    def _of_topics(self) -> _Matchers:
        return self._compile(self.topic_patterns)

    def _compile(self, patterns_of: Callable[[Right], list[str] | None]) -> _Matchers:
        return {right: wildcards.any_of(found) for right in Right if (found := patterns_of(right))}


def _matches(matchers: _Matchers, right: Right | None, name: str) -> bool:
    if right is None:
        return any(matches(name) for matches in matchers.values())
    return right in matchers and matchers[right](name)


def is_fit_secret(secret: str) -> bool:
    return len(secret) >= KEY_SECRET_LENGTH_MIN and secret.isprintable()


def also_on_topics(rights: Rights) -> Rights:
    """What these rights mean before `TOPIC_PATTERNS_SINCE`."""

    def widened(patterns: list[str]) -> list[str]:
        plain = [each for each in patterns if not each.startswith(TOPIC_PREFIX)]
        return sorted({*patterns, *(TOPIC_PREFIX + each for each in plain if each != EVERYTHING)})

    return rights and {right: widened(patterns) for right, patterns in rights.items()}


def version_needed(rights: Rights) -> int:
    versions = [
        _version_of(right, pattern)
        for right, patterns in (rights or {}).items()
        for pattern in patterns
    ]
    return max(versions, default=1)


def known_at(version: int, rights: Rights) -> Rights:
    """The part of them that a node of that machine version can be told."""
    if rights is None:
        return None
    known = {
        right: [each for each in patterns if _version_of(right, each) <= version]
        for right, patterns in rights.items()
    }
    return {right: patterns for right, patterns in known.items() if patterns}


def _version_of(right: Right, pattern: str) -> int:
    return max(RIGHT_SINCE[right], TOPIC_PATTERNS_SINCE if pattern.startswith(TOPIC_PREFIX) else 1)
