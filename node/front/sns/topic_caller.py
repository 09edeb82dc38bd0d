"""One request's way to a topic: it checks the caller's rights, and the topic's policy."""

from dataclasses import dataclass
from typing import TypeVar

from quorumq.node import seam
from quorumq.node.front.base.caller import Caller, ask
from quorumq.node.front.base.names import Account
from quorumq.node.front.driver import PAUSE, Steps
from quorumq.node.front.errors import ApiError, Kind
from quorumq.node.front.sns import names
from quorumq.node.front.sns.filter_work import Work
from quorumq.node.front.sns.routing import Routes
from quorumq.node.front.sns.topic_attributes import POLICY_ACTIONS
from quorumq.node.keys.rights import Right
from quorumq.node.queues.commands import Command
from quorumq.node.queues.replies import Done, Published
from quorumq.node.queues.rows import TopicRow

# No policy can lock the administrator out of repairing it, also by `export` and `apply`.
_REPAIRS = {
    "GetTopicAttributes",
    "ListTagsForResource",
    "ListSubscriptionsByTopic",
    "GetSubscriptionAttributes",
    "SetTopicAttributes",
    "RemovePermission",
}

T = TypeVar("T", Done, Published)
Outcome = TypeVar("Outcome")


class TopicOutdated(Exception):
    """The topic is not as the request saw it, so the request must begin again."""


@dataclass(slots=True)
class TopicCaller:
    caller: Caller
    routes: Routes
    may_use_cache: bool  # the first try of a publish goes by what the front remembers
    deadline_s: float
    longest_wait_s: float = 0
    topic: str = ""

    @property
    def account(self) -> Account:
        return self.caller.context.account

    @property
    def arn(self) -> str:
        return self.account.topic_arn(self.topic)

    def address(self, arn: str | None, parameter: str = "TopicArn") -> str:
        return self.choose(names.topic_in(self.account, parameter, arn))

    def choose(self, topic: str) -> str:
        self.topic = topic
        self.require(self.caller.right)
        return topic

    def require(self, right: Right | None) -> None:
        if (key := self.caller.key) and not key.may_on_topic(right, self.topic):
            what = f"the right to {right}" if right else "any right"
            message = f"The access key {key.id} does not have {what} on the topic {self.topic}."
            if key.may(right, self.topic):
                message += (
                    f" Its pattern covers only queues. For the topic, add topic:{self.topic}."
                )
            raise self.caller.denial(message)

    def find(self, only_queue: str | None = "") -> Steps[seam.TopicDetails]:
        """As it is now, with the subscription of that queue, or with None all. It may not exist."""
        yield from self.caller.refresh()
        found = yield from ask(seam.ReadTopic(self.topic, only_queue), seam.TopicDetails)
        if found.row:
            self.check_policy(found.row)
        return found

    def read(self, only_queue: str | None = "") -> Steps[tuple[TopicRow, seam.TopicDetails]]:
        found = yield from self.find(only_queue)
        if found.row is None:
            raise no_topic()
        return found.row, found

    def check_policy(self, row: TopicRow, action: str = "") -> None:
        """The action is the request's own, unless one is given that it also amounts to."""
        key, action = self.caller.key, action or self.caller.action
        if not (key and (text := row.attributes.get("Policy"))):
            return
        if key.is_administrator and action in _REPAIRS:
            return
        attempt = self.caller.attempt(f"sns:{action}", self.arn)
        if self.caller.context.evaluator.denies(text, POLICY_ACTIONS, attempt):
            message = f"The policy of the topic {self.topic} denies sns:{action} to {key.id}."
            raise ApiError(Kind.ACCESS_DENIED, message)

    def in_turns(self, work: Work[Outcome]) -> Steps[Outcome]:
        """Do the work, and let other requests have the loop in between."""
        driver = self.caller.context.driver
        while True:
            try:
                next(work)
            except StopIteration as end:
                outcome: Outcome = end.value
                return outcome
            if driver.should_pause():
                yield from self._pause()

    def _pause(self) -> Steps[None]:
        """Its wait in line has a limit of its own. If that used up the time for the work, then in
        a long line every request would begin, and none would end."""
        now = self.caller.context.driver.now
        paused_at = now()
        yield PAUSE
        self.longest_wait_s = max(self.longest_wait_s, now() - paused_at)
        if self.longest_wait_s > seam.HOLD_S or now() > self.deadline_s + self.longest_wait_s:
            raise ApiError(
                Kind.UNAVAILABLE,
                f"This node could not apply the filters of the topic {self.topic} within "
                f"{seam.HOLD_S:g} seconds. Nothing was published. Try again.",
            )

    def run(self, command: Command, expected: type[T]) -> Steps[T]:
        answer = yield from self.caller.run(command, (expected, seam.TopicOutdated))
        if isinstance(answer, seam.TopicOutdated):
            raise TopicOutdated
        assert isinstance(answer, expected)
        return answer


def no_topic() -> ApiError:
    return ApiError(Kind.SNS_NOT_FOUND, "Topic does not exist")
