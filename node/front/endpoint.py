"""Takes a request from HTTP to a service's action, and the result or error back."""

import hashlib
import logging
import random
import re
import time
from collections.abc import Callable, Container, Sequence
from typing import Protocol

from quorumq.node.front.access import authentication
from quorumq.node.front.access.addressing import Addressing
from quorumq.node.front.access.keys import KeysOutdated, KnownKeys
from quorumq.node.front.access.pages import CONSOLE_HEADER
from quorumq.node.front.driver import PAUSE, Steps
from quorumq.node.front.errors import ApiError, Kind, shown
from quorumq.node.front.http.bodies import HELD_BYTES_MAX, LARGE_BYTES, Bodies, no_room
from quorumq.node.front.http.messages import Request, Response
from quorumq.node.front.protocols.dialect import Dialect
from quorumq.node.front.protocols.forms import (
    Query,
    Tree,
    first_value,
    parse_form,
    query_of,
    tree_of,
)
from quorumq.node.front.protocols.json_protocol import JsonCodec
from quorumq.node.front.protocols.query_protocol import QueryCodec
from quorumq.node.keys.rights import AccessKey
from quorumq.node.sealing.keyring import as_uuid
from quorumq.node.seam import HOLD_S, Failed

RETRY_AFTER_MS = 1000
_HOST = re.compile(r"[A-Za-z0-9._:\[\]-]{1,270}")

Codec = JsonCodec | QueryCodec
logger = logging.getLogger(__name__)


class Service(Protocol):
    """One of AWS's APIs."""

    name: str  # as in the scope of a signature
    version: str  # as the Query protocol gives it
    target_prefix: str  # in the JSON protocol
    dialect: Dialect  # of the Query protocol
    actions: Container[str]
    address_parameter: str  # it tells apart actions of one name, in a request without a version

    def carry_out(
        self, request: Request, key: AccessKey | None, codec: Codec, request_id: str
    ) -> Steps[Response]:
        """`codec` names one of `actions`. The key is None on a node that has none."""


