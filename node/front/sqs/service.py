"""SQS as the endpoint sees it: how it is addressed, and what is the same for all its actions."""

from collections.abc import Container
from functools import partial
from types import MappingProxyType

from quorumq.node import seam
from quorumq.node.front.actions import ACTIONS, SQS_ACTIONS
from quorumq.node.front.base.caller import Caller, Context
from quorumq.node.front.driver import Steps
from quorumq.node.front.endpoint import Codec, response_headers, unknown_action
from quorumq.node.front.errors import ApiError, Kind
from quorumq.node.front.http.messages import Request, Response
from quorumq.node.front.protocols.dialect import Dialect
from quorumq.node.front.protocols.query_protocol import QueryCodec
from quorumq.node.front.sqs.queue_actions import creating_the_queue
from quorumq.node.keys.rights import Key
from quorumq.node.queues.replies import NO_QUEUE

POLICY_ACTIONS = frozenset(f"sqs:{name}" for name in SQS_ACTIONS)
_NOT_ON_A_QUEUE = ("CreateQueue", "ListQueues")
# Tools ask for a queue's attributes to see whether it is gone, so that does not create it.
_FIRST_USES = ("GetQueueUrl", "SendMessage", "SendMessageBatch", "ReceiveMessage")
_FINAL_ERRORS = (Kind.NO_QUEUE, Kind.ACCESS_DENIED, Kind.UNAVAILABLE, Kind.INTERNAL)
_SINGULAR = {
    "Actions": "ActionName",
    "tags": "Tag",
    "queueUrls": "QueueUrl",
    "Failed": "BatchResultErrorEntry",
    "Entries": "{action}RequestEntry",
    "Successful": "{action}ResultEntry",
    "Results": "{action}ResultEntry",
}


class _FlatDialect(Dialect):
    """SQS flattens lists and maps under a singular name: usually the plural without its "s"."""

    error_extras = MappingProxyType({"Detail": ""})

    def item_path(self, collection: str, is_map: bool, action: str) -> tuple[str, ...]:
        return (_SINGULAR.get(collection, collection.removesuffix("s")).format(action=action),)

    def pair_names(self, collection: str) -> tuple[str, str]:
        return "Key" if collection.lower() == "tags" else "Name", "Value"

    def error_message(self, error: ApiError) -> str:
        if error.kind is Kind.NO_QUEUE:
            return error.message.removesuffix(".") + " for this wsdl version."
        return error.message


class Sqs:
    name, version, target_prefix = "sqs", "2012-11-05", "AmazonSQS."
    dialect: Dialect = _FlatDialect(
        f"http://queue.amazonaws.com/doc/{version}/", {"Attributes", "MessageAttributes", "Tags"}
    )
    actions: Container[str] = ACTIONS

    def __init__(self, context: Context) -> None:
        self._context, development = context, context.addressing.development
        self._creates_queues = bool(development and development.creates_queues)

    def carry_out(
        self, request: Request, key: Key | None, codec: Codec, request_id: str
    ) -> Steps[Response]:
        name, context = codec.action, self._context.as_seen_by(request)
        if isinstance(codec, QueryCodec):
            is_on_a_queue = request.path.strip("/").count("/") == 1
            if name not in SQS_ACTIONS or (name in _NOT_ON_A_QUEUE and is_on_a_queue):
                raise unknown_action(name)
        action = ACTIONS[name]
        parameters: object = codec.parameters(action.parameters)
        keyring = context.driver.keyring or (yield from context.keyring())
        counts_as = action.counts_as or name
        caller = Caller(context, request, key, name, counts_as, action.right, keyring)
        content, carry_out = b"", action.carry_out
        if self._creates_queues and name in _FIRST_USES:
            carry_out = partial(creating_the_queue, carry_out)
        try:
            content = codec.success((yield from carry_out(caller, parameters)), request_id)
        except ApiError as error:
            # SQS reports a missing queue before anything else that is wrong with a request.
            is_by_url = caller.queue_name and hasattr(parameters, "queue_url")
            may_hide_missing_queue = is_by_url and error.kind not in _FINAL_ERRORS
            if may_hide_missing_queue and (yield seam.ReadQueue(caller.queue_name)) == NO_QUEUE:
                yield from caller.read_queue()
            raise
        finally:
            if caller.turn:
                caller.turn.end(len(content))
                if not content:
                    caller.take_back()
        headers = response_headers(codec, request_id)
        return Response(200, content, headers, caller.leased, is_large=caller.turn is not None)
