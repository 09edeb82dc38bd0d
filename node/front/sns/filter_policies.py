"""A filter policy's structure and limits."""

from dataclasses import dataclass, field
from typing import Any

from quorumq.node.front.errors import shown
from quorumq.node.front.sns.filter_operators import (
    OPERATORS,
    BadFilter,
    Test,
    compile_alternative,
    refusal,
    wildcard_points,
)
from quorumq.node.front.sns.filter_subjects import Path
from quorumq.node.front.sns.filter_values import parse_json, utf8

_POLICY_BYTES_MAX = 256 * 1024
_KEYS_MAX = 5
_COMPLEXITY_MAX = 150
_WILDCARD_POINTS_MAX = 100


@dataclass(slots=True)
class Rule:
    """It holds if each field passes one of its tests, and each `$or` has a branch that holds."""

    fields: list[tuple[Path, list[Test]]] = field(default_factory=list)
    ors: list[list["Rule"]] = field(default_factory=list)


def read_policy(text: str, nests: bool) -> Rule | None:
    if len(utf8(text)) > _POLICY_BYTES_MAX:
        raise refusal(f"Filter policy can not be larger than {_POLICY_BYTES_MAX} bytes")
    try:
        policy = parse_json(text or "{}")
    except ValueError as error:
        raise refusal(f"failed to parse JSON. {shown(error)}") from None
    if not isinstance(policy, dict):
        raise refusal("Filter is not an object")
    if not policy:
        return None
    rule = Rule()
    _Reader(nests).add_object(rule, policy, (), _COMPLEXITY_MAX)
    return rule


class _Reader:
    """Each method returns the complexity of what it added, and refuses more than `room`.

    Every level of a policy needs room of its own, so that also bounds the recursion.
    """

    def __init__(self, nests: bool) -> None:
        self._nests = nests
        self._paths: set[Path] = set()
        self._wildcard_points = 0

    def add_object(self, rule: Rule, members: dict[str, Any], parent: Path, room: int) -> int:
        if not members:
            raise refusal("Empty objects are not allowed")
        complexity = 1
        for key, value in members.items():
            left = room // complexity
            path = (*parent, *key.split(".", _COMPLEXITY_MAX)) if self._nests else (key,)
            if key == "$or" and _are_branches(value):
                complexity *= self._add_or(rule, value, parent, left)
            elif isinstance(value, list):
                complexity *= self._add_key(rule, value, path, left)
            elif not isinstance(value, dict):
                raise refusal(f'"{shown(key)}" must be an object or an array')
            elif self._nests:
                _check_complexity(len(path), left)
                complexity *= self.add_object(rule, value, path, left)
            else:
                raise BadFilter(
                    "Filter policy scope MessageAttributes does not support nested filter policy",
                    "a nested filter must be matched against the body",
                )
        return complexity

    def _add_or(self, rule: Rule, branches: list[Any], parent: Path, room: int) -> int:
        complexity = len(branches)  # Each branch is counted as 1 until it has been read.
        _check_complexity(complexity, room)
        rule.ors.append([Rule() for _ in branches])
        for branch, members in zip(rule.ors[-1], branches, strict=True):
            others = complexity - 1
            complexity = others + self.add_object(branch, members, parent, room - others)
        return complexity

    def _add_key(self, rule: Rule, alternatives: list[Any], path: Path, room: int) -> int:
        if not alternatives:
            raise refusal("Empty arrays are not allowed")
        self._paths.add(path)
        if len(self._paths) > _KEYS_MAX:
            raise refusal(f"Filter policy can not have more than {_KEYS_MAX} keys")
        _check_complexity(complexity := len(alternatives) * len(path), room)
        rule.fields.append((path, list(map(compile_alternative, alternatives))))
        points = list(filter(None, map(wildcard_points, alternatives)))
        self._wildcard_points += sum(points) * len(points)
        if self._wildcard_points > _WILDCARD_POINTS_MAX:
            raise refusal(f"Wildcards can not cost more than {_WILDCARD_POINTS_MAX} points")
        return complexity


def _are_branches(value: Any) -> bool:
    return (
        isinstance(value, list)
        and len(value) >= 2
        and all(isinstance(item, dict) and OPERATORS.keys().isdisjoint(item) for item in value)
    )


def _check_complexity(complexity: int, room: int) -> None:
    if complexity > room:
        raise refusal("Filter policy is too complex")
