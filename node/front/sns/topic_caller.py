"""A request that is about one topic."""

from typing import TypeVar

from quorumq.node import seam
from quorumq.node.front.base.caller import Caller
from quorumq.node.front.base.context import ask
from quorumq.node.front.base.resources import TOPIC
from quorumq.node.front.driver import PAUSE, Steps
from quorumq.node.front.errors import ApiError, Kind
from quorumq.node.front.sns import names
from quorumq.node.front.sns.errors import no_topic
from quorumq.node.front.sns.filter_work import Work
from quorumq.node.front.sns.routing import Routes
from quorumq.node.queues.commands import Command
from quorumq.node.queues.replies import Done, Published
from quorumq.node.queues.rows import TopicRow

T = TypeVar("T", Done, Published)
Outcome = TypeVar("Outcome")


class TopicOutdated(Exception):
    """The topic is not as the request saw it, so the request must begin again."""


class TopicCaller(Caller, kw_only=True):
    routes: Routes
    topic: str = ""  # once it is known
    may_use_cache: bool = False  # the first try of a publish goes by what the front remembers
    deadline_s: float = 0
    longest_wait_s: float = 0

    @property
    def arn(self) -> str:
        return self.account.topic_arn(self.topic)

    def subscription_arn(self, topic: str, number: int) -> str:
        return f"{self.account.topic_arn(topic)}:{self.keyring.uuid(number)}"

    def address(self, arn: str | None, parameter: str = "TopicArn") -> str:
        return self.choose(names.topic_in(self.account, parameter, arn))

    def choose(self, topic: str) -> str:
        """Settle which topic the request is about, and check the action's right on it."""
        self.require_right(TOPIC, topic, self.right)
        self.topic = topic
        return topic

    def find(self, only_queue: str | None = "") -> Steps[seam.TopicDetails]:
        """As it is now, with the subscription of that queue, or with None all. It may not exist."""
        yield from self.refresh()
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
        policy = row.attributes.get("Policy", "")
        self.require_not_denied(TOPIC, self.topic, policy, action or self.policy_action)

    def in_turns(self, work: Work[Outcome]) -> Steps[Outcome]:
        """Do the work, and let other requests have the loop in between."""
        driver = self.context.driver
        while True:
            try:
                next(work)
            except StopIteration as end:
                outcome: Outcome = end.value
                return outcome
            if driver.should_pause():
                yield from self._pause()

    def _pause(self) -> Steps[None]:
        """The wait in line has a limit of its own, apart from that for the work.

        With one limit for both, every request in a long line would begin, and none would end.
        """
        now = self.context.driver.now
        paused_at = now()
        yield PAUSE
        self.longest_wait_s = max(self.longest_wait_s, now() - paused_at)
        if self.longest_wait_s > seam.HOLD_S or now() > self.deadline_s + self.longest_wait_s:
            raise ApiError(
                Kind.UNAVAILABLE,
                f"This node could not apply the filters of the topic {self.topic} within "
                f"{seam.HOLD_S:g} seconds. Nothing was published. Try again.",
            )

    def run_unless_outdated(self, command: Command, expected: type[T]) -> Steps[T]:
        answer = yield from self.run(command, (expected, seam.TopicOutdated))
        if isinstance(answer, seam.TopicOutdated):
            raise TopicOutdated
        assert isinstance(answer, expected)
        return answer
