"""Takes an SQS request from HTTP to its action, and the result or error back."""

import asyncio
import logging
import random
import re
import time
from collections.abc import Callable

from aiohttp import web

from quorumq.node.front.access import authentication
from quorumq.node.front.access.rights import Key
from quorumq.node.front.errors import ApiError, Kind, shown
from quorumq.node.front.http.bodies import LARGE_BYTES, Bodies
from quorumq.node.front.http.large_answers import LargeAnswer
from quorumq.node.front.http.plain_request import HttpRequest
from quorumq.node.front.protocols.json_protocol import JsonCodec
from quorumq.node.front.protocols.query_protocol import Query, QueryCodec, parse_form, query_of
from quorumq.node.front.sqs.actions import ACTIONS
from quorumq.node.front.sqs.caller import Caller, Site
from quorumq.node.sealing.keyring import as_uuid
from quorumq.node.seam import Unavailable, UpgradeUnfinished

RETRY_AFTER_MS = 1000
_HOST = re.compile(r"[A-Za-z0-9._:\[\]-]{1,270}")
_NOT_ON_A_QUEUE = ("CreateQueue", "ListQueues")

logger = logging.getLogger(__name__)


class _LargeResponse(web.StreamResponse):
    def __init__(
        self, headers: dict[str, str], answer: LargeAnswer, transport: asyncio.Transport
    ) -> None:
        super().__init__(headers=headers)
        self.content_length = answer.size
        self._answer, self._transport = answer, transport

    async def write_eof(self, data: bytes = b"") -> None:
        await self._answer.send(self._transport, self.write)
        await super().write_eof(data)


class Endpoint:
    def __init__(self, site: Site, observe: Callable[[str, str, float], None]) -> None:
        """`observe` gets each request's action, its error code if any, and its seconds."""
        self._site, self._observe = site, observe
        self._bodies = Bodies()

    async def handle(
        self,
        http: web.BaseRequest,
        signed_in: Key | None = None,
        on_verified: Callable[[], None] = lambda: None,
    ) -> web.StreamResponse:
        """`signed_in` is a key that the caller has already shown in another way."""
        status, headers, content = await self.answer(http, signed_in, on_verified)
        if isinstance(content, bytes):
            return web.Response(status=status, body=content, headers=headers)
        if http.transport is None or http.transport.is_closing():
            content.take_back()
            return web.Response(status=Kind.UNAVAILABLE.status)  # nobody is left to read it
        return _LargeResponse(headers, content, http.transport)

    async def answer(
        self, http: HttpRequest, signed_in: Key | None, on_verified: Callable[[], None]
    ) -> tuple[int, dict[str, str], bytes | LargeAnswer]:
        """The status, headers and content. No header holds any of the caller's text."""
        request_id = as_uuid(random.randbytes(16).hex())
        headers = {"x-amzn-RequestId": request_id}
        target = http.headers.get("x-amz-target")
        wants_json = target is None and "application/json" in http.headers.get("accept", "")
        # Until the body is read, this only says how to write an error.
        request = QueryCodec([], wants_json) if target is None else JsonCodec(target, b"")
        status, code, body, began = 200, "", b"", time.monotonic()
        try:
            key, query, body, body_sha256 = await self._admit(http, signed_in)
            on_verified()
            if len(body) > LARGE_BYTES:
                await self._bodies.wait_for_turn()
            if target is not None:
                request = JsonCodec(target, body)
            elif not (request := QueryCodec(query + parse_form(body), wants_json)).action:
                headers["Content-Type"] = "text/xml"
                return 404, headers, b"<UnknownOperationException/>"
            content, headers["Content-Type"] = await self._carry_out(
                http, request, key, body_sha256, request_id
            )
        except Exception as exception:
            error = _as_error(exception, request_id)
            status, code = error.kind.status, error.kind.code
            content, headers["Content-Type"] = request.failure(error, request_id)
            headers["x-amzn-query-error"] = f"{error.kind.code};{error.kind.fault}"
            if error.kind is Kind.UNAVAILABLE:
                headers["x-amz-retry-after"] = str(RETRY_AFTER_MS)
        finally:
            self._bodies.release(body)
        action = request.action if request.action in ACTIONS else "unknown"
        self._observe(action, code, time.monotonic() - began)
        return status, headers, content

    async def _admit(
        self, http: HttpRequest, signed_in: Key | None
    ) -> tuple[Key | None, Query, bytes, str]:
        if http.method != "POST" and http.method != "GET":
            message = f"The method {shown(http.method)} is not valid for this endpoint."
            raise ApiError(Kind.UNKNOWN_ACTION, message)
        query = query_of(http)
        claim = None
        if not self._site.keys:
            authentication.require_local(http)
        elif _HOST.fullmatch(http.headers.get("host", "")):  # it goes into queue URLs
            claim = None if signed_in else authentication.claim_of(http, query, self._site.keys)
        else:
            raise ApiError(Kind.MALFORMED, "The Host header must be a host name and port.")
        body, body_sha256 = await self._bodies.read(http)
        try:
            key = claim.verify(http, query, body_sha256) if claim else signed_in
        except ApiError:
            self._bodies.release(body)
            raise
        return key, query, body, body_sha256

    async def _carry_out(
        self,
        http: HttpRequest,
        request: JsonCodec | QueryCodec,
        key: Key | None,
        body_sha256: str,
        request_id: str,
    ) -> tuple[bytes | LargeAnswer, str]:
        """The content and its type."""
        name, backend = request.action, self._site.backend
        action = ACTIONS.get(name)
        misplaced = isinstance(request, QueryCodec) and (
            "." in name or (name in _NOT_ON_A_QUEUE and http.path.strip("/").count("/") == 1)
        )
        if action is None or misplaced:
            message = f"The action {shown(name)} is not valid for this endpoint."
            raise ApiError(Kind.UNKNOWN_ACTION, message)
        parameters: object = request.parameters(action.parameters)
        keyring = await backend.keyring()
        caller = Caller(
            self._site, http, key, action.counts_as or name, action.right, keyring, body_sha256
        )
        try:
            result = await action.carry_out(caller, parameters)
            content, content_type = request.success(result, request_id)
            if caller.large_answer:
                caller.large_answer.fill(content)
            return caller.large_answer or content, content_type
        except ApiError as error:
            # SQS reports a missing queue before anything else that is wrong with a request.
            unknown = caller.queue_name and caller.queue_name not in backend.state.queues
            by_url = hasattr(parameters, "queue_url")
            if unknown and by_url and error.kind not in (Kind.NO_QUEUE, Kind.ACCESS_DENIED):
                await caller.read_queue()
            raise
        finally:
            if caller.large_answer:
                caller.large_answer.end_turn()


def _as_error(exception: Exception, request_id: str) -> ApiError:
    if isinstance(exception, ApiError):
        return exception
    if isinstance(exception, Unavailable):
        return ApiError(Kind.UNAVAILABLE, f"{exception}. Try again.")
    if isinstance(exception, UpgradeUnfinished):
        return ApiError(Kind.UNSUPPORTED, str(exception))
    # The exception's text could quote a message, so only its type and place are logged.
    place = exception.__traceback__
    while place and place.tb_next:
        place = place.tb_next
    where = place and f"{place.tb_frame.f_code.co_filename}:{place.tb_lineno}"
    logger.error("Request %s failed with %s at %s.", request_id, type(exception).__name__, where)
    return ApiError(Kind.INTERNAL, f"Request {request_id} met a fault in quorumq; see its log.")
