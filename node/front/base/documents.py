"""Attributes that hold JSON, such as policies: reading, comparing and writing them."""

import json
import math
from decimal import Decimal
from typing import Any

from quorumq.client.dead_letters import LINK, DeadLetterLink
from quorumq.node.front.base.content import allowed_bytes
from quorumq.node.queues import limits
from quorumq.node.queues.attributes import statements_in

JSON_RULE = f"It must be a JSON object, of at most {limits.POLICY_BYTES_MAX} bytes"
STATEMENT_RULE = "Each statement must be a JSON object"

_DEPTH_MAX = 10
_NUMBER_LENGTH_MAX = 100


def json_object(text: str) -> dict[str, Any] | None:
    """None if the text breaks `JSON_RULE`."""
    if len(text.encode(errors="replace")) > limits.POLICY_BYTES_MAX or not allowed_bytes(text):
        return None
    try:
        document = json.loads(text, parse_int=_number, parse_float=_number, parse_constant=_number)
    except (ValueError, RecursionError):
        return None
    # The state machine parses it again, and must not run out of stack on one node only.
    return document if isinstance(document, dict) and _is_shallow(document, _DEPTH_MAX) else None


def has_statements(policy: dict[str, Any]) -> bool:
    return all(isinstance(statement, dict) for statement in statements_in(policy))


def allow_statement(
    label: str, account_ids: list[str], actions: list[str], arn: str
) -> dict[str, Any]:
    """What AddPermission adds to a policy."""

    def one_or_list(values: list[str]) -> str | list[str]:
        return values[0] if len(values) == 1 else values

    return {
        "Sid": label,
        "Effect": "Allow",
        "Principal": {"AWS": one_or_list([f"arn:aws:iam::{each}:root" for each in account_ids])},
        "Action": one_or_list(actions),
        "Resource": arn,
    }


def mean_the_same(attribute: str, one: str, other: str) -> bool:
    """For two values that have been checked. Layout does not count, nor the region of a link."""
    if one == other or not (one and other):
        return one == other
    if attribute == LINK:
        return _meaning_of_link(one) == _meaning_of_link(other)
    return attribute.endswith("Policy") and _exactly(one) == _exactly(other)


def _meaning_of_link(text: str) -> tuple[str, int | None]:
    link = DeadLetterLink.from_text(text)
    return link.queue, link.max_receives


def _exactly(document: str) -> object:
    """Python would take true for 1, which a filter does not, and refuse a very long integer."""
    return json.loads(
        document, parse_int=lambda n: (Decimal(n),), parse_float=lambda n: (float(n),)
    )


def _number(text: str) -> int | float:
    """Python reads NaN and Infinity, which are not JSON, and long integers only on some setups."""
    if len(text) > _NUMBER_LENGTH_MAX or not math.isfinite(float(text)):
        raise ValueError
    return int(text) if text.lstrip("-").isdigit() else float(text)


def _is_shallow(value: object, depth: int) -> bool:
    if depth == 0:
        return False
    if isinstance(value, dict):
        value = list(value.values())
    return not isinstance(value, list) or all(_is_shallow(each, depth - 1) for each in value)
