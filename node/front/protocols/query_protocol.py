"""The Query protocol of older SDKs and hand-written clients: forms in, XML out."""

import base64
from functools import cache
from typing import Any, NamedTuple, TypeVar, cast

import msgspec

from quorumq.node.front.errors import ApiError
from quorumq.node.front.protocols.dialect import Dialect
from quorumq.node.front.protocols.forms import Tree, first_value, reader_of

T = TypeVar("T")


class _Tags(NamedTuple):
    opening: bytes
    closing: bytes
    empty: bytes


class QueryCodec:
    def __init__(self, tree: Tree, dialect: Dialect, wants_json: bool) -> None:
        self.content_type = "application/json" if wants_json else "text/xml"
        self._dialect, self._wants_json = dialect, wants_json
        self._tree, self.action = tree, first_value(tree, "Action")

    def parameters(self, kind: type[T]) -> T:
        parameters: T = reader_of(cast(type, kind), self._dialect, self.action)(self._tree)
        return parameters

    def success(self, result: dict[str, Any] | None, request_id: str) -> bytes:
        envelope: dict[str, Any] = {} if result is None else {f"{self.action}Result": result}
        envelope["ResponseMetadata"] = {"RequestId": request_id}
        name = f"{self.action}Response"
        if self._wants_json:
            return msgspec.json.encode({name: self._as_listed(envelope)})
        return self._document(name, envelope)

    def failure(self, error: ApiError, request_id: str) -> bytes:
        message = self._dialect.error_message(error)
        fields = {"Type": error.kind.fault, "Code": error.kind.code, "Message": message}
        if self._wants_json:
            return msgspec.json.encode({"Error": fields, "RequestId": request_id})
        members = {"Error": {**fields, **self._dialect.error_extras}, "RequestId": request_id}
        return self._document("ErrorResponse", members)

    def _document(self, root: str, members: dict[str, Any]) -> bytes:
        """It is made of pieces that are joined once, as ten escaped messages can come to 50 MiB."""
        pieces = [f'<?xml version="1.0"?><{root} xmlns="{self._dialect.namespace}">'.encode()]
        self._write_members(pieces, members)
        pieces.append(_tags(root).closing)
        return b"".join(pieces)

    def _write_members(self, pieces: list[bytes], members: dict[str, Any]) -> None:
        for name, value in members.items():
            if type(value) is str and value:
                tags = _tags(name)
                pieces += tags.opening, _escaped(value), tags.closing
            elif (is_map := name in self._dialect.maps) or isinstance(value, list):
                *wrappers, item_name = self._dialect.item_path(name, is_map, self.action)
                if wrappers and not value:
                    pieces.append(_tags(wrappers[0]).empty)
                    continue
                pieces += [_tags(each).opening for each in wrappers]
                for item in self._as_pairs(name, value) if is_map else value:
                    self._write_element(pieces, item_name, item)
                pieces += [_tags(each).closing for each in reversed(wrappers)]
            else:
                self._write_element(pieces, name, value)

    def _write_element(self, pieces: list[bytes], name: str, value: object) -> None:
        tags, size_before = _tags(name), len(pieces)
        pieces.append(tags.opening)
        if isinstance(value, dict):
            self._write_members(pieces, value)
        elif text := _text(value):
            pieces.append(text)
        if len(pieces) > size_before + 1:
            pieces.append(tags.closing)
        else:
            pieces[-1] = tags.empty

    def _as_pairs(self, name: str, mapping: dict[str, Any]) -> list[dict[str, Any]]:
        key_name, value_name = self._dialect.pair_names(name)
        return [{key_name: key, value_name: value} for key, value in mapping.items()]

    def _as_listed(self, value: Any) -> Any:
        """The JSON that a Query request can ask for, which is not the JSON protocol's."""
        if isinstance(value, list):
            return [self._as_listed(item) for item in value]
        if not isinstance(value, dict):
            return value
        maps = self._dialect.maps
        return {
            name.lower() if name == "Messages" else name: (
                self._as_pairs(name, member) if name in maps else self._as_listed(member)
            )
            for name, member in value.items()
        }


@cache  # the names are ours, so there are few
def _tags(name: str) -> _Tags:
    return _Tags(f"<{name}>".encode(), f"</{name}>".encode(), f"<{name}/>".encode())


def _text(value: object) -> bytes:
    if isinstance(value, bytes):
        return base64.b64encode(value)
    if isinstance(value, bool):
        return b"true" if value else b"false"
    return _escaped(str(value))


def _escaped(text: str) -> bytes:
    # A parser would turn a raw CR into LF.
    if "&" in text or "<" in text or ">" in text or "\r" in text:
        raw = text.encode().replace(b"&", b"&amp;").replace(b"<", b"&lt;").replace(b">", b"&gt;")
        return raw.replace(b"\r", b"&#xD;")
    return text.encode()
