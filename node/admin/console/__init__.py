"""Serves the console: static files, signing in, and the API for a browser that has signed in."""

from importlib import resources
from pathlib import PurePath

from aiohttp import web

from quorumq.client.dead_letters import COUNT_MEMBER, MAX_RECEIVES_DEFAULT
from quorumq.node.admin.pages import AdminPages
from quorumq.node.front.access import sessions
from quorumq.node.front.access.pages import PageAccess
from quorumq.node.front.http.aiohttp_connection import Handler, answer_api_request
from quorumq.node.front.http.plain_connection import Serving
from quorumq.node.keys.rights import AccessKey
from quorumq.node.queues.attributes import defaults

_TYPES = {
    ".html": "text/html",
    ".js": "text/javascript",
    ".css": "text/css",
    ".svg": "image/svg+xml",
}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "X-Frame-Options": "DENY",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class ConsolePages:
    def __init__(
        self, serving: Serving, access: PageAccess, admin: AdminPages, account: str, region: str
    ) -> None:
        self._serving, self._access, self._admin = serving, access, admin
        self._for_forms = {"account": account, "region": region, "defaults": _defaults()}
        self._root = f"{serving.endpoint.addressing.path_prefix}/console"
        static = resources.files(__name__) / "static"
        self._files = {f"/console/{file.name}": file for file in static.iterdir()}
        self._files |= dict.fromkeys(("/console", "/console/"), static / "index.html")
        self.by_path: dict[str, Handler] = dict.fromkeys(self._files, self._file)
        self.by_path |= {
            "/console/api": self._api,
            "/console/session": self._session,
            "/console/status": self._status,
        }

    async def _file(self, request: web.BaseRequest) -> web.StreamResponse:
        self._access.before_signing_in(request)
        file = self._files[request.path]
        kind = _TYPES[PurePath(file.name).suffix]
        text = file.read_text("utf-8")
        if kind == "text/html":
            text = text.replace('"/console/', f'"{self._root}/')
        return web.Response(text=text, content_type=kind, headers=_HEADERS)

    async def _api(self, request: web.BaseRequest) -> web.StreamResponse:
        key = self._access.signed_in(request)
        response = await answer_api_request(self._serving, request, key)
        response.headers.update(_HEADERS)
        return response

    async def _status(self, request: web.BaseRequest) -> web.StreamResponse:
        self._access.require_monitor(key := self._access.signed_in(request))
        response = await self._admin.status(request, key)
        response.headers.update(_HEADERS)
        return response

    async def _session(self, request: web.BaseRequest) -> web.StreamResponse:
        """POST signs in, DELETE signs out, and GET says who is signed in."""
        cookie = sessions.cookie_name(request.host)
        if request.method == "DELETE":
            self._access.require_own_page(request)
            response = self._describe(None)
            response.del_cookie(cookie, path=self._root)
            return response
        if request.method != "POST":
            return self._describe(self._access.signed_in(request))
        response = self._describe(key := self._access.signing_in(request))
        if key:
            # Behind a proxy that ends TLS, only the browser can say that it uses HTTPS.
            is_secure = request.secure or request.headers.get("Origin", "").startswith("https:")
            value = sessions.cookie_for(key)
            response.set_cookie(
                cookie, value, path=self._root, secure=is_secure, httponly=True, samesite="Strict"
            )
        return response

    def _describe(self, key: AccessKey | None) -> web.Response:
        session = {"keyId": key and key.id, "rights": key and key.rights}
        return web.json_response(session | self._for_forms, headers=_HEADERS)


def _defaults() -> dict[str, object]:
    """For the forms, so that the console needs no copy of them."""
    return {**defaults("a-standard-queue"), COUNT_MEMBER: MAX_RECEIVES_DEFAULT}
