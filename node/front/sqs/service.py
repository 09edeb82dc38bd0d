"""SQS as the endpoint sees it: how it is addressed, and what is the same for all its actions."""

from types import MappingProxyType

from quorumq.node import seam
from quorumq.node.front.base.results import Result
from quorumq.node.front.base.service import Action, BaseService
from quorumq.node.front.driver import Steps
from quorumq.node.front.errors import ApiError, Kind
from quorumq.node.front.http.messages import Request
from quorumq.node.front.protocols.dialect import Dialect
from quorumq.node.front.sqs.queue_caller import QueueCaller
from quorumq.node.queues.replies import NO_QUEUE

_NOT_ON_A_QUEUE = ("CreateQueue", "ListQueues")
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


class Sqs(BaseService):
    name, version, target_prefix = "sqs", "2012-11-05", "AmazonSQS."
    dialect: Dialect = _FlatDialect(
        f"http://queue.amazonaws.com/doc/{version}/", {"Attributes", "MessageAttributes", "Tags"}
    )
    address_parameter = "QueueUrl"
    new_caller = QueueCaller

    def _takes_query(self, action_name: str, request: Request) -> bool:
        is_on_a_queue = request.path.strip("/").count("/") == 1
        if is_on_a_queue and action_name in _NOT_ON_A_QUEUE:
            return False
        return super()._takes_query(action_name, request)

    def _perform(
        self, action: Action, caller: QueueCaller, parameters: object
    ) -> Steps[Result | None]:
        """SQS reports a missing queue before anything else that is wrong with a request."""
        try:
            return (yield from action.carry_out(caller, parameters))
        except ApiError as error:
            is_by_url = caller.queue_name and hasattr(parameters, "queue_url")
            may_hide_missing_queue = is_by_url and error.kind not in _FINAL_ERRORS
            if may_hide_missing_queue and (yield seam.ReadQueue(caller.queue_name)) == NO_QUEUE:
                yield from caller.read_queue()
            raise
