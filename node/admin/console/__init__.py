"""Serves the console: static files, and the SQS endpoint for a browser that has signed in."""

from importlib import resources
from pathlib import PurePath

from aiohttp import web

from quorumq.node.front.access.pages import PageAccess
from quorumq.node.front.access.reach import is_cross_origin
from quorumq.node.front.http.aiohttp_connection import answer_api_request
from quorumq.node.front.http.messages import Request
from quorumq.node.front.http.plain_connection import Serving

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
    def __init__(self, serving: Serving, access: PageAccess) -> None:
        self._serving, self._access = serving, access
        static = resources.files(__name__) / "static"
        self._files = {f"/console/{file.name}": file for file in static.iterdir()}
        self._files |= dict.fromkeys(("/console", "/console/"), static / "index.html")
        self.by_path = dict.fromkeys(self._files, self._file) | {"/console/api": self._api}

    async def _file(self, request: web.BaseRequest) -> web.StreamResponse:
        self._access.anyone(request)
        file = self._files[request.path]
        kind = _TYPES[PurePath(file.name).suffix]
        text = file.read_text("utf-8")
        if kind == "text/html":
            text = text.replace(
                '"/console/', f'"{self._serving.endpoint.reach.path_prefix}/console/'
            )
        return web.Response(text=text, content_type=kind, headers=_HEADERS)

    async def _api(self, request: web.BaseRequest) -> web.StreamResponse:
        # A browser sends a remembered password along with any site's request. No other site can
        # set this header, though, and a browser says where a request comes from.
        if is_cross_origin(Request.from_aiohttp(request)) or "X-Amz-Target" not in request.headers:
            raise web.HTTPForbidden(text="Only the console's own page can use this.\n")
        response = await answer_api_request(self._serving, request, self._access.anyone(request))
        response.headers.update(_HEADERS)
        return response
