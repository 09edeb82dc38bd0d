"""The two kinds of thing that rights and policies are about: queues and topics."""

from collections.abc import Callable
from dataclasses import dataclass

from quorumq.node.front.access.policy import CannotEvaluate, compile_denials
from quorumq.node.front.base.names import Account
from quorumq.node.keys.rights import AccessKey, Right


@dataclass(frozen=True)
class ResourceKind:
    noun: str
    service: str  # the prefix of its actions in a policy
    arn: Callable[[Account, str], str]
    is_covered: Callable[[AccessKey, Right | None, str], bool]  # by that right of an access key
    policy_actions: frozenset[str]  # all that a policy may name
    # No policy denies these to an administrator, who needs them to repair it, also by `apply`.
    repair_actions: frozenset[str]

    def why_unenforceable(self, policy: str, account: Account) -> str | None:
        try:
            compile_denials(policy or "{}", self.policy_actions, account.id)
        except CannotEvaluate as what:
            return f"quorumq cannot evaluate {what}, so it could not enforce the statement"
        return None


_SQS_ACTIONS = (
    "AddPermission",
    "CancelMessageMoveTask",
    "ChangeMessageVisibility",
    "ChangeMessageVisibilityBatch",
    "CreateQueue",
    "DeleteMessage",
    "DeleteMessageBatch",
    "DeleteQueue",
    "GetQueueAttributes",
    "GetQueueUrl",
    "ListDeadLetterSourceQueues",
    "ListMessageMoveTasks",
    "ListQueueTags",
    "ListQueues",
    "PurgeQueue",
    "ReceiveMessage",
    "RemovePermission",
    "SendMessage",
    "SendMessageBatch",
    "SetQueueAttributes",
    "StartMessageMoveTask",
    "TagQueue",
    "UntagQueue",
)
_SNS_ACTIONS = (
    "AddPermission",
    "ConfirmSubscription",
    "CreateTopic",
    "DeleteTopic",
    "GetSubscriptionAttributes",
    "GetTopicAttributes",
    "ListSubscriptions",
    "ListSubscriptionsByTopic",
    "ListTagsForResource",
    "ListTopics",
    "Publish",
    "PublishBatch",
    "RemovePermission",
    "SetSubscriptionAttributes",
    "SetTopicAttributes",
    "Subscribe",
    "TagResource",
    "Unsubscribe",
    "UntagResource",
    # No request here is one of these, but policies that were written for AWS name them.
    "GetDataProtectionPolicy",
    "PutDataProtectionPolicy",
    "Receive",
)

QUEUE = ResourceKind(
    noun="queue",
    service="sqs",
    arn=Account.arn,
    is_covered=AccessKey.may,
    policy_actions=frozenset(f"sqs:{name}" for name in _SQS_ACTIONS),
    repair_actions=frozenset(
        {
            "GetQueueUrl",
            "GetQueueAttributes",
            "ListQueueTags",
            "SetQueueAttributes",
            "RemovePermission",
        }
    ),
)
TOPIC = ResourceKind(
    noun="topic",
    service="sns",
    arn=Account.topic_arn,
    is_covered=AccessKey.may_on_topic,
    policy_actions=frozenset(f"sns:{name}" for name in _SNS_ACTIONS),
    repair_actions=frozenset(
        {
            "GetTopicAttributes",
            "ListTagsForResource",
            "ListSubscriptionsByTopic",
            "GetSubscriptionAttributes",
            "SetTopicAttributes",
            "RemovePermission",
        }
    ),
)
