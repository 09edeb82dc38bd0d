"""Subscriptions' filter policies: compile one, then ask whether a message matches it."""

import sys
from typing import Literal

from quorumq.node.front.sns.filter_operators import BadFilter, Test
from quorumq.node.front.sns.filter_policies import Rule, read_policy
from quorumq.node.front.sns.filter_subjects import Field, Subject
from quorumq.node.front.sns.filter_work import Work

__all__ = ["BadFilter", "Filter", "Scope", "Subject", "compile_filter", "compiled_bytes"]

Scope = Literal["MessageAttributes", "MessageBody"]


class Filter:
    def __init__(self, rule: Rule, scope: Scope) -> None:
        self._rule = rule
        self._find = Subject.in_body if scope == "MessageBody" else Subject.attribute

    def matches(self, subject: Subject) -> Work[bool]:
        return self._holds(self._rule, subject)

    def _holds(self, rule: Rule, subject: Subject) -> Work[bool]:
        for path, tests in rule.fields:
            field = yield from self._find(subject, path)
            if field is None or not (yield from _passes_any(tests, field)):
                return False
        for branches in rule.ors:
            if not (yield from self._any_holds(branches, subject)):
                return False
        return True

    def _any_holds(self, branches: list[Rule], subject: Subject) -> Work[bool]:
        for branch in branches:
            if (yield from self._holds(branch, subject)):
                return True
        return False


def _passes_any(tests: list[Test], field: Field) -> Work[bool]:
    for test in tests:
        if (yield from test(field)):
            return True
    return False


def compile_filter(text: str, scope: Scope) -> Filter | None:
    """None if the policy is empty, and lets every message through. Raises BadFilter."""
    rule = read_policy(text, nests=scope == "MessageBody")
    return None if rule is None else Filter(rule, scope)


def compiled_bytes(text: str) -> int:
    """An estimate, on the high side, of the memory that a policy's filter takes."""
    containers = text.count("{") + text.count("[")
    items = text.count(",") + text.count(".")
    return 5 * sys.getsizeof(text) + 800 * containers + 300 * items
