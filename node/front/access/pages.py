"""Who may use the pages beside the SQS API."""

import contextlib
from collections.abc import Callable

from aiohttp import web

from quorumq.node.front.access import authentication, sessions
from quorumq.node.front.access.addressing import Addressing, is_cross_origin
from quorumq.node.front.access.keys import KnownKeys
from quorumq.node.front.errors import ApiError, Kind
from quorumq.node.front.http.messages import Client, Request
from quorumq.node.keys.rights import AccessKey, Right

CONSOLE_HEADER = "x-quorumq-console"
_HOW_TO_GIVE_A_KEY = (
    "Give an access key: as HTTP Basic (id and secret), or as a signature (commands read "
    "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY).\n"
)


class PageAccess:
    def __init__(self, keys: KnownKeys, addressing: Addressing) -> None:
        self._keys, self._addressing = keys, addressing

    def monitor(self, request: web.BaseRequest) -> AccessKey | None:
        return self.require_monitor(self.anyone(request))

    def require_monitor(self, key: AccessKey | None) -> AccessKey | None:
        if key and not key.has(Right.MONITOR):
            raise web.HTTPForbidden(text=f"The access key {key.id} has no right to monitor.\n")
        return key

    def administrator(self, request: web.BaseRequest, method: str) -> AccessKey | None:
        key = self.anyone(request)
        if key and not key.is_administrator:
            raise web.HTTPForbidden(text=f"This needs an administrator's key, not {key.id}.\n")
        # A browser remembers HTTP Basic.
        if is_cross_origin(Request.from_aiohttp(request)):
            raise web.HTTPForbidden(text="This cannot be asked for from another site's page.\n")
        if request.method != method:
            raise web.HTTPMethodNotAllowed(request.method, [method])
        return key

    def anyone(self, http: web.BaseRequest) -> AccessKey | None:
        """The caller's key, or None on a node that has no keys."""
        request = Request.from_aiohttp(http)
        try:
            return self._identify(http)
        except ApiError as error:
            if not self._keys.table.are_required:
                raise web.HTTPForbidden(text=error.message + "\n") from None
            error = self._turn_away(http, error)
            # Only a 401 makes a browser ask again, and only a 503 makes a command try elsewhere.
            if error.kind is Kind.UNAVAILABLE and not authentication.has_basic(request):
                raise web.HTTPServiceUnavailable(text=error.message + "\n") from None
            text = _HOW_TO_GIVE_A_KEY
            if error.kind not in (Kind.UNSIGNED, Kind.INCOMPLETE_SIGNATURE):
                text = f"{error.message} {text}"
            raise web.HTTPUnauthorized(
                text=text,
                headers={"WWW-Authenticate": 'Basic realm="quorumq", charset="UTF-8"'},
            ) from None

    def would_let_in(self, http: web.BaseRequest) -> bool:
        with contextlib.suppress(ApiError):
            if CONSOLE_HEADER in http.headers:
                self._by_cookie(http)
            else:
                self._identify(http)
            return True
        return False

    def before_signing_in(self, request: web.BaseRequest) -> None:
        """The console's files are no secret, but a node without keys is only for its machine."""
        if not self._keys.table.are_required:
            self.anyone(request)

    def require_own_page(self, http: web.BaseRequest) -> None:
        # No other site can set this header, and a browser says where a request comes from.
        if CONSOLE_HEADER not in http.headers or is_cross_origin(Request.from_aiohttp(http)):
            raise web.HTTPForbidden(text="Only the console's own page can use this.\n")

    def signing_in(self, http: web.BaseRequest) -> AccessKey | None:
        return self._for_the_console(http, self._identify)

    def signed_in(self, http: web.BaseRequest) -> AccessKey | None:
        """A password that the browser remembers does not count, or nobody could sign out."""
        return self._for_the_console(http, self._by_cookie)

    def _for_the_console(
        self, http: web.BaseRequest, identify: Callable[[web.BaseRequest], AccessKey | None]
    ) -> AccessKey | None:
        self.require_own_page(http)
        if not self._keys.table.are_required:
            return self.anyone(http)
        try:
            return identify(http)
        except ApiError as error:
            error = self._turn_away(http, error)
            if error.kind is Kind.UNAVAILABLE:
                raise web.HTTPServiceUnavailable(text=error.message) from None
            # With no challenge, the browser shows no prompt of its own.
            raise web.HTTPUnauthorized(text=error.message) from None

    def _turn_away(self, http: web.BaseRequest, error: ApiError) -> ApiError:
        """A browser's first request never has a key, which is no news for the log."""
        if error.kind is Kind.UNSIGNED:
            return error
        return self._keys.turn_away(Client.of(http).ip, error)

    def _by_cookie(self, http: web.BaseRequest) -> AccessKey | None:
        value = http.cookies.get(sessions.cookie_name(http.host), "")
        return sessions.key_from_cookie(value, self._keys)

    def _identify(self, http: web.BaseRequest) -> AccessKey | None:
        request = Request.from_aiohttp(http)
        if not self._keys.table.are_required:
            self._addressing.admit_without_key(request, is_to_the_api=False)
            return None
        if authentication.has_basic(request):
            return authentication.key_from_basic(request, self._keys)
        return authentication.key_from_signature(request, self._keys, "sqs", self._addressing)
