"""What is the same for every request to a front."""

from dataclasses import dataclass, replace
from typing import Self, TypeVar

from quorumq.node import seam
from quorumq.node.front.access import policy
from quorumq.node.front.access.addressing import Addressing
from quorumq.node.front.access.authentication import unchecked_scope
from quorumq.node.front.access.keys import KeysOutdated, KnownKeys
from quorumq.node.front.base.names import Account
from quorumq.node.front.base.resources import QUEUE
from quorumq.node.front.cache import Cache
from quorumq.node.front.driver import Driver, Steps
from quorumq.node.front.errors import from_answer
from quorumq.node.front.http.large_answers import LargeAnswers
from quorumq.node.front.http.messages import Request
from quorumq.node.sealing.keyring import Keyring

_NO_POLICY = seam.Policy()
_POLICY_BYTES = 300  # an estimate, without its text

T = TypeVar("T")


@dataclass(frozen=True)
class Context:
    account: Account
    public_url: str | None
    addressing: Addressing
    driver: Driver
    access_keys: KnownKeys
    large_answers: LargeAnswers
    cache_bytes: int  # the most that a service may remember
    policies: Cache[str, seam.Policy]  # by queue; they may be old
    evaluator: policy.Evaluator

    def as_seen_by(self, request: Request) -> Self:
        development = self.addressing.development
        if not (development and development.follows_region):
            return self
        region = unchecked_scope(request).region or self.account.region
        return replace(self, account=Account(self.account.id, region))

    def keyring(self) -> Steps[Keyring]:
        while (keyring := self.driver.keyring) is None:
            yield from ask(seam.ReadSealingKeys(), seam.CurrentSealingKeys)
        return keyring

    def policy_of(self, queue_name: str) -> seam.Policy:
        return self.policies.get(queue_name) or _NO_POLICY

    def remember(self, news: seam.Policies) -> None:
        by_queue = news.by_queue.items()
        self.policies.add({name: (each, _POLICY_BYTES + len(each.text)) for name, each in by_queue})

    def bars_copies(self, queue_policy: str, queue_name: str, topic: str) -> bool:
        if not (queue_policy and self.access_keys.table.are_required):
            return False
        account = self.account
        queue_arn, topic_arn = account.arn(queue_name), account.topic_arn(topic)
        attempt = policy.Attempt.of_delivery(account.id, queue_arn, topic_arn)
        return self.evaluator.denies(queue_policy, QUEUE.policy_actions, attempt)


def ask(query: seam.Query | seam.ChangeKey, expected: type[T]) -> Steps[T]:
    answer = yield query
    if isinstance(answer, expected):
        return answer
    if isinstance(answer, seam.KeysOutdated):
        raise KeysOutdated
    raise from_answer(answer)
