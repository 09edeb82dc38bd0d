"""Who has made a request, and the one check of what they may do.

Two things must allow an action on a queue or a topic: a right of the access key, and the absence of
a matching Deny in the resource's policy. On a node without access keys, everything is allowed.
"""

from msgspec import Struct

from quorumq.node.front.access import policy
from quorumq.node.front.base.context import Context
from quorumq.node.front.base.resources import QUEUE, TOPIC, ResourceKind
from quorumq.node.front.errors import ApiError, Kind
from quorumq.node.front.http.messages import Request
from quorumq.node.keys.rights import TOPIC_PREFIX, AccessKey, Right


class Principal(Struct):
    context: Context
    request: Request
    key: AccessKey | None

    @property
    def id(self) -> str:
        return self.key.id if self.key else self.context.account.id

    @property
    def principal_arn(self) -> str:
        name = f"user/{self.key.id}" if self.key else "root"
        return f"arn:aws:iam::{self.context.account.id}:{name}"

    @property
    def visible_queues(self) -> list[str] | None:
        """Patterns for their names, or None for all."""
        return self.key.queue_patterns() if self.key else None

    @property
    def visible_topics(self) -> list[str] | None:
        return self.key.topic_patterns() if self.key else None

    def has_right(self, kind: ResourceKind, name: str, right: Right | None) -> bool:
        """With None for the right, any will do."""
        return self.key is None or kind.is_covered(self.key, right, name)

    def require_right(self, kind: ResourceKind, name: str, right: Right | None) -> None:
        if self.has_right(kind, name, right):
            return
        what = f"the right to {right}" if right else "any right"
        message = f"The access key {self.id} does not have {what} on the {kind.noun} {name}."
        if kind is TOPIC and self.has_right(QUEUE, name, right):
            message += f" Its pattern covers only queues. For the topic, add {TOPIC_PREFIX}{name}."
        raise self.denial(message)

    def is_policed(self, kind: ResourceKind, action: str) -> bool:
        """Could a policy deny this action to this caller?"""
        if self.key is None:
            return False
        return not (self.key.is_administrator and action in kind.repair_actions)

    def is_denied(
        self, kind: ResourceKind, name: str, policy_text: str, action: str, source_arn: str = ""
    ) -> bool:
        """`source_arn` is the topic or bucket for which the caller counts as acting."""
        if not (self.key and policy_text and self.is_policed(kind, action)):
            return False
        account = self.context.account
        attempt = policy.Attempt(
            account=account.id,
            key_id=self.key.id,
            by_administrator=self.key.is_administrator,
            action=f"{kind.service}:{action}",
            resource_arn=kind.arn(account, name),
            source_ip=self.request.client.ip,
            secure=self.came_over_tls(),
            source_arn=source_arn,
        )
        return self.context.evaluator.denies(policy_text, kind.policy_actions, attempt)

    def require_not_denied(
        self, kind: ResourceKind, name: str, policy_text: str, action: str, source_arn: str = ""
    ) -> None:
        if self.is_denied(kind, name, policy_text, action, source_arn):
            denied = f"{kind.service}:{action} to {self.id}"
            raise ApiError(
                Kind.ACCESS_DENIED, f"The policy of the {kind.noun} {name} denies {denied}."
            )

    def denial(self, message: str) -> ApiError:
        """For a right that the key lacks, which a node that is behind cannot be sure of."""
        known = self.context.access_keys
        if self.key and self.key.is_replicated and not known.table.is_current:
            return known.behind()
        return ApiError(Kind.ACCESS_DENIED, message)

    def came_over_tls(self) -> bool:
        """Ours, or that of the proxy at an https public URL, for which the request was signed."""
        if self.request.client.uses_tls:
            return True
        headers = self.request.headers
        asked = f"{headers.get('x-forwarded-proto', 'https')}://{headers.get('host')}"
        origin = (self.context.public_url or "").removesuffix(self.context.addressing.path_prefix)
        public = origin.lower().removesuffix(":443")
        return public.startswith("https:") and asked.lower().removesuffix(":443") == public
