"""Who may use the pages beside the SQS API."""

import contextlib

from aiohttp import web

from quorumq.node.front.access import authentication
from quorumq.node.front.access.keys import KnownKeys
from quorumq.node.front.access.reach import Reach, is_cross_origin
from quorumq.node.front.errors import ApiError, Kind
from quorumq.node.front.http.messages import Request
from quorumq.node.keys.rights import Key, Right

_HOW_TO_GIVE_A_KEY = (
    "Give an access key: as HTTP Basic (id and secret), or as a signature (commands read "
    "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY).\n"
)


class PageAccess:
    def __init__(self, keys: KnownKeys, reach: Reach) -> None:
        self._keys, self._reach = keys, reach

    def monitor(self, request: web.BaseRequest) -> Key | None:
        key = self.anyone(request)
        if key and not key.has(Right.MONITOR):
            raise web.HTTPForbidden(text=f"The access key {key.id} has no right to monitor.\n")
        return key

    def administrator(self, request: web.BaseRequest, method: str) -> Key | None:
        key = self.anyone(request)
        if key and not key.is_administrator:
            raise web.HTTPForbidden(text=f"This needs an administrator's key, not {key.id}.\n")
        # A browser remembers HTTP Basic.
        if is_cross_origin(Request.from_aiohttp(request)):
            raise web.HTTPForbidden(text="This cannot be asked for from another site's page.\n")
        if request.method != method:
            raise web.HTTPMethodNotAllowed(request.method, [method])
        return key

    def anyone(self, http: web.BaseRequest) -> Key | None:
        """The caller's key, or None on a node that has no keys."""
        request = Request.from_aiohttp(http)
        try:
            return self._identify(request)
        except ApiError as error:
            if not self._keys.table.are_required:
                raise web.HTTPForbidden(text=error.message + "\n") from None
            # A browser's first request never has a key, which is no news for the log.
            if error.kind is not Kind.UNSIGNED:
                error = self._keys.turn_away(request.client.ip, error)
            # Only a 401 makes a browser ask again, and only a 503 makes a command try elsewhere.
            if error.kind is Kind.UNAVAILABLE and not authentication.has_basic(request):
                raise web.HTTPServiceUnavailable(text=error.message + "\n") from None
            is_telling = error.kind not in (Kind.UNSIGNED, Kind.INCOMPLETE_SIGNATURE)
            raise web.HTTPUnauthorized(
                text=f"{error.message} " * is_telling + _HOW_TO_GIVE_A_KEY,
                headers={"WWW-Authenticate": 'Basic realm="quorumq", charset="UTF-8"'},
            ) from None

    def would_let_in(self, http: web.BaseRequest) -> bool:
        with contextlib.suppress(ApiError):
            self._identify(Request.from_aiohttp(http))
            return True
        return False

    def _identify(self, request: Request) -> Key | None:
        if not self._keys.table.are_required:
            self._reach.admit_without_key(request, is_to_the_api=False)
            return None
        if authentication.has_basic(request):
            return authentication.key_from_basic(request, self._keys)
        return authentication.key_from_signature(request, self._keys, "sqs", self._reach)
