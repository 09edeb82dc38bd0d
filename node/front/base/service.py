"""What every service does with a request: find its action, run that, and write the result."""

from collections.abc import Callable, Container, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from quorumq.node.front.base.caller import Caller
from quorumq.node.front.base.context import Context
from quorumq.node.front.base.results import Result
from quorumq.node.front.driver import Steps
from quorumq.node.front.endpoint import Codec, response_headers, unknown_action
from quorumq.node.front.errors import ApiError, Kind
from quorumq.node.front.http.messages import Request, Response
from quorumq.node.front.protocols.query_protocol import QueryCodec
from quorumq.node.keys.rights import AccessKey, Right


class Action(NamedTuple):
    parameters: type
    carry_out: Callable[[Any, Any], Steps[Result | None]]  # with a caller and the parameters
    right: Right | None  # None: any right on the queue or topic will do
    counts_as: str = ""  # for a policy, the action of AWS's that one of our own amounts to


Actions = Mapping[str, Action]


class BaseService:
    # Shared code names its errors as SQS does. A service may have other names for them.
    error_kinds: Mapping[Kind, Kind] = MappingProxyType({})
    new_caller: Callable[..., Caller] = Caller

    def __init__(self, context: Context, of_aws: Actions, of_our_own: Actions) -> None:
        """Our own actions are served only in JSON."""
        self._context, self._of_aws, self._all = context, of_aws, {**of_aws, **of_our_own}
        self.actions: Container[str] = self._all

    def carry_out(
        self, request: Request, key: AccessKey | None, codec: Codec, request_id: str
    ) -> Steps[Response]:
        name, context = codec.action, self._context.as_seen_by(request)
        if isinstance(codec, QueryCodec) and not self._takes_query(name, request):
            raise unknown_action(name)
        action, content, caller = self._all[name], b"", None
        try:
            parameters: object = codec.parameters(action.parameters)
            keyring = context.driver.keyring or (yield from context.keyring())
            policy_action = action.counts_as or name
            caller = self.new_caller(
                context, request, key, name, policy_action, action.right, keyring
            )
            result = yield from self._perform(action, caller, parameters)
            content = codec.success(result, request_id)
        except ApiError as error:
            error.kind = self.error_kinds.get(error.kind, error.kind)
            raise
        finally:
            if caller and caller.slot:
                caller.slot.end(len(content))
                if not content:
                    caller.take_back()
        headers = response_headers(codec, request_id)
        return Response(200, content, headers, caller.leased, is_large=caller.slot is not None)

    def _takes_query(self, action_name: str, request: Request) -> bool:
        return action_name in self._of_aws

    def _perform(self, action: Action, caller: Any, parameters: object) -> Steps[Result | None]:
        """A service may add here what all of its actions share."""
        return action.carry_out(caller, parameters)