class Endpoint:
    def __init__(
        self,
        services: Sequence[Service],
        keys: KnownKeys,
        addressing: Addressing,
        observe: Callable[[str, str, float], None],
        body_bytes_max: int = HELD_BYTES_MAX,
    ) -> None:
        """The first service is the default. `observe` gets each action, error code and duration."""
        self.bodies, self.addressing = Bodies(body_bytes_max), addressing
        self._services, self._keys, self._observe = services, keys, observe
        self._by_name = {service.name: service for service in services}
        self._names = tuple(self._by_name)
        self._by_prefix = {service.target_prefix[:-1]: service for service in services}

    def check_head(
        self, request: Request, signed_in: AccessKey | None
    ) -> tuple[authentication.Claim | None, Query]:
        """Refuse whatever can be refused before the body is read."""
        if request.method != "POST" and request.method != "GET":
            message = f"The method {shown(request.method)} is not valid for this endpoint."
            raise ApiError(Kind.UNKNOWN_ACTION, message)
        query = query_of(request)
        if not self._keys.table.are_required:
            self.addressing.admit_without_key(request, is_to_the_api=True)
        elif not ("host" in request.headers and _HOST.fullmatch(request.host)):  # it goes into URLs
            raise ApiError(Kind.MALFORMED, "The Host header must be a host name and port.")
        elif not signed_in:
            return authentication.claim_of(request, query, self._keys, self._names), query
        return None, query

    def answer(
        self, request: Request, on_verified: Callable[[], None], signed_in: AccessKey | None = None
    ) -> Steps[Response]:
        """`signed_in` is a key that the caller has already shown in another way."""
        began, request_id = time.monotonic(), _new_request_id()
        addressed, held_bytes, key = None, 0, signed_in
        try:
            claim, query = self.check_head(request, signed_in)
            request.body_sha256 = request.body_sha256 or hashlib.sha256(request.body).hexdigest()
            if claim:
                key = self._keys.let_in(claim.verify(request, query, self.addressing))
            on_verified()
            self.bodies.hold(len(request.body))
            held_bytes = len(request.body)
            if held_bytes > LARGE_BYTES:
                yield PAUSE
                if time.monotonic() - began > HOLD_S:
                    raise no_room()
            service, codec = addressed = self._address(request, query, claim)
            if codec.action not in service.actions:
                if not codec.action and isinstance(codec, QueryCodec):
                    headers = {"x-amzn-RequestId": request_id, "Content-Type": "text/xml"}
                    return Response(404, b"<UnknownOperationException/>", headers)
                raise unknown_action(codec.action)
            while True:
                try:
                    response = yield from service.carry_out(request, key, codec, request_id)
                    break
                except KeysOutdated:
                    # A receive has a deadline of its own, which outlasts any new beginning.
                    if time.monotonic() - began > HOLD_S and not request.polling_since_s:
                        message = "The access keys keep changing. Try again."
                        raise ApiError(Kind.UNAVAILABLE, message) from None
                    key = key and self._keys.let_in_again(key)
        except Exception as error:
            response = self.refuse(request, error, began, addressed, request_id)
        else:
            self._observe(self._label(service, codec), "", time.monotonic() - began)
        finally:
            self.bodies.release(held_bytes)
        if key:
            sizes = len(request.body), len(response.content)
            self._keys.key_usage.note_request(key.id, *sizes, is_error=response.status != 200)
        return response

    def refuse(
        self,
        request: Request,
        exception: Exception,
        began: float,
        addressed: tuple[Service, Codec] | None = None,
        request_id: str = "",
    ) -> Response:
        service, codec = addressed or self._address(request, None, None)
        request_id = request_id or _new_request_id()
        error = self._keys.turn_away(request.client.ip, _as_error(exception, request_id))
        if isinstance(codec, JsonCodec):
            codec.tells_causes = CONSOLE_HEADER in request.headers
        headers = response_headers(codec, request_id)
        headers["x-amzn-query-error"] = f"{error.kind.code};{error.kind.fault}"
        if error.kind is Kind.UNAVAILABLE:
            headers["x-amz-retry-after"] = str(RETRY_AFTER_MS)
        self._observe(self._label(service, codec), error.kind.code, time.monotonic() - began)
        return Response(error.kind.status, codec.failure(error, request_id), headers)

    def _address(
        self, request: Request, query: Query | None, claim: authentication.Claim | None
    ) -> tuple[Service, Codec]:
        """With no `query`, it reads no parameters, and is only good for writing an error."""
        default = self._services[0]
        if (target := request.headers.get("x-amz-target")) is not None:
            service = self._by_prefix.get(target.partition(".")[0], default)
            if claim:  # AWS has this protocol only for the first service
                claim.require_service(default.name)
            return service, JsonCodec(target, service.target_prefix, request.body)
        if query is None:
            tree: Tree = {}
            service = self._by_name.get(authentication.unchecked_scope(request).service, default)
        else:
            tree = tree_of(query + parse_form(request.body))
            service = self._service_for(tree)
        if claim:
            claim.require_service(service.name)
        wants_json = "application/json" in request.headers.get("accept", "")
        return service, QueryCodec(tree, service.dialect, wants_json)

    def _service_for(self, tree: Tree) -> Service:
        version, action = first_value(tree, "Version"), first_value(tree, "Action")
        for service in self._services:
            if service.version == version:
                return service
        offering = [service for service in self._services if action in service.actions]
        addressed = [service for service in offering if service.address_parameter in tree]
        return (addressed or offering or self._services)[0]

    def _label(self, service: Service, codec: Codec) -> str:
        if codec.action not in service.actions:
            return "unknown"
        return codec.action if service is self._services[0] else f"{service.name}:{codec.action}"


def response_headers(codec: Codec, request_id: str) -> dict[str, str]:
    return {"x-amzn-RequestId": request_id, "Content-Type": codec.content_type}


def unknown_action(name: str) -> ApiError:
    message = f"The action {shown(name)} is not valid for this endpoint."
    return ApiError(Kind.UNKNOWN_ACTION, message)


def _new_request_id() -> str:
    return as_uuid(random.randbytes(16).hex())


def _as_error(exception: Exception, request_id: str) -> ApiError:
    if not isinstance(exception, ApiError):
        fault = Failed.from_fault(exception).reason
    elif exception.kind is Kind.INTERNAL:  # the core has met it
        fault = exception.message
    else:
        return exception
    logger.error("Request %s failed with %s.", request_id, fault)
    return ApiError(Kind.INTERNAL, f"Request {request_id} met a fault in quorumq; see its log.")
