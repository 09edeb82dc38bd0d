"""Sending as a person wants it, who must be told when a message would not arrive."""

from quorumq.node.front.base.results import Result
from quorumq.node.front.driver import Steps
from quorumq.node.front.sns import messages
from quorumq.node.front.sns.parameters import Publish
from quorumq.node.front.sns.topic_caller import TopicCaller
from quorumq.node.front.sqs.parameters import SendMessage
from quorumq.node.front.sqs.queue_caller import QueueCaller
from quorumq.node.front.sqs.send_actions import send_message
from quorumq.node.queues.attributes import is_fifo
from quorumq.node.queues.commands import Send, SendUnlessDuplicate


def send_new(caller: QueueCaller, request: SendMessage) -> Steps[Result]:
    """SQS answers a FIFO duplicate as if it had been sent. This refuses it."""
    is_to_fifo = is_fifo(caller.address(request.queue_url))
    return send_message(caller, request, SendUnlessDuplicate if is_to_fifo else Send)


def check_message(caller: TopicCaller, request: Publish) -> Steps[None]:
    """It is refused as the same Publish would be, and publishes nothing."""
    caller.address(request.topic_arn)
    topic, _ = yield from caller.read()
    messages.checked(request, topic)
