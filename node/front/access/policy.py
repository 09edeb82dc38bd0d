"""The Deny statements of a resource's policy. Its Allow statements grant nothing here."""

import ipaddress
import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

from quorumq.node import wildcards
from quorumq.node.front.cache import Cache
from quorumq.node.front.errors import shown
from quorumq.node.keys.rights import KEY_ID
from quorumq.node.queues.attributes import statements_in

_POLICY_KEYS = {"Version", "Id", "Statement"}
_STATEMENT_KEYS = {"Sid", "Effect", "Condition"} | {
    prefix + name for name in ("Principal", "Action", "Resource") for prefix in ("", "Not")
}
_PRINCIPAL = re.compile(
    r"(?P<account>[0-9]{12})|arn:[a-z-]+:(?:iam|sts)::(?P<owner>[0-9]{12}):(?P<identity>.+)"
)
_NEGATED = {
    "StringNotEquals": "StringEquals",
    "StringNotLike": "StringLike",
    "ArnNotEquals": "ArnEquals",
    "ArnNotLike": "ArnLike",
    "NotIpAddress": "IpAddress",
}


class CannotEvaluate(Exception):
    pass


@dataclass(frozen=True, slots=True)
class Attempt:
    account: str
    key_id: str
    by_administrator: bool
    action: str  # with its service, as in sqs:SendMessage
    resource_arn: str
    source_ip: str
    secure: bool
    service: str = ""  # for a topic's delivery, which has neither a key nor an address
    source_arn: str = ""  # the topic that delivers, or that a key subscribes the queue to

    @classmethod
    def of_delivery(cls, account: str, queue_arn: str, topic_arn: str) -> Self:
        return cls(
            account,
            key_id="",
            by_administrator=False,
            action="sqs:SendMessage",
            resource_arn=queue_arn,
            source_ip="",
            secure=True,
            service="sns.amazonaws.com",
            source_arn=topic_arn,
        )

    @property
    def principal_arn(self) -> str:
        return self.key_id and f"arn:aws:iam::{self.account}:user/{self.key_id}"


Test = Callable[[Attempt], bool]
# An empty value means that the attempt does not have that key.
_TEXT_KEYS: dict[str, Callable[[Attempt], str]] = {
    "aws:principalarn": lambda attempt: attempt.principal_arn,
    "aws:principalaccount": lambda attempt: attempt.key_id and attempt.account,
    "aws:sourcearn": lambda attempt: attempt.source_arn,
    "aws:sourceaccount": lambda attempt: attempt.source_arn and attempt.account,
    # A topic's default policy knows the account's own callers by this.
    "aws:sourceowner": lambda attempt: (
        attempt.account if attempt.source_arn or attempt.action.startswith("sns:") else ""
    ),
    "aws:username": lambda attempt: attempt.key_id,
}
_BOOLEAN_KEYS: dict[str, Test] = {
    "aws:securetransport": lambda attempt: attempt.secure,
    "aws:principalisawsservice": lambda attempt: bool(attempt.service),
}


class Evaluator:
    def __init__(self, cache_bytes: int) -> None:
        self._compiled: Cache[tuple[str, frozenset[str]], list[list[Test]]] = Cache(cache_bytes)

    def denies(self, policy: str, actions: frozenset[str], attempt: Attempt) -> bool:
        """All attempts must be on one account."""
        if (denials := self._compiled.get((policy, actions))) is None:
            try:
                denials = compile_denials(policy, actions, attempt.account)
            except CannotEvaluate:  # it was set while the cluster ran without keys
                return True
            size = _estimated_bytes(policy, len(denials))
            self._compiled.add({(policy, actions): (denials, size)})
        return any_matches(denials, attempt)


def any_matches(denials: list[list[Test]], attempt: Attempt) -> bool:
    return any(all(test(attempt) for test in tests) for tests in denials)


def named_statements(policy: str) -> list[tuple[str, dict[str, Any]]]:
    """Each with its Sid, or else its place."""
    statements = enumerate(statements_in(json.loads(policy or "{}")), 1)
    return [(each.get("Sid") or f"number {number}", each) for number, each in statements]


