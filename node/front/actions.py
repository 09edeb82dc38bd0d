"""SQS's 23 actions and our own: parameters, what carries each out, and its right."""

from collections.abc import Callable
from typing import Any, NamedTuple

from quorumq.node.front.base.batches import Result
from quorumq.node.front.base.caller import Caller
from quorumq.node.front.driver import Steps
from quorumq.node.front.own import describe_actions as looks
from quorumq.node.front.own import key_actions as keys
from quorumq.node.front.own import pick_actions as picks
from quorumq.node.front.own.peek_action import peek
from quorumq.node.front.own.queue_dangers import preview_queue
from quorumq.node.front.sqs import move_actions as moves
from quorumq.node.front.sqs import parameters as p
from quorumq.node.front.sqs import queue_actions as queues
from quorumq.node.front.sqs import receive_actions as receives
from quorumq.node.front.sqs import send_actions as sends
from quorumq.node.keys.rights import Right


class Action(NamedTuple):
    parameters: type
    carry_out: Callable[[Caller, Any], Steps[Result | None]]
    right: Right | None  # None: any right on the queue will do
    counts_as: str = ""  # for a queue's policy, the SQS action that one of our own amounts to


SQS_ACTIONS = {
    "SendMessage": Action(p.SendMessage, sends.send_message, Right.SEND),
    "SendMessageBatch": Action(p.SendMessageBatch, sends.send_message_batch, Right.SEND),
    "ReceiveMessage": Action(p.ReceiveMessage, receives.receive_message, Right.CONSUME),
    "DeleteMessage": Action(p.DeleteMessage, receives.delete_message, Right.CONSUME),
    "DeleteMessageBatch": Action(
        p.DeleteMessageBatch, receives.delete_message_batch, Right.CONSUME
    ),
    "ChangeMessageVisibility": Action(
        p.ChangeMessageVisibility, receives.change_visibility, Right.CONSUME
    ),
    "ChangeMessageVisibilityBatch": Action(
        p.ChangeMessageVisibilityBatch, receives.change_visibility_batch, Right.CONSUME
    ),
    "CreateQueue": Action(p.CreateQueue, queues.create_queue, Right.MANAGE),
    "DeleteQueue": Action(p.OnQueue, queues.delete_queue, Right.MANAGE),
    "PurgeQueue": Action(p.OnQueue, queues.purge_queue, Right.MANAGE),
    "SetQueueAttributes": Action(p.SetQueueAttributes, queues.set_attributes, Right.MANAGE),
    "TagQueue": Action(p.TagQueue, queues.tag_queue, Right.MANAGE),
    "UntagQueue": Action(p.UntagQueue, queues.untag_queue, Right.MANAGE),
    "AddPermission": Action(p.AddPermission, queues.add_permission, Right.MANAGE),
    "RemovePermission": Action(p.RemovePermission, queues.remove_permission, Right.MANAGE),
    "StartMessageMoveTask": Action(p.StartMessageMoveTask, moves.start_move_task, Right.MANAGE),
    "CancelMessageMoveTask": Action(p.CancelMessageMoveTask, moves.cancel_move_task, Right.MANAGE),
    "GetQueueUrl": Action(p.GetQueueUrl, queues.get_queue_url, None),
    "GetQueueAttributes": Action(p.GetQueueAttributes, queues.get_attributes, None),
    "ListQueues": Action(p.ListQueues, queues.list_queues, None),
    "ListQueueTags": Action(p.OnQueue, queues.list_tags, None),
    "ListDeadLetterSourceQueues": Action(
        p.ListDeadLetterSourceQueues, queues.list_dead_letter_sources, None
    ),
    "ListMessageMoveTasks": Action(p.ListMessageMoveTasks, moves.list_move_tasks, None),
}
_AS_A_DELETE = Right.CONSUME, "DeleteMessage"
ACTIONS = SQS_ACTIONS | {
    "QuorumQ.DescribeCluster": Action(p.Nothing, looks.describe_cluster, None),
    "QuorumQ.DescribeQueues": Action(p.DescribeQueues, looks.describe_queues, None),
    "QuorumQ.SaveQueue": Action(p.SaveQueue, queues.save_queue, Right.MANAGE, "SetQueueAttributes"),
    "QuorumQ.PreviewQueue": Action(
        p.PreviewQueue, preview_queue, Right.MANAGE, "SetQueueAttributes"
    ),
    "QuorumQ.SendMessage": Action(p.SendMessage, sends.send_new, Right.SEND, "SendMessage"),
    "QuorumQ.PeekMessages": Action(p.PeekMessages, peek, Right.CONSUME, "ReceiveMessage"),
    "QuorumQ.RemoveMessage": Action(p.RemoveMessage, picks.remove_one, *_AS_A_DELETE),
    "QuorumQ.RemoveMessages": Action(p.RemoveMessages, picks.remove, *_AS_A_DELETE),
    "QuorumQ.MoveMessages": Action(p.MoveMessages, picks.move, *_AS_A_DELETE),
    # These are about no queue. Each requires an administrator.
    "QuorumQ.CreateKey": Action(p.ChangeKey, keys.create_key, None),
    "QuorumQ.SetKey": Action(p.ChangeKey, keys.set_key, None),
    "QuorumQ.RotateKey": Action(p.ChangeKey, keys.rotate_key, None),
    "QuorumQ.RevokeKey": Action(p.ChangeKey, keys.revoke_key, None),
    "QuorumQ.ResumeKeys": Action(p.ResumeKeys, keys.resume_keys, None),
    "QuorumQ.ListKeys": Action(p.Nothing, keys.list_keys, None),
}
