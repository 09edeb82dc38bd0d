"""STS's GetCallerIdentity, from which Terraform and several frameworks learn the account."""

from collections.abc import Container

from quorumq.node.front.base.caller import Caller, Context
from quorumq.node.front.driver import Steps
from quorumq.node.front.endpoint import Codec, response_headers
from quorumq.node.front.http.messages import Request, Response
from quorumq.node.front.protocols.dialect import Dialect
from quorumq.node.keys.rights import Key


class Sts:
    name, version, target_prefix = "sts", "2011-06-15", "QuorumQIdentity."
    dialect = Dialect(f"https://sts.amazonaws.com/doc/{version}/", ())
    actions: Container[str] = {"GetCallerIdentity"}

    def __init__(self, context: Context) -> None:
        self._context = context

    def carry_out(
        self, request: Request, key: Key | None, codec: Codec, request_id: str
    ) -> Steps[Response]:
        keyring, name = (yield from self._context.keyring()), codec.action
        caller = Caller(self._context, request, key, name, name, None, keyring)
        yield from caller.refresh()  # or a node that is cut off would vouch for a revoked key
        result = {"Arn": caller.principal_arn, "UserId": caller.id}
        content = codec.success(result | {"Account": self._context.account.id}, request_id)
        return Response(200, content, response_headers(codec, request_id))
