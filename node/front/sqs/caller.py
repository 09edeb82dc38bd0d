"""One request's way to the queues: it checks the caller's rights, and applies a call only once."""

import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from msgspec import Struct

from quorumq.node.front.access import policy
from quorumq.node.front.access.rights import Key, Right
from quorumq.node.front.errors import ApiError, Kind, from_refusal, missing
from quorumq.node.front.http.large_answers import Answers, LargeAnswer
from quorumq.node.front.http.plain_request import HttpRequest
from quorumq.node.front.sqs.names import Account
from quorumq.node.queues.commands import UNCHECKED, Call, Command, Refresh
from quorumq.node.queues.queue import Queue
from quorumq.node.queues.replies import NO_QUEUE, Again, Done, Refused
from quorumq.node.sealing.keyring import Keyring
from quorumq.node.seam import HOLD_S, Answer, Backend, Unavailable

_ATTEMPT = re.compile(r"attempt=([0-9]{1,4})")
# No policy can lock the administrator out of repairing it.
_REPAIRS = {"GetQueueUrl", "GetQueueAttributes", "SetQueueAttributes", "RemovePermission"}

T = TypeVar("T")


@dataclass(frozen=True)
class Site:
    """What is the same for every request."""

    backend: Backend
    account: Account
    public_url: str | None
    keys: Mapping[str, Key]  # empty with --no-auth
    answers: Answers = field(default_factory=Answers)


class Caller(Struct):
    site: Site
    http: HttpRequest
    key: Key | None
    action: str
    right: Right | None
    keyring: Keyring
    body_sha256: str
    queue_name: str = ""  # the queue that the request is about, once it is known
    large_answer: LargeAnswer | None = None  # the endpoint fills it and ends its turn

    @property
    def id(self) -> str:
        return self.key.id if self.key else self.site.account.id

    def url_of(self, queue_name: str) -> str:
        base = self.site.public_url or f"{self.http.scheme}://{self.http.host}"
        return f"{base}/{self.site.account.id}/{queue_name}"

    def address(self, queue_url: str | None) -> str:
        """Settle which queue the request is about: the parameter's, or else the path's."""
        if not queue_url and self.http.path == "/":
            raise missing("QueueUrl")
        return self.choose(self.site.account.queue_at(queue_url or self.http.path))

    def choose(self, queue_name: str) -> str:
        if self.key and not self.key.may(self.right, queue_name):
            raise self._lacks(self.right, queue_name)
        self.queue_name = queue_name
        return queue_name

    def may(self, right: Right | None, queue_name: str, action: str) -> bool:
        if self.key is None:
            return True
        return self.key.may(right, queue_name) and not self._policy_denies(queue_name, action)

    def require(self, right: Right, queue_name: str, action: str) -> None:
        """For what a request needs beyond the right of its own action on its own queue."""
        if self.key and not self.key.may(right, queue_name):
            raise self._lacks(right, queue_name)
        if self._policy_denies(queue_name, action):
            raise self._denied(queue_name, action)

    async def require_dead_letter_sources(self) -> None:
        """Redrive policies outlive their target, so a new queue of its name gets their messages."""
        if self.key is None or self.key.is_administrator:
            return
        await self.catch_up()
        state, name = self.site.backend.state, self.queue_name
        sources = [] if name in state.queues else state.dead_letter_sources(name)
        if not all(self.may(Right.CONSUME, source, "ReceiveMessage") for source in sources):
            raise ApiError(
                Kind.ACCESS_DENIED,
                f"{name} would receive the dead letters of a queue that the access key {self.id} "
                "may not consume. Ask the administrator to create it.",
            )

    async def run(self, command: Command, expected: type[T], once: bool = True) -> T:
        """With `once`, an SDK's retry gets the first answer."""
        answer = await self.ask(command, once, HOLD_S)
        assert isinstance(answer, expected)
        return answer

    async def ask(self, command: Command, once: bool, timeout_s: float) -> Answer | None:
        call = self._identified(command) if once else Call(command)
        deadline = time.monotonic() + timeout_s
        while True:
            if self.key and command.queue:
                call.policy_revision = await self._checked_policy_revision(command.queue)
            answer = await self.site.backend.call(call, timeout_s)
            if isinstance(answer, Refused):
                raise from_refusal(answer)
            if not isinstance(answer, Again):
                return answer
            if (timeout_s := deadline - time.monotonic()) <= 0:
                raise Unavailable("The queue is still expiring or moving a great many messages")

    async def catch_up(self) -> None:
        """Afterwards this node's state is at least as new as it was anywhere before."""
        await self.run(Refresh(""), Done, once=False)

    async def read_queue(self) -> Queue:
        await self.run(Refresh(self.queue_name), Done, once=False)
        if (queue := self.site.backend.state.queues.get(self.queue_name)) is None:
            raise from_refusal(NO_QUEUE)
        return queue

    def _identified(self, command: Command) -> Call:
        headers = self.http.headers
        invocation = headers.get("amz-sdk-invocation-id") or headers.get("aws-sdk-invocation-id")
        if not invocation:
            return Call(command)
        named = f"{self.id}\n{invocation}\n{self.action}\n{self.http.raw_path}\n{self.body_sha256}"
        attempt = _ATTEMPT.search(headers.get("amz-sdk-request", ""))
        call_id = self.keyring.fingerprint(named.encode(errors="surrogateescape"))
        return Call(command, call_id, int(attempt[1]) if attempt else 0)

    async def _checked_policy_revision(self, queue_name: str) -> int:
        """Our copy of the policy may be old, so the call applies only under the same revision."""
        action = self.action
        if self.key and self.key.is_administrator and action in _REPAIRS:
            return UNCHECKED
        if self._policy_denies(queue_name, action):
            await self.catch_up()
            if self._policy_denies(queue_name, action):
                raise self._denied(queue_name, action)
        queue = self.site.backend.state.queues.get(queue_name)
        return queue.row.policy_revision if queue else 0

    def _policy_denies(self, queue_name: str, action: str) -> bool:
        queue = self.site.backend.state.queues.get(queue_name)
        if not (self.key and queue and (text := queue.row.attributes.get("Policy"))):
            return False
        account = self.site.account
        attempt = policy.Attempt(
            account.id,
            self.key.id,
            self.key.is_administrator,
            action,
            account.arn(queue_name),
            self.http.remote or "::",
            self._came_over_tls(),
        )
        return policy.denies(text, attempt)

    def _came_over_tls(self) -> bool:
        """Ours, or that of the proxy at an https public URL, for which the request was signed."""
        # Not `http.secure`, which believes a request line that starts with https://.
        if self.http.get_extra_info("sslcontext"):
            return True
        headers = self.http.headers
        asked = f"{headers.get('x-forwarded-proto', 'https')}://{headers.get('host')}"
        public = (self.site.public_url or "").lower().removesuffix(":443")
        return public.startswith("https:") and asked.lower().removesuffix(":443") == public

    def _lacks(self, right: Right | None, queue_name: str) -> ApiError:
        what = f"the right to {right}" if right else "any right"
        message = f"The access key {self.id} does not have {what} on the queue {queue_name}."
        return ApiError(Kind.ACCESS_DENIED, message)

    def _denied(self, queue_name: str, action: str) -> ApiError:
        message = f"The policy of the queue {queue_name} denies sqs:{action} to {self.id}."
        return ApiError(Kind.ACCESS_DENIED, message)
