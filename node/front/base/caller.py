"""One request's way to the core. A call applies once, and under the policy that allowed it."""

import re
from typing import TypeVar

from quorumq.node import seam
from quorumq.node.front.access.keys import KeysOutdated
from quorumq.node.front.base.context import ask
from quorumq.node.front.base.names import Account
from quorumq.node.front.base.principal import Principal
from quorumq.node.front.base.resources import QUEUE
from quorumq.node.front.driver import Steps
from quorumq.node.front.errors import ApiError, Kind, from_answer
from quorumq.node.front.http.large_answers import AnswerSlot
from quorumq.node.keys.rights import Right
from quorumq.node.queues import limits
from quorumq.node.queues.commands import Call, Command, Receive, Refresh
from quorumq.node.queues.replies import Done
from quorumq.node.sealing.keyring import Keyring

_ATTEMPT = re.compile(r"attempt=([0-9]{1,4})")

T = TypeVar("T")


class Caller(Principal):
    action_name: str
    policy_action: str  # the same, or the action of AWS's that one of our own amounts to
    right: Right | None  # that the action needs on the queue or topic that it is about
    keyring: Keyring
    source_arn: str = ""  # for a policy, where an administrator's send counts as coming from
    leased: seam.Delivered | None = None  # what the answer is to deliver
    slot: AnswerSlot | None = None  # if the answer is large

    @property
    def account(self) -> Account:
        return self.context.account

    @property
    def origin(self) -> str:
        scheme = "https" if self.request.client.uses_tls else "http"
        return self.context.public_url or f"{scheme}://{self.request.host}"

    def run(
        self,
        command: Command,
        expected: type[T] | tuple[type[T], ...],
        once: bool = True,
        hold_s: float = seam.HOLD_S,
        began_s: float = 0,
    ) -> Steps[T]:
        """This checks the queue's policy. With `once`, an SDK's retry gets the first answer."""
        call = Call(command, *self.identity()) if once else Call(command)
        apply = seam.Apply(call, began_s or self.context.driver.now(), hold_s)
        if command.is_audited:
            apply.actor = self.as_actor()
        is_policed = command.queue and self.is_policed(QUEUE, self.policy_action)
        while True:
            if is_policed:
                policy = self.context.policy_of(command.queue)
                if policy.text:
                    policy = yield from self._allowed_by(policy, command.queue)
                # Our copy of the policy may be old, so the call applies only under its revision.
                call.policy_revision = policy.revision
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

    def read_policies(self, queue_names: list[str] | None) -> Steps[list[str]]:
        """Return the names. None asks for every queue that has a policy.

        Do this just before `may_on_queue` or `require_on_queue`, which go by what it has read.
        """
        policies = yield from ask(seam.ReadPolicies(queue_names), seam.Policies)
        if queue_names is None:
            self.context.policies.clear()
        self.context.remember(policies)
        return list(policies.by_queue)

    def may_on_queue(self, right: Right | None, name: str, action: str) -> bool:
        policy = self.context.policy_of(name).text
        has_right = self.has_right(QUEUE, name, right)
        return has_right and not self.is_denied(QUEUE, name, policy, action)

    def require_on_queue(self, right: Right, name: str, action: str, source_arn: str = "") -> None:
        """For what a request needs beyond the right of its own action."""
        self.require_right(QUEUE, name, right)
        self.require_not_denied(QUEUE, name, self.context.policy_of(name).text, action, source_arn)

    def confirm_key(self) -> None:
        """For a request that makes no call, once this node's copy is as new as it can be."""
        if self.key and self.key.revision != self.context.access_keys.table.revision:
            raise KeysOutdated

    def wait_for_slot(self, timeout_s: float, patience_s: float = 0) -> Steps[None]:
        """Before a large answer is made. After `patience_s`, what was leased is taken back."""
        self.slot = AnswerSlot(self.context.large_answers)
        answer = yield self.slot.wait(timeout_s, patience_s, self.take_back)
        if not isinstance(answer, Done):
            raise from_answer(answer)

    def take_back(self) -> None:
        self.context.driver.take_back(self.leased)
        self.leased = None

    def as_actor(self) -> seam.Actor:
        action = self.action_name.removeprefix("QuorumQ.")
        return seam.Actor(self.key.id if self.key else "", self.request.client.ip, action)

    def identity(self) -> tuple[bytes, int]:
        """The id that all of an SDK's attempts share, and the number of this one."""
        request, headers = self.request, self.request.headers
        invocation = headers.get("amz-sdk-invocation-id") or headers.get("aws-sdk-invocation-id")
        if not invocation:
            return b"", 0
        target = f"{request.path}?{request.query}" if request.query else request.path
        named = f"{self.id}\n{invocation}\n{self.policy_action}\n{target}\n{request.body_sha256}"
        attempt = _ATTEMPT.search(headers.get("amz-sdk-request", ""))
        call_id = self.keyring.fingerprint(named.encode(errors="surrogateescape"))
        return call_id, int(attempt[1]) if attempt else 0

    def _allowed_by(self, remembered: seam.Policy, name: str) -> Steps[seam.Policy]:
        """Return the policy that allows the action. Only a current one may deny it."""
        if not self.is_denied(QUEUE, name, remembered.text, self.policy_action, self.source_arn):
            return remembered
        yield from self.refresh()
        yield from self.read_policies([name])
        current = self.context.policy_of(name)
        self.require_not_denied(QUEUE, name, current.text, self.policy_action, self.source_arn)
        return current

    def _renew_key(self) -> None:
        """Most changes are to other keys, and must not cost a request the work that it has done."""
        assert self.key, "only a call with a key names the keys' revision"
        renewed = self.context.access_keys.let_in_again(self.key)
        if renewed.rights != self.key.rights:
            raise KeysOutdated
        self.key = renewed


def _time_limit_s(apply: seam.Apply) -> float:
    """Only the core knows how long a receive waits by its queue's setting."""
    if isinstance(apply.call.command, Receive):
        return seam.time_limit_s(limits.WAIT_S_MAX * 1000)
    return apply.hold_s
