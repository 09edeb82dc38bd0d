"""The alternatives in a filter policy's arrays, each checked and turned into a test of a field."""

import ipaddress
import math
import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from functools import partial
from typing import Any

from quorumq.node.front.errors import shown
from quorumq.node.front.sns import filter_values as values
from quorumq.node.front.sns.filter_subjects import Field
from quorumq.node.front.sns.filter_values import Order, Value, utf8
from quorumq.node.front.sns.filter_work import Work, in_steps

Test = Callable[[Field], Work[bool]]

_STARS_MAX = 3
_NOT_UTF8 = b"\xff"  # sorts after all text, and is in none
_LONG_PIECE_BYTES = 100
_CLUE_BYTES = 16
_BLOCK = re.compile("([^/]+)/([0-9]{1,3})")


class BadFilter(Exception):
    def __init__(self, text: str, reason: str) -> None:
        """`text` is what follows "Invalid parameter: " on AWS, and `reason` is for a form."""
        super().__init__(text)
        self.text, self.reason = text, reason


def refusal(reason: str) -> BadFilter:
    return BadFilter(f"FilterPolicy: {reason}", reason)


def compile_alternative(alternative: Any) -> Test:
    if isinstance(alternative, list):
        raise refusal("Match value must be String, number, true, false, or null")
    if not isinstance(alternative, dict):
        return partial(_has, _value(alternative))
    if len(alternative) != 1:
        raise refusal("Only one key allowed in match expression")
    [(name, operand)] = alternative.items()
    if name not in OPERATORS:
        raise refusal(f"Unrecognized match type {shown(name)}")
    return OPERATORS[name](operand)


def wildcard_points(alternative: Any) -> int:
    """For an alternative that has compiled."""
    if not isinstance(alternative, dict):
        return 0
    stars: int = alternative.get("wildcard", "").count("*")
    if stars > 1:
        return 3 * stars
    return stars + 1 if "anything-but" in alternative else stars


def _value(scalar: str | float | bool | None) -> Value:
    if isinstance(scalar, float) and math.isinf(scalar):
        raise refusal("A number is too large to compare")
    return values.value_of(scalar)


def _text(name: str, operand: Any) -> str:
    if not isinstance(operand, str):
        raise refusal(f"{name} match pattern must be a string")
    return operand


def _has(value: Value, field: Field) -> Work[bool]:
    yield
    return value in field.values


def _between(
    order: Order,
    low: bytes | float,
    high: bytes | float,
    negated: bool = False,
    fits: Callable[[bytes], bool] | None = None,
    clue: bytes = b"",
) -> Test:
    """A value matches if its key is from `low` to `high`, and `fits` as well if that is given.

    Whatever fits contains the clue, which is much quicker to look for.
    """

    def test(field: Field) -> Work[bool]:
        keys = yield from field.sorted_by(order)
        span = range(bisect_left(keys, low), bisect_right(keys, high))
        yield
        if negated and len(span) < len(field.values):
            return True
        if fits is None:
            return bool(span) and not negated
        if clue not in field.joined(order):
            return bool(span) and negated
        for some in in_steps(keys, span):
            fitting = sum(fits(key) for key in some if clue in key)
            passing = len(some) - fitting if negated else fitting
            if passing:
                return True
            yield
        return False

    return test


def _prefix(operand: Any, negated: bool = False) -> Test:
    start = utf8(_text("prefix", operand))
    return _between(values.FORWARDS, start, start + _NOT_UTF8, negated)


def _suffix(operand: Any, negated: bool = False) -> Test:
    end = utf8(_text("suffix", operand))[::-1]
    return _between(values.BACKWARDS, end, end + _NOT_UTF8, negated)


def _equals_ignore_case(operand: Any) -> Test:
    folded = utf8(_text("equals-ignore-case", operand).casefold())
    return _between(values.CASELESS, folded, folded)


def _wildcard(operand: Any, negated: bool = False) -> Test:
    pattern, order = utf8(_text("wildcard", operand)), values.FORWARDS
    if pattern.count(b"*") > _STARS_MAX:
        raise refusal(f"A wildcard pattern can not have more than {_STARS_MAX} wildcards")
    if b"*" not in pattern:
        return _between(order, pattern, pattern, negated)
    if pattern.startswith(b"*"):  # Only its end can narrow the search.
        pattern, order = pattern[::-1], values.BACKWARDS
    head, *middle, tail = pattern.split(b"*")
    if not (middle or tail):
        return _between(order, head, head + _NOT_UTF8, negated)
    clue = max(*middle, tail, b"", key=len)[:_CLUE_BYTES]
    fits = partial(_fits, len(head), middle, tail)
    return _between(order, head, head + _NOT_UTF8, negated, fits, clue)


