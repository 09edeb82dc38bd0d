"""Every action of every service: its parameters, what carries it out, and the right it needs."""

from quorumq.node.front import sts
from quorumq.node.front.base.context import Context
from quorumq.node.front.base.parameters import Parameters
from quorumq.node.front.base.service import Action
from quorumq.node.front.endpoint import Service
from quorumq.node.front.own import (
    describe_actions,
    first_use,
    key_actions,
    message_actions,
    pause_actions,
    peek_action,
    pick_actions,
    queue_dangers,
    save_actions,
    topic_dangers,
)
from quorumq.node.front.own import parameters as own
from quorumq.node.front.sns import parameters as sns
from quorumq.node.front.sns import publish_actions, subscription_actions, topic_actions
from quorumq.node.front.sns.service import Sns
from quorumq.node.front.sqs import move_actions, queue_actions, receive_actions, send_actions
from quorumq.node.front.sqs import parameters as sqs
from quorumq.node.front.sqs.service import Sqs
from quorumq.node.keys.rights import Right

SEND, CONSUME, MANAGE, ANY = Right.SEND, Right.CONSUME, Right.MANAGE, None

SQS_ACTIONS = {
    "SendMessage": Action(sqs.SendMessage, send_actions.send_message, SEND),
    "SendMessageBatch": Action(sqs.SendMessageBatch, send_actions.send_message_batch, SEND),
    "ReceiveMessage": Action(sqs.ReceiveMessage, receive_actions.receive_message, CONSUME),
    "DeleteMessage": Action(sqs.DeleteMessage, receive_actions.delete_message, CONSUME),
    "DeleteMessageBatch": Action(
        sqs.DeleteMessageBatch, receive_actions.delete_message_batch, CONSUME
    ),
    "ChangeMessageVisibility": Action(
        sqs.ChangeMessageVisibility, receive_actions.change_visibility, CONSUME
    ),
    "ChangeMessageVisibilityBatch": Action(
        sqs.ChangeMessageVisibilityBatch, receive_actions.change_visibility_batch, CONSUME
    ),
    "CreateQueue": Action(sqs.CreateQueue, queue_actions.create_queue, MANAGE),
    "DeleteQueue": Action(sqs.OnQueue, queue_actions.delete_queue, MANAGE),
    "PurgeQueue": Action(sqs.OnQueue, queue_actions.purge_queue, MANAGE),
    "SetQueueAttributes": Action(sqs.SetQueueAttributes, queue_actions.set_attributes, MANAGE),
    "TagQueue": Action(sqs.TagQueue, queue_actions.tag_queue, MANAGE),
    "UntagQueue": Action(sqs.UntagQueue, queue_actions.untag_queue, MANAGE),
    "AddPermission": Action(sqs.AddPermission, queue_actions.add_permission, MANAGE),
    "RemovePermission": Action(sqs.RemovePermission, queue_actions.remove_permission, MANAGE),
    "StartMessageMoveTask": Action(sqs.StartMessageMoveTask, move_actions.start_move_task, MANAGE),
    "CancelMessageMoveTask": Action(
        sqs.CancelMessageMoveTask, move_actions.cancel_move_task, MANAGE
    ),
    "GetQueueUrl": Action(sqs.GetQueueUrl, queue_actions.get_queue_url, ANY),
    "GetQueueAttributes": Action(sqs.GetQueueAttributes, queue_actions.get_attributes, ANY),
    "ListQueues": Action(sqs.ListQueues, queue_actions.list_queues, ANY),
    "ListQueueTags": Action(sqs.OnQueue, queue_actions.list_tags, ANY),
    "ListDeadLetterSourceQueues": Action(
        sqs.ListDeadLetterSourceQueues, queue_actions.list_dead_letter_sources, ANY
    ),
    "ListMessageMoveTasks": Action(sqs.ListMessageMoveTasks, move_actions.list_move_tasks, ANY),
}

SNS_ACTIONS = {
    "Publish": Action(sns.Publish, publish_actions.publish, SEND),
    "PublishBatch": Action(sns.PublishBatch, publish_actions.publish_batch, SEND),
    "Subscribe": Action(sns.Subscribe, subscription_actions.subscribe, CONSUME),
    "SetSubscriptionAttributes": Action(
        sns.SetSubscriptionAttributes, subscription_actions.set_attributes, CONSUME
    ),
    "CreateTopic": Action(sns.CreateTopic, topic_actions.create_topic, MANAGE),
    "DeleteTopic": Action(sns.OnTopic, topic_actions.delete_topic, MANAGE),
    "SetTopicAttributes": Action(sns.SetTopicAttributes, topic_actions.set_attributes, MANAGE),
    "TagResource": Action(sns.OnResource, topic_actions.tag_resource, MANAGE),
    "UntagResource": Action(sns.OnResource, topic_actions.untag_resource, MANAGE),
    "AddPermission": Action(sns.Permission, topic_actions.add_permission, MANAGE),
    "RemovePermission": Action(sns.Permission, topic_actions.remove_permission, MANAGE),
    # It goes on to check which right the caller has.
    "Unsubscribe": Action(sns.OnSubscription, subscription_actions.unsubscribe, ANY),
    "ConfirmSubscription": Action(sns.OnTopic, subscription_actions.confirm_subscription, ANY),
    "ListTopics": Action(sns.Page, topic_actions.list_topics, ANY),
    "GetTopicAttributes": Action(sns.OnTopic, topic_actions.get_attributes, ANY),
    "ListTagsForResource": Action(sns.OnResource, topic_actions.list_tags, ANY),
    "ListSubscriptions": Action(sns.Page, subscription_actions.list_subscriptions, ANY),
    "ListSubscriptionsByTopic": Action(sns.Page, subscription_actions.list_by_topic, ANY),
    "GetSubscriptionAttributes": Action(
        sns.OnSubscription, subscription_actions.get_attributes, ANY
    ),
}

