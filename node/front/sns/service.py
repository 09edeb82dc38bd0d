"""SNS as the endpoint sees it: how it is addressed, and what is the same for all its actions."""

from functools import partial
from types import MappingProxyType

from quorumq.node import seam
from quorumq.node.front.base.context import Context
from quorumq.node.front.base.results import Result
from quorumq.node.front.base.service import Action, Actions, BaseService
from quorumq.node.front.driver import Steps
from quorumq.node.front.errors import ApiError, Kind
from quorumq.node.front.protocols.dialect import Dialect
from quorumq.node.front.sns.routing import Routes
from quorumq.node.front.sns.topic_caller import TopicCaller, TopicOutdated
from quorumq.node.keys.rights import Right


class _SnsDialect(Dialect):
    def pair_names(self, collection: str) -> tuple[str, str]:
        return ("Name", "Value") if collection == "MessageAttributes" else ("key", "value")


class Sns(BaseService):
    # AWS has no JSON protocol for SNS. This one is for our own client and console.
    name, version, target_prefix = "sns", "2010-03-31", "QuorumQTopics."
    dialect: Dialect = _SnsDialect(f"http://sns.amazonaws.com/doc/{version}/", {"Attributes"})
    address_parameter = "TopicArn"
    error_kinds = MappingProxyType(
        {
            Kind.ACCESS_DENIED: Kind.SNS_DENIED,
            Kind.PARAMETER_VALUE: Kind.SNS_PARAMETER,
            Kind.EMPTY_BATCH: Kind.SNS_EMPTY_BATCH,
            Kind.TOO_MANY_ENTRIES: Kind.SNS_TOO_MANY_ENTRIES,
            Kind.BAD_ENTRY_ID: Kind.SNS_BAD_ENTRY_ID,
        }
    )

    def __init__(self, context: Context, of_aws: Actions, of_our_own: Actions) -> None:
        super().__init__(context, of_aws, of_our_own)
        self.new_caller = partial(TopicCaller, routes=Routes(context.cache_bytes))

    def _perform(
        self, action: Action, caller: TopicCaller, parameters: object
    ) -> Steps[Result | None]:
        """What the front remembers of a topic can delay a publish, but not decide its fate."""
        now = caller.context.driver.now
        caller.deadline_s, caller.may_use_cache = now() + seam.HOLD_S, action.right is Right.SEND
        while True:
            try:
                return (yield from action.carry_out(caller, parameters))
            except TopicOutdated:
                if now() > caller.deadline_s:
                    message = f"The topic {caller.topic} keeps changing. Try again."
                    raise ApiError(Kind.UNAVAILABLE, message) from None
            except ApiError as error:
                if not caller.may_use_cache or error.kind is Kind.UNAVAILABLE:
                    raise
            caller.may_use_cache = False