def denials_in(policy: str) -> list[dict[str, Any]]:
    statements = statements_in(json.loads(policy or "{}"))
    return [statement for statement in statements if statement.get("Effect") != "Allow"]


def loses_a_deny(before: str, after: str) -> bool:
    kept = denials_in(after)
    return any(statement not in kept for statement in denials_in(before))


def _estimated_bytes(policy: str, denials: int) -> int:
    return 250 + 4000 * denials + len(policy) * (20 if denials else 1)


def compile_denials(policy: str, actions: frozenset[str], account: str) -> list[list[Test]]:
    """`actions` are all that the service has. A statement that names another is refused."""
    denials = []
    document = json.loads(policy, object_pairs_hook=_without_repeats)
    if unknown := document.keys() - _POLICY_KEYS:  # a misspelt Statement could hide a Deny
        raise CannotEvaluate(f"the element {shown(min(unknown))}")
    for statement in statements_in(document):
        if (effect := statement.get("Effect")) == "Deny":
            denials.append(_compile(statement, actions, account))
        elif effect != "Allow":
            raise CannotEvaluate(f"the Effect {shown(effect)}")
    return denials


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """The parser would keep only the last of two members with one name."""
    members: dict[str, Any] = {}
    for name, value in pairs:
        if name in members:
            raise CannotEvaluate(f"two elements named {shown(name)} in one object")
        members[name] = value
    return members


def _compile(statement: dict[str, Any], actions: frozenset[str], account: str) -> list[Test]:
    if unknown := statement.keys() - _STATEMENT_KEYS:
        raise CannotEvaluate(f"the element {shown(min(unknown))}")
    sparing = "NotPrincipal" in statement
    tests = [
        _element(statement, "Principal", lambda value: _principal(value, account, sparing)),
        _element(statement, "Action", lambda value: _action(value, actions)),
        _element(statement, "Resource", _resource),
    ]
    conditions = statement.get("Condition", {})
    if conditions != {}:
        for operator, comparisons in _mapping(conditions).items():
            tests += [_comparison(operator, *each) for each in _mapping(comparisons).items()]
    return tests


def _comparison(operator: str, key: str, values: Any) -> Test:
    plain = operator.removesuffix("IfExists")
    if plain in _NEGATED:
        test = _negated(_condition(_NEGATED[plain], key, _texts(values)))
    else:
        test = _condition(plain, key, _texts(values))
    holds_if_absent = plain in _NEGATED or plain != operator
    return _where_present(key, test, holds_if_absent)


def _element(statement: dict[str, Any], name: str, compile_test: Callable[[Any], Test]) -> Test:
    if f"Not{name}" not in statement:
        return compile_test(statement.get(name, "*"))
    if name in statement:
        raise CannotEvaluate(f"both {name} and Not{name}")
    return _negated(compile_test(statement[f"Not{name}"]))


def _negated(test: Test) -> Test:
    return lambda attempt: not test(attempt)


def _where_present(key: str, test: Test, otherwise: bool) -> Test:
    """Of a key that is missing, only a negation and an IfExists hold."""
    read = (_TEXT_KEYS | {"aws:sourceip": lambda attempt: attempt.source_ip}).get(key.lower())
    return lambda attempt: test(attempt) if read is None or read(attempt) else otherwise


def _principal(value: Any, account: str, sparing: bool) -> Test:
    """Other accounts, and services but SNS, never call here, so naming them matches nobody."""
    principals = {"AWS": "*"} if value == "*" else _mapping(value)
    if unknown := principals.keys() - {"AWS", "Service", "Federated", "CanonicalUser"}:
        raise CannotEvaluate(f"the kind of principal {shown(min(unknown))}")
    services = _texts(principals["Service"]) if "Service" in principals else []
    of_aws = _texts(principals["AWS"]) if "AWS" in principals else []
    anyone = "*" in of_aws
    identities = {_identity_in(each, account) for each in of_aws if each != "*"}
    key_ids = {each.removeprefix("user/") for each in identities if each.startswith("user/")}
    administrator = "root" in identities
    # On AWS, NotPrincipal must list the account beside each user that it spares. That spares the
    # account's root, not its other users.
    every_key = administrator and not sparing

    def matches(attempt: Attempt) -> bool:
        if anyone or attempt.service:
            return anyone or attempt.service in services
        return (
            every_key or attempt.key_id in key_ids or (administrator and attempt.by_administrator)
        )

    return matches


