"""Whom the Deny statements of a policy would stop on the cluster.

A policy that was written for IAM's roles and AWS's services can stop everyone here. To find out,
each statement is tried with the front's own code, on every key and topic that could call.
"""

import ipaddress
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from typing import Any

from quorumq.node import wildcards
from quorumq.node.definitions.applying.destination import Destination
from quorumq.node.definitions.model import QueueDefinition, TopicDefinition
from quorumq.node.front.access import policy
from quorumq.node.front.access.policy import Attempt
from quorumq.node.front.base.resources import QUEUE, TOPIC
from quorumq.node.keys.rights import AccessKey, Right
from quorumq.node.queues.attributes import compact

UNREADABLE = (
    "No key could receive and delete its messages, so they stay at the source. Change its policy, "
    "or create a key that the policy spares."
)
STOPS_NO_KEY = "stops no key."
_ANOTHER_KEY = " "  # no key has this id, so it stands for all that a statement does not name
_ANOTHER_ADDRESS = "192.0.2.1"  # it is reserved for examples
_NAMED_MAX = 10
_READING = ("sqs:ReceiveMessage", "sqs:DeleteMessage")

Statement = dict[str, Any]


class Callers:
    def __init__(self, cluster: Destination) -> None:
        self._cluster, self._account = cluster, cluster.account
        self._keys = cluster.working_keys()

    def can_read(self, queue: str, text: str) -> bool:
        if not (self._cluster.enforces_policies and (statements := policy.denials_in(text))):
            return True
        try:
            denies = self._compile(statements, QUEUE.policy_actions)
        except policy.CannotEvaluate:
            return False
        arn, is_secure = self._account.arn(queue), self._cluster.is_secure_transport
        keys = _possible_keys(statements) if self._keys is None else self._keys
        return any(
            not any(
                denies(self._attempt(key, action, arn, address, is_secure)) for action in _READING
            )
            for key in keys
            if key.may(Right.CONSUME, queue)
            for address in _addresses(statements)
        )

    def effects(
        self, definition: QueueDefinition | TopicDefinition, topics: Sequence[str] = ()
    ) -> Iterator[str]:
        """A line for each Deny, all of which can be evaluated. `topics` are those that feed it."""
        if not self._cluster.enforces_policies:
            return
        kind = QUEUE if isinstance(definition, QueueDefinition) else TOPIC
        arn, actions = kind.arn(self._account, definition.name), kind.policy_actions
        for name, statement in _named_denials(definition.attributes.get("Policy", "")):
            covered = self._actions_of(statement, actions, arn)
            effects = [self._on_keys(statement, actions, covered, arn)]
            effects += self._on_topics(statement, definition.name, topics)
            if ":role/" in compact(statement):
                effects.append("No key is a role: put user/KEY_NAME in place of role/ROLE_NAME.")
            yield f"The Deny {name} {' '.join(effects)}"

    def _actions_of(self, statement: Statement, actions: frozenset[str], arn: str) -> list[str]:
        named = {name: value for name, value in statement.items() if name.endswith("Action")}
        denies = self._compile([{"Effect": "Deny", **named}], actions)
        anyone = AccessKey(_ANOTHER_KEY, "")
        return [each for each in sorted(actions) if denies(self._attempt(anyone, each, arn))]

    def _on_keys(
        self, statement: Statement, actions: frozenset[str], covered: list[str], arn: str
    ) -> str:
        denies = self._compile([statement], actions)
        keys = {key.id: key for key in [*_possible_keys([statement]), *(self._keys or ())]}

        def stopped(address: str, is_secure: bool) -> frozenset[str]:
            return frozenset(
                key.id
                for key in keys.values()
                for action in covered[:1]  # the rest of a statement does not depend on it
                if denies(self._attempt(key, action, arn, address, is_secure))
            )

        addresses, is_secure = _addresses([statement]), self._cluster.is_secure_transport
        by_address = {stopped(address, is_secure) for address in addresses}
        if not (ids := frozenset().union(*by_address)):
            return STOPS_NO_KEY
        if _ANOTHER_KEY not in ids:
            whom = f"the keys {listed(ids)}"
        elif spared := keys.keys() - ids:
            whom = f"every key but {listed(spared)}"
        else:
            whom = "every key"
        names = [each.partition(":")[2] for each in covered if not each.endswith("Batch")]
        what = "every action" if len(covered) == len(actions) else listed(names or covered)
        when = ", at some addresses" if len(by_address) > 1 else ""
        if not is_secure and not any(stopped(address, is_secure=True) for address in addresses):
            when += ", since the cluster is reached by plain HTTP"
        return f"stops {whom} from {what}{when}."

    def _on_topics(self, statement: Statement, queue: str, topics: Sequence[str]) -> Iterator[str]:
        if not topics:
            return
        account, denies = self._account, self._compile([statement], QUEUE.policy_actions)
        barred = [
            topic
            for topic in topics
            if denies(Attempt.of_delivery(account.id, account.arn(queue), account.topic_arn(topic)))
        ]
        if barred:
            yield f"It stops the copies from {listed(barred)}, so they are lost or dead-lettered."

    def _compile(
        self, statements: list[Statement], actions: frozenset[str]
    ) -> Callable[[Attempt], bool]:
        denials = policy.compile_denials(
            compact({"Statement": statements}), actions, self._account.id
        )
        return partial(policy.any_matches, denials)

    def _attempt(
        self, key: AccessKey, action: str, arn: str, address: str = "", is_secure: bool = True
    ) -> Attempt:
        return Attempt(
            self._account.id, key.id, key.is_administrator, action, arn, address, is_secure
        )


