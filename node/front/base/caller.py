"""One request's way to the queues: it checks the caller's rights, and applies a call only once."""

import re
from dataclasses import dataclass, replace
from typing import Self, TypeVar
from urllib.parse import unquote

from msgspec import Struct

from quorumq.node import seam
from quorumq.node.front.access import policy
from quorumq.node.front.access.addressing import Addressing
from quorumq.node.front.access.authentication import region_signed_for
from quorumq.node.front.access.keys import KeysOutdated, KnownKeys
from quorumq.node.front.base.names import Account
from quorumq.node.front.cache import Cache
from quorumq.node.front.driver import Driver, Steps
from quorumq.node.front.errors import ApiError, Kind, from_answer, missing
from quorumq.node.front.http.large_answers import AnswerSlot, LargeAnswers
from quorumq.node.front.http.messages import Request
from quorumq.node.keys.rights import Key, Right
from quorumq.node.queues import commands as c
from quorumq.node.queues import limits
from quorumq.node.queues.commands import Call, Command, Refresh
from quorumq.node.queues.replies import Done
from quorumq.node.sealing.keyring import Keyring

_ATTEMPT = re.compile(r"attempt=([0-9]{1,4})")
# No policy can lock the administrator out of repairing it, also by `export` and `apply`.
_REPAIRS = {
    "GetQueueUrl",
    "GetQueueAttributes",
    "ListQueueTags",
    "SetQueueAttributes",
    "RemovePermission",
}
_NO_POLICY = seam.Policy()
_POLICY_BYTES = 300  # an estimate, without its text
_AUDITED = {
    *(c.CreateQueue, c.DeleteQueue, c.PurgeQueue, c.SetAttributes, c.SetTags),
    *(c.AddPermission, c.RemovePermission, c.StartMove, c.CancelMove, c.RemoveMessage),
    *(c.SaveQueue, c.RemoveMessages, c.MoveMessages),
    *(c.PutTopic, c.DeleteTopic, c.PutSubscription, c.Unsubscribe),
}

T = TypeVar("T")


@dataclass(frozen=True)
class Context:
    """What is the same for every request."""

    account: Account
    public_url: str | None
    addressing: Addressing
    policy_actions: frozenset[str]
    topic_policy_actions: frozenset[str]
    driver: Driver
    keys: KnownKeys
    large_answers: LargeAnswers
    cache_bytes: int  # the most that a service may remember
    policies: Cache[str, seam.Policy]  # by queue; they may be old
    evaluator: policy.Evaluator

    def as_seen_by(self, request: Request) -> Self:
        development = self.addressing.development
        if development and development.follows_region and (region := region_signed_for(request)):
            return replace(self, account=Account(self.account.id, region))
        return self

    def keyring(self) -> Steps[Keyring]:
        while (keyring := self.driver.keyring) is None:
            yield from ask(seam.ReadKeys(), seam.ClusterKeys)
        return keyring

    def policy_of(self, queue_name: str) -> seam.Policy:
        return self.policies.get(queue_name) or _NO_POLICY

    def bars_copies(self, queue_policy: str, queue_name: str, topic: str) -> bool:
        if not (queue_policy and self.keys.table.are_required):
            return False
        account = self.account
        queue_arn, topic_arn = account.arn(queue_name), account.topic_arn(topic)
        attempt = policy.Attempt.of_delivery(account.id, queue_arn, topic_arn)
        return self.evaluator.denies(queue_policy, self.policy_actions, attempt)

    def remember(self, news: seam.Policies) -> None:
        by_queue = news.by_queue.items()
        self.policies.add({name: (each, _POLICY_BYTES + len(each.text)) for name, each in by_queue})


def ask(query: seam.Query | seam.ChangeKey, expected: type[T]) -> Steps[T]:
    if not isinstance(answer := (yield query), expected):
        raise KeysOutdated() if isinstance(answer, seam.KeysOutdated) else from_answer(answer)
    return answer


def _time_limit_s(apply: seam.Apply) -> float:
    """Only the core knows how long a receive waits by its queue's setting."""
    is_receive = isinstance(apply.call.command, c.Receive)
    return seam.time_limit_s(limits.WAIT_S_MAX * 1000) if is_receive else apply.hold_s


