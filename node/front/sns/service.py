"""SNS as the endpoint sees it: its 19 actions, with their parameters and rights."""

from collections.abc import Callable, Container
from typing import Any, NamedTuple

from quorumq.node import seam
from quorumq.node.front.base.batches import Result
from quorumq.node.front.base.caller import Caller, Context
from quorumq.node.front.driver import Steps
from quorumq.node.front.endpoint import Codec, response_headers, unknown_action
from quorumq.node.front.errors import ApiError, Kind
from quorumq.node.front.http.messages import Request, Response
from quorumq.node.front.own import topic_dangers
from quorumq.node.front.own import topic_forms as console
from quorumq.node.front.protocols.dialect import Dialect
from quorumq.node.front.protocols.query_protocol import QueryCodec
from quorumq.node.front.sns import parameters as p
from quorumq.node.front.sns import publish_actions as publishes
from quorumq.node.front.sns import subscription_actions as subscriptions
from quorumq.node.front.sns import topic_actions as topics
from quorumq.node.front.sns.routing import Routes
from quorumq.node.front.sns.topic_caller import TopicCaller, TopicOutdated
from quorumq.node.keys.rights import Key, Right


class Action(NamedTuple):
    parameters: type
    carry_out: Callable[[TopicCaller, Any], Steps[Result | None]]
    right: Right | None  # None: any right on the topic will do
    counts_as: str = ""  # for a topic's policy, the SNS action that one of our own amounts to


ACTIONS = {
    "Publish": Action(p.Publish, publishes.publish, Right.SEND),
    "PublishBatch": Action(p.PublishBatch, publishes.publish_batch, Right.SEND),
    "Subscribe": Action(p.Subscribe, subscriptions.subscribe, Right.CONSUME),
    "SetSubscriptionAttributes": Action(
        p.SetSubscriptionAttributes, subscriptions.set_attributes, Right.CONSUME
    ),
    "CreateTopic": Action(p.CreateTopic, topics.create_topic, Right.MANAGE),
    "DeleteTopic": Action(p.OnTopic, topics.delete_topic, Right.MANAGE),
    "SetTopicAttributes": Action(p.SetTopicAttributes, topics.set_attributes, Right.MANAGE),
    "TagResource": Action(p.OnResource, topics.tag_resource, Right.MANAGE),
    "UntagResource": Action(p.OnResource, topics.untag_resource, Right.MANAGE),
    "AddPermission": Action(p.Permission, topics.add_permission, Right.MANAGE),
    "RemovePermission": Action(p.Permission, topics.remove_permission, Right.MANAGE),
    "Unsubscribe": Action(p.OnSubscription, subscriptions.unsubscribe, None),  # it checks more
    "ConfirmSubscription": Action(p.OnTopic, subscriptions.confirm_subscription, None),
    "ListTopics": Action(p.Page, topics.list_topics, None),
    "GetTopicAttributes": Action(p.OnTopic, topics.get_attributes, None),
    "ListTagsForResource": Action(p.OnResource, topics.list_tags, None),
    "ListSubscriptions": Action(p.Page, subscriptions.list_subscriptions, None),
    "ListSubscriptionsByTopic": Action(p.Page, subscriptions.list_by_topic, None),
    "GetSubscriptionAttributes": Action(p.OnSubscription, subscriptions.get_attributes, None),
}
_WITH_OUR_OWN = ACTIONS | {
    "DescribeTopic": Action(p.DescribeTopic, console.describe_topic, None, "GetTopicAttributes"),
    "SaveTopic": Action(p.SaveTopic, console.save_topic, Right.MANAGE, "SetTopicAttributes"),
    "SaveSubscription": Action(
        p.SaveSubscription, console.save_subscription, Right.CONSUME, "Subscribe"
    ),
    "PreviewTopic": Action(
        p.SaveTopic, topic_dangers.preview_topic, Right.MANAGE, "SetTopicAttributes"
    ),
    "PreviewSubscription": Action(
        p.PreviewSubscription,
        topic_dangers.preview_subscription,
        Right.CONSUME,
        "GetSubscriptionAttributes",
    ),
}
# What the code that SNS shares with SQS raises, by SNS's name for it.
_IN_SNS_TERMS = {Kind.ACCESS_DENIED: Kind.SNS_DENIED, Kind.PARAMETER_VALUE: Kind.SNS_PARAMETER}


class _SnsDialect(Dialect):
    def pair_names(self, collection: str) -> tuple[str, str]:
        return ("Name", "Value") if collection == "MessageAttributes" else ("key", "value")


class Sns:
    # AWS has no JSON protocol for SNS. This one is for our own client and console.
    name, version, target_prefix = "sns", "2010-03-31", "QuorumQTopics."
    dialect: Dialect = _SnsDialect(f"http://sns.amazonaws.com/doc/{version}/", {"Attributes"})
    actions: Container[str] = _WITH_OUR_OWN

    def __init__(self, context: Context) -> None:
        self._context, self._routes = context, Routes(context.cache_bytes)

    def carry_out(
        self, request: Request, key: Key | None, codec: Codec, request_id: str
    ) -> Steps[Response]:
        name, action = codec.action, _WITH_OUR_OWN[codec.action]
        if action.counts_as and isinstance(codec, QueryCodec):
            raise unknown_action(name)
        try:
            parameters: object = codec.parameters(action.parameters)
            keyring = yield from self._context.keyring()
            counts_as = action.counts_as or name
            context = self._context.as_seen_by(request)
            caller = Caller(context, request, key, name, counts_as, action.right, keyring)
            result = yield from self._until_current(caller, action, parameters)
        except ApiError as error:
            raise ApiError(_IN_SNS_TERMS.get(error.kind, error.kind), error.message) from None
        return Response(200, codec.success(result, request_id), response_headers(codec, request_id))

    def _until_current(
        self, caller: Caller, action: Action, parameters: object
    ) -> Steps[Result | None]:
        """What the front remembers of a topic can delay a publish, but not decide its fate."""
        deadline_s = self._context.driver.now() + seam.HOLD_S
        is_publish = action.right is Right.SEND
        attempt = TopicCaller(caller, self._routes, may_use_cache=is_publish, deadline_s=deadline_s)
        while True:
            try:
                return (yield from action.carry_out(attempt, parameters))
            except TopicOutdated:
                if self._context.driver.now() > deadline_s:
                    message = f"The topic {attempt.topic} keeps changing. Try again."
                    raise ApiError(Kind.UNAVAILABLE, message) from None
            except ApiError as error:
                if not attempt.may_use_cache or error.kind is Kind.UNAVAILABLE:
                    raise
            attempt.may_use_cache = False