def listed(names: Collection[str]) -> str:
    shown = ", ".join(sorted(names)[:_NAMED_MAX])
    return f"{shown} and {len(names) - _NAMED_MAX:,} more" if len(names) > _NAMED_MAX else shown


def source_arns_in(text: str) -> list[str]:
    """A pattern among them matches itself, so it too can stand for a source."""
    return _compared_with("aws:sourcearn", policy.denials_in(text))


def at_the_source(text: str) -> Iterator[str]:
    """Who we are there is not known, so these may or may not stop the migration itself."""
    try:
        statements = _named_denials(text)
    except (ValueError, AttributeError):  # an emulator may hold anything; `translation` says so
        return
    for name, statement in statements:
        covered = wildcards.any_of(each.lower() for each in _as_list(statement.get("Action", "*")))
        covers_reading = any(covered(each.lower()) for each in _READING)
        is_about_tls = "aws:securetransport" in compact(statement).lower()
        if covers_reading and not is_about_tls:
            yield (
                f"At the source, the Deny {name} also stops this command "
                "from moving messages, unless it spares the source's credentials."
            )


def _named_denials(text: str) -> list[tuple[str, Statement]]:
    named = policy.named_statements(text)
    return [(name, statement) for name, statement in named if statement.get("Effect") != "Allow"]


def _possible_keys(statements: list[Statement]) -> list[AccessKey]:
    """The keys that they name, which may be yet to be created, and one for all others."""
    users = _compared_with("aws:principalarn", statements)
    for statement in statements:
        principals = statement.get("Principal") or statement.get("NotPrincipal")
        if isinstance(principals, dict):
            users += _as_list(principals.get("AWS", []))
    ids = {user.rpartition("/")[2] for user in users if ":user/" in user}
    ids.update(_compared_with("aws:username", statements))
    return [AccessKey(key_id, "", {Right.CONSUME: ["*"]}) for key_id in (*ids, _ANOTHER_KEY)]


def _addresses(statements: list[Statement]) -> list[str]:
    networks = _compared_with("aws:sourceip", statements)
    inside = [str(ipaddress.ip_network(each, strict=False)[0]) for each in networks]
    return [*inside, _ANOTHER_ADDRESS]


def _compared_with(condition_key: str, statements: list[Statement]) -> list[str]:
    return [
        value
        for statement in statements
        for comparisons in statement.get("Condition", {}).values()
        for key, values in comparisons.items()
        if key.lower() == condition_key
        for value in _as_list(values)
    ]


def _as_list(value: object) -> list[str]:
    return list(map(str, value)) if isinstance(value, list) else [str(value)]