def _identity_in(principal: str, account: str) -> str:
    """Return "root" or "user/KEY_ID", or an empty text if it is of another account."""
    if match := _PRINCIPAL.fullmatch(principal):
        if (match["account"] or match["owner"]) != account:
            return ""
        identity = match["identity"] or "root"
        if identity == "root":
            return identity
        key_id = identity.rpartition("/")[2]
        if identity.startswith("user/") and KEY_ID.fullmatch(key_id):
            return f"user/{key_id}"
    raise CannotEvaluate(f"the principal {shown(principal)}")


def _action(value: Any, actions: frozenset[str]) -> Test:
    named: set[str] = set()
    for text in _texts(value):
        matches = _wildcards([text.lower()])
        if not (found := [name for name in actions if matches(name.lower())]):
            raise CannotEvaluate(f"the action {shown(text)}")
        named.update(found)
    return lambda attempt: attempt.action in named or attempt.action.removesuffix("Batch") in named


def _resource(value: Any) -> Test:
    patterns = []
    for text in _texts(value):
        if not text.startswith(("arn:", "*")):
            raise CannotEvaluate(f"the resource {shown(text)}")
        patterns.append(_in_any_region(text))
    matches = _wildcards(patterns)
    return lambda attempt: matches(attempt.resource_arn)


def _in_any_region(arn: str) -> str:
    """A cluster answers for every partition and region, so those of an ARN do not count."""
    return re.sub("^arn:[^:]*:([^:]*):[^:]*:", r"arn:*:\1:*:", arn)


def _condition(operator: str, key: str, values: list[str]) -> Test:
    if operator == "Bool" and (holds := _BOOLEAN_KEYS.get(key.lower())):
        wanted = {value.lower() for value in values}
        if wanted <= {"true", "false"}:
            return lambda attempt: str(holds(attempt)).lower() in wanted
    elif operator == "IpAddress" and key.lower() == "aws:sourceip":
        try:
            networks = [ipaddress.ip_network(value, strict=False) for value in values]
        except ValueError as error:
            raise CannotEvaluate(f"an address: {shown(error)}") from None
        return lambda attempt: any(
            ipaddress.ip_address(attempt.source_ip) in network for network in networks
        )
    elif read := _TEXT_KEYS.get(key.lower()):
        if key.lower() == "aws:sourcearn":
            values = list(map(_in_any_region, values))
            if operator == "StringEquals":
                return lambda attempt: _in_any_region(read(attempt)) in values
        if operator == "StringEquals":
            return lambda attempt: read(attempt) in values
        if operator in ("StringLike", "ArnLike", "ArnEquals"):
            matches = _wildcards(values)
            return lambda attempt: matches(read(attempt))
    raise CannotEvaluate(f"this condition on {shown(key)}")


def _wildcards(patterns: list[str]) -> Callable[[str], bool]:
    """In a policy, a bracket stands for itself."""
    return wildcards.any_of(pattern.replace("[", "[[]") for pattern in patterns)


def _texts(value: Any) -> list[str]:
    texts = []
    for item in value if isinstance(value, list) and value else [value]:
        if not isinstance(item, str | int) or "${" in str(item):
            raise CannotEvaluate(f"the value {shown(item)}")
        texts.append(str(item))
    return texts


def _mapping(value: Any) -> dict[str, Any]:
    if not (isinstance(value, dict) and value):
        raise CannotEvaluate(f"the value {shown(value)}")
    return value