STS_ACTIONS = {"GetCallerIdentity": Action(Parameters, sts.get_caller_identity, ANY)}

# These are served beside SQS's, and get a `QueueCaller`.
OWN_ACTIONS = {
    "QuorumQ.DescribeCluster": Action(Parameters, describe_actions.describe_cluster, ANY),
    "QuorumQ.DescribeQueues": Action(own.DescribeQueues, describe_actions.describe_queues, ANY),
    "QuorumQ.SaveQueue": Action(
        own.SaveQueue, save_actions.save_queue, MANAGE, counts_as="SetQueueAttributes"
    ),
    "QuorumQ.PreviewQueue": Action(
        own.PreviewQueue, queue_dangers.preview_queue, MANAGE, counts_as="SetQueueAttributes"
    ),
    "QuorumQ.PauseQueue": Action(
        own.PauseQueue, pause_actions.pause, MANAGE, counts_as="SetQueueAttributes"
    ),
    "QuorumQ.ResumeQueue": Action(
        sqs.OnQueue, pause_actions.resume, MANAGE, counts_as="SetQueueAttributes"
    ),
    "QuorumQ.SendMessage": Action(
        sqs.SendMessage, message_actions.send_new, SEND, counts_as="SendMessage"
    ),
    "QuorumQ.PeekMessages": Action(
        own.PeekMessages, peek_action.peek, CONSUME, counts_as="ReceiveMessage"
    ),
    "QuorumQ.RemoveMessages": Action(
        own.RemoveMessages, pick_actions.remove, CONSUME, counts_as="DeleteMessage"
    ),
    "QuorumQ.MoveMessages": Action(
        own.MoveMessages, pick_actions.move, CONSUME, counts_as="DeleteMessage"
    ),
    # These are about no queue. Each requires an administrator.
    "QuorumQ.CreateKey": Action(own.ChangeKey, key_actions.create_key, ANY),
    "QuorumQ.SetKey": Action(own.ChangeKey, key_actions.set_key, ANY),
    "QuorumQ.RotateKey": Action(own.ChangeKey, key_actions.rotate_key, ANY),
    "QuorumQ.RevokeKey": Action(own.ChangeKey, key_actions.revoke_key, ANY),
    "QuorumQ.ResumeKeys": Action(own.ResumeKeys, key_actions.resume_keys, ANY),
    "QuorumQ.ListKeys": Action(Parameters, key_actions.list_keys, ANY),
}

# These are served beside SNS's, and get a `TopicCaller`.
OWN_TOPIC_ACTIONS = {
    "DescribeTopic": Action(
        own.DescribeTopic, describe_actions.describe_topic, ANY, counts_as="GetTopicAttributes"
    ),
    "SaveTopic": Action(
        own.SaveTopic, save_actions.save_topic, MANAGE, counts_as="SetTopicAttributes"
    ),
    "PreviewTopic": Action(
        own.SaveTopic, topic_dangers.preview_topic, MANAGE, counts_as="SetTopicAttributes"
    ),
    "SaveSubscription": Action(
        own.SaveSubscription, save_actions.save_subscription, CONSUME, counts_as="Subscribe"
    ),
    "PreviewSubscription": Action(
        own.PreviewSubscription,
        topic_dangers.preview_subscription,
        CONSUME,
        counts_as="GetSubscriptionAttributes",
    ),
    "CheckMessage": Action(sns.Publish, message_actions.check_message, SEND, counts_as="Publish"),
}


def services(context: Context) -> list[Service]:
    """SQS comes first, as it takes the requests that name no service."""
    of_sqs, development = SQS_ACTIONS, context.addressing.development
    if development and development.creates_queues:
        of_sqs = first_use.creating_queues(SQS_ACTIONS)
    return [
        Sqs(context, of_sqs, OWN_ACTIONS),
        Sns(context, SNS_ACTIONS, OWN_TOPIC_ACTIONS),
        sts.Sts(context, STS_ACTIONS, {}),
    ]
