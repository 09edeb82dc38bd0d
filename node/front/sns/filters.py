"""Subscriptions' filter policies: compile one, then ask whether a message matches it."""

import sys
from collections import OrderedDict
from collections.abc import Generator
from typing import Literal

from quorumq.node.front.sns.filter_operators import BadFilter
from quorumq.node.front.sns.filter_policies import Rule, read_policy
from quorumq.node.front.sns.filter_subjects import Subject
from quorumq.node.front.sns.filter_work import Work

__all__ = ["BadFilter", "Filter", "Scope", "Subject", "compile_filter"]

Scope = Literal["MessageAttributes", "MessageBody"]

STEP_UNITS = 3000
CACHE_BYTES_MAX = 128 * 2**20


class Filter:
    def __init__(self, rule: Rule, scope: Scope) -> None:
        self._rule = rule
        self._find = Subject.in_body if scope == "MessageBody" else Subject.attribute

    def matches(self, subject: Subject) -> bool:
        steps = self.steps(subject)
        try:
            while True:
                next(steps)
        except StopIteration as end:
            return bool(end.value)

    def steps(self, subject: Subject) -> Generator[None, None, bool]:
        """Yields after every few milliseconds of work on the subject, by whichever filters.

        Parsing the body, or an array attribute, is one step however long it takes.
        """
        work = self._holds(self._rule, subject)
        try:
            while True:
                units = next(work)
                subject.units_since_pause += units
                if subject.units_since_pause >= STEP_UNITS:
                    subject.units_since_pause = 0
                    yield
        except StopIteration as end:
            return bool(end.value)

    def _holds(self, rule: Rule, subject: Subject, depth: int = 0) -> Work[bool]:
        for path, tests in rule.keys:
            yield 1 + depth // 8  # Whatever is yielded here passes through each enclosing `$or`.
            if (field := (yield from self._find(subject, path))) is None:
                return False
            for test in tests:
                if (yield from test(field)):
                    break
            else:
                return False
        for branches in rule.ors:
            for branch in branches:
                if (yield from self._holds(branch, subject, depth + 1)):
                    break
            else:
                return False
        return True


class _Cache:
    """It is bounded by size, because one policy can be ten thousand times another."""

    def __init__(self) -> None:
        self._filters: OrderedDict[tuple[str, Scope], Filter | None] = OrderedDict()
        self._bytes = 0

    def get(self, text: str, scope: Scope) -> Filter | None:
        if (key := (text, scope)) in self._filters:
            self._filters.move_to_end(key)
            return self._filters[key]
        rule = read_policy(text, nests=scope == "MessageBody")
        compiled = self._filters[key] = None if rule is None else Filter(rule, scope)
        self._bytes += _bytes_held(text)
        while self._bytes > CACHE_BYTES_MAX:
            (oldest, _), _ = self._filters.popitem(last=False)
            self._bytes -= _bytes_held(oldest)
        return compiled


def _bytes_held(text: str) -> int:
    """An estimate, on the high side, for a policy's text and its filter together."""
    containers = text.count("{") + text.count("[")
    items = text.count(",") + text.count(".")
    return 1000 + 5 * sys.getsizeof(text) + 800 * containers + 300 * items


_CACHE = _Cache()


def compile_filter(text: str, scope: Scope) -> Filter | None:
    """None if the policy is empty, and lets every message through. Raises BadFilter."""
    return _CACHE.get(text, scope)