def _fits(start: int, middle: list[bytes], tail: bytes, text: bytes) -> bool:
    """Each piece takes its first place. That leaves most room, so nothing is tried twice."""
    if not text.endswith(tail, start):
        return False
    end = len(text) - len(tail)
    for piece in middle:
        if _LONG_PIECE_BYTES <= len(piece) <= end - start:
            # CPython's search is quadratic unless the text is much longer than the piece.
            padded = text[:end] + _NOT_UTF8 * (3 * len(piece) + 2500)
            start = padded.find(piece, start)
        else:
            start = text.find(piece, start, end)
        if start < 0:
            return False
        start += len(piece)
    return True


def _anything_but(operand: Any) -> Test:
    if isinstance(operand, dict):
        if len(operand) != 1:
            raise refusal("Only one key allowed in anything-but pattern")
        [(name, inner)] = operand.items()
        if name not in _NEGATABLE:
            raise refusal(f"Unsupported anything-but pattern: {shown(name)}")
        return _NEGATABLE[name](inner, True)
    scalars = operand if isinstance(operand, list) else [operand]
    if not scalars:
        raise refusal("Empty arrays are not allowed")
    if not set(map(type, scalars)) <= {str, float}:
        raise refusal("Value of anything-but must be a string, a number or an array of them")
    unwanted = frozenset(map(_value, scalars))

    def test(field: Field) -> Work[bool]:
        yield
        return not field.values <= unwanted

    return test


def _numeric(operand: Any) -> Test:
    if not (isinstance(operand, list) and operand):
        raise refusal("Value of numeric must be an array that is not empty")
    low, high = _comparison(operand[:2], ("=", "<", "<=", ">", ">="))
    if len(operand) > 2:
        if operand[0] not in (">", ">=") or len(operand) > 4:
            raise refusal("Too many elements in numeric expression")
        _, high = _comparison(operand[2:], ("<", "<="))
        if operand[1] >= operand[3]:
            raise refusal("Bottom must be less than top")
    return _between(values.NUMBERS, low, high)


def _comparison(terms: list[Any], signs: tuple[str, ...]) -> tuple[float, float]:
    """The least and the greatest number that pass."""
    sign, number = terms[0], terms[-1]
    if not isinstance(sign, str):
        raise refusal("Invalid member in numeric match: an operator must come before each number")
    if sign not in signs:
        raise refusal(f"Bad numeric range operator: {shown(sign)}")
    if not (isinstance(number, float) and math.isfinite(number)):
        raise refusal(f"Value of {sign} must be numeric")
    bound = values.rounded(number)
    if sign in ("<", ">"):
        bound = math.nextafter(bound, -math.inf if sign == "<" else math.inf)
    return -math.inf if "<" in sign else bound, math.inf if ">" in sign else bound


def _cidr(operand: Any) -> Test:
    parts = _BLOCK.fullmatch(_text("cidr", operand))
    address = parts and values.parse_address(parts[1])
    if not (parts and address and int(parts[2]) <= address.max_prefixlen):
        raise refusal(f"Malformed CIDR, an address, one '/' and a mask required: {shown(operand)}")
    block = ipaddress.ip_network(operand, strict=False)
    return _between(values.ADDRESSES, values.address_key(block[0]), values.address_key(block[-1]))


def _exists(operand: Any) -> Test:
    if not isinstance(operand, bool):
        raise refusal("exists match pattern must be either true or false.")

    def test(field: Field) -> Work[bool]:
        yield
        return bool(field.values) == operand

    return test


_NEGATABLE = {"prefix": _prefix, "suffix": _suffix, "wildcard": _wildcard}
OPERATORS: dict[str, Callable[[Any], Test]] = {
    **_NEGATABLE,
    "equals-ignore-case": _equals_ignore_case,
    "anything-but": _anything_but,
    "numeric": _numeric,
    "cidr": _cidr,
    "exists": _exists,
}
