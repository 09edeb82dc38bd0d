"""Who may use the pages beside the SQS API."""

from collections.abc import Mapping

from aiohttp import web

from quorumq.node.front.access import authentication
from quorumq.node.front.access.rights import Key, Right
from quorumq.node.front.errors import ApiError, Kind
from quorumq.node.front.http.messages import Request


class PageAccess:
    def __init__(self, keys: Mapping[str, Key]) -> None:
        self._keys = keys

    def monitor(self, request: web.BaseRequest) -> Key | None:
        key = self.anyone(request)
        if key and not key.has(Right.MONITOR):
            raise web.HTTPForbidden(text=f"The access key {key.id} has no right to monitor.\n")
        return key

    def administrator(self, request: web.BaseRequest, method: str) -> None:
        key = self.anyone(request)
        if key and not key.is_administrator:
            raise web.HTTPForbidden(text=f"This needs an administrator's key, not {key.id}.\n")
        # A browser remembers HTTP Basic.
        if authentication.is_cross_origin(Request.from_aiohttp(request)):
            raise web.HTTPForbidden(text="This cannot be asked for from another site's page.\n")
        if request.method != method:
            raise web.HTTPMethodNotAllowed(request.method, [method])

    def anyone(self, http: web.BaseRequest) -> Key | None:
        """The caller's key, or None on a node that has no keys."""
        request = Request.from_aiohttp(http)
        try:
            if not self._keys:
                authentication.require_local(request)
                return None
            key = authentication.key_from_basic(request, self._keys)
            return key or authentication.key_from_signature(request, self._keys, "sqs")
        except ApiError as error:
            if not self._keys:
                raise web.HTTPForbidden(text=error.message + "\n") from None
            wrong = error.kind in (Kind.UNKNOWN_KEY, Kind.BAD_SIGNATURE)
            raise web.HTTPUnauthorized(
                text=f"{error.message} "
                * wrong
                + "Give an access key: as HTTP Basic (id and secret), or as a signature "
                "(commands read AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY).\n",
                headers={"WWW-Authenticate": 'Basic realm="quorumq", charset="UTF-8"'},
            ) from None