class Caller(Struct):
    context: Context
    request: Request
    key: Key | None
    called: str
    action: str  # the same, or for a policy the SQS action that one of our own amounts to
    right: Right | None
    keyring: Keyring
    queue_name: str = ""  # the queue that the request is about, once it is known
    leased: seam.Delivered | None = None  # what the answer is to deliver
    turn: AnswerSlot | None = None  # if the answer is large
    source_arn: str = ""  # for a policy, where an administrator's send counts as coming from

    @property
    def id(self) -> str:
        return self.key.id if self.key else self.context.account.id

    @property
    def visible_queues(self) -> list[str] | None:
        """Patterns for their names, or None for all."""
        return self.key.queue_patterns() if self.key else None

    @property
    def visible_topics(self) -> list[str] | None:
        return self.key.topic_patterns() if self.key else None

    @property
    def principal_arn(self) -> str:
        name = f"user/{self.key.id}" if self.key else "root"
        return f"arn:aws:iam::{self.context.account.id}:{name}"

    @property
    def origin(self) -> str:
        scheme = "https" if self.request.client.uses_tls else "http"
        return self.context.public_url or f"{scheme}://{self.request.host}"

    def url_of(self, queue_name: str) -> str:
        return f"{self.origin}/{self.context.account.id}/{queue_name}"

    def address(self, queue_url: str | None) -> str:
        """Settle which queue the request is about: the parameter's, or else the path's."""
        if not queue_url and self.request.path == "/":
            raise missing("QueueUrl")
        url, context = queue_url or unquote(self.request.path), self.context
        return self.choose(context.account.queue_at(url, context.addressing.path_prefix))

    def choose(self, queue_name: str) -> str:
        if self.key and not self.key.may(self.right, queue_name):
            raise self._lacks(self.right, queue_name)
        self.queue_name = queue_name
        return queue_name

    def read_policies(self, queue_names: list[str] | None) -> Steps[list[str]]:
        """Do this just before `may` or `require`. It returns the names, given or found."""
        policies = yield from ask(seam.ReadPolicies(queue_names), seam.Policies)
        if queue_names is None:
            self.context.policies.clear()
        self.context.remember(policies)
        return list(policies.by_queue)

    def may(self, right: Right | None, queue_name: str, action: str) -> bool:
        if self.key is None:
            return True
        return self.key.may(right, queue_name) and not self._policy_denies(queue_name, action)

    def may_subscribe(self, topic: str, topic_policy: str) -> bool:
        if self.key is None:
            return True
        context = self.context
        attempt = self.attempt("sns:Subscribe", context.account.topic_arn(topic))
        is_denied = context.evaluator.denies(
            topic_policy or "{}", context.topic_policy_actions, attempt
        )
        return self.key.may_on_topic(Right.CONSUME, topic) and not is_denied

    def require(self, right: Right, queue_name: str, action: str, source_arn: str = "") -> None:
        """For what a request needs beyond the right of its own action on its own queue."""
        if self.key and not self.key.may(right, queue_name):
            raise self._lacks(right, queue_name)
        if self._policy_denies(queue_name, action, source_arn):
            raise self._denied(queue_name, action)

    def run(
        self,
        command: Command,
        expected: type[T] | tuple[type[T], ...],
        once: bool = True,
        hold_s: float = seam.HOLD_S,
        began_s: float = 0,
    ) -> Steps[T]:
        """With `once`, an SDK's retry gets the first answer."""
        call = Call(command, *self.identity()) if once else Call(command)
        name, key = command.queue, self.key
        apply = seam.Apply(call, began_s or self.context.driver.now(), hold_s)
        if type(command) in _AUDITED:
            apply.actor = self.as_actor()
        is_policed = key and name and not (key.is_administrator and self.action in _REPAIRS)
        while True:
            if is_policed:
                if self._policy_denies(name, self.action):
                    yield from self._confirm_denial(name)
                # Our copy of the policy may be old, so the call applies only under its revision.
                call.policy_revision = self.context.policy_of(name).revision
            if self.key:
                call.access_revision = self.key.revision
            if isinstance(answer := (yield apply), expected):
                return answer
            if not isinstance(answer, seam.Policies | seam.KeysOutdated):
                raise from_answer(answer)
            if self.context.driver.now() > apply.began_s + _time_limit_s(apply):
                message = "The access keys or the queue's policy keep changing. Try again."
                raise ApiError(Kind.UNAVAILABLE, message)
            if isinstance(answer, seam.Policies):
                self.context.remember(answer)
            else:
                self._renew_key()

    def refresh(self) -> Steps[Done]:
        """Afterwards this node's copy is at least as new as any copy was before."""
        return self.run(Refresh(""), Done, once=False)

    def confirm_key(self) -> None:
        """For a request that makes no call, once this node's copy is as new as it can be."""
        if self.key and self.key.revision != self.context.keys.table.revision:
            raise KeysOutdated

    def read_queue(self) -> Steps[seam.QueueDetails]:
        yield from self.run(Refresh(self.queue_name), Done, once=False)
        return (yield from ask(seam.ReadQueue(self.queue_name), seam.QueueDetails))

    def wait_for_turn(self, timeout_s: float, patience_s: float = 0) -> Steps[None]:
        """Before a large answer is made. After `patience_s`, what was leased is taken back."""
        self.turn = AnswerSlot(self.context.large_answers)
        answer = yield self.turn.wait(timeout_s, patience_s, self.take_back)
        if not isinstance(answer, Done):
            raise from_answer(answer)

    def take_back(self) -> None:
        self.context.driver.take_back(self.leased)
        self.leased = None

    def as_actor(self) -> seam.Actor:
        action = self.called.removeprefix("QuorumQ.")
        return seam.Actor(self.key.id if self.key else "", self.request.client.ip, action)

    def denial(self, message: str) -> ApiError:
        """For a right that the key lacks, which a node that is behind cannot be sure of."""
        if self.key and self.key.is_replicated and not self.context.keys.table.is_current:
            return self.context.keys.behind()
        return ApiError(Kind.ACCESS_DENIED, message)

    def attempt(self, action: str, resource_arn: str, source_arn: str = "") -> policy.Attempt:
        assert self.key, "without keys, no policy is enforced"
        return policy.Attempt(
            self.context.account.id,
            self.key.id,
            self.key.is_administrator,
            action,
            resource_arn,
            self.request.client.ip,
            self.came_over_tls(),
            source_arn=source_arn,
        )

    def came_over_tls(self) -> bool:
        """Ours, or that of the proxy at an https public URL, for which the request was signed."""
        if self.request.client.uses_tls:
            return True
        headers = self.request.headers
        asked = f"{headers.get('x-forwarded-proto', 'https')}://{headers.get('host')}"
        origin = (self.context.public_url or "").removesuffix(self.context.addressing.path_prefix)
        public = origin.lower().removesuffix(":443")
        return public.startswith("https:") and asked.lower().removesuffix(":443") == public

    def identity(self) -> tuple[bytes, int]:
        """The id that all of an SDK's attempts share, and the number of this one."""
        request, headers = self.request, self.request.headers
        invocation = headers.get("amz-sdk-invocation-id") or headers.get("aws-sdk-invocation-id")
        if not invocation:
            return b"", 0
        target = f"{request.path}?{request.query}" if request.query else request.path
        named = f"{self.id}\n{invocation}\n{self.action}\n{target}\n{request.body_sha256}"
        attempt = _ATTEMPT.search(headers.get("amz-sdk-request", ""))
        call_id = self.keyring.fingerprint(named.encode(errors="surrogateescape"))
        return call_id, int(attempt[1]) if attempt else 0

    def _renew_key(self) -> None:
        """Most changes are to other keys, and must not cost a request the work that it has done."""
        assert self.key, "only a call with a key names the keys' revision"
        renewed = self.context.keys.let_in_again(self.key)
        if renewed.rights != self.key.rights:
            raise KeysOutdated
        self.key = renewed

    def _confirm_denial(self, queue_name: str) -> Steps[None]:
        yield from self.refresh()
        yield from self.read_policies([queue_name])
        if self._policy_denies(queue_name, self.action):
            raise self._denied(queue_name, self.action)

    def _policy_denies(self, queue_name: str, action: str, source_arn: str = "") -> bool:
        context = self.context
        if not (self.key and (text := context.policy_of(queue_name).text)):
            return False
        source_arn = source_arn or self.source_arn
        attempt = self.attempt(f"sqs:{action}", context.account.arn(queue_name), source_arn)
        return context.evaluator.denies(text, context.policy_actions, attempt)

    def _lacks(self, right: Right | None, queue_name: str) -> ApiError:
        what = f"the right to {right}" if right else "any right"
        return self.denial(
            f"The access key {self.id} does not have {what} on the queue {queue_name}."
        )

    def _denied(self, queue_name: str, action: str) -> ApiError:
        message = f"The policy of the queue {queue_name} denies sqs:{action} to {self.id}."
        return ApiError(Kind.ACCESS_DENIED, message)
