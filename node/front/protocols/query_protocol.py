"""The Query protocol of older SDKs and hand-written clients: forms in, XML out."""

import base64
import binascii
import codecs
import re
from collections.abc import Callable, Collection, Iterator
from functools import cache
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from quorumq.node.front.errors import ApiError, Kind, invalid, shown
from quorumq.node.front.http.messages import Body, Request

FIELDS_MAX = 2000
_NAME_PARTS_MAX = 8
_INTEGER = re.compile(r"[+-]?[0-9]{1,30}")

T = TypeVar("T")
Query = list[tuple[str, str]]
Tree = dict[str, Any]  # by the parts of a dotted name; a parameter's own value is under ""

_type_info: Callable[[type], inspect.Type] = cache(inspect.type_info)


def query_of(request: Request) -> Query:
    return parse_form(request.query.encode(errors="surrogateescape")) if request.query else []


def parse_form(form: Body) -> Query:
    if form.count(b"&") >= FIELDS_MAX:
        raise ApiError(Kind.MALFORMED, f"The request has more than {FIELDS_MAX} parameters.")
    pairs = (field.partition(b"=") for field in form.split(b"&") if field)
    try:
        return [(_unquote(name), _unquote(value)) for name, _, value in pairs]
    except UnicodeDecodeError:
        message = "The request has a % that starts no escape. Write it %25."
        raise ApiError(Kind.MALFORMED, message) from None


def _unquote(text: Body) -> str:
    # urllib takes a second over a large message, as it handles each escape in Python.
    escaped = text.replace(b"+", b" ").replace(b"\\", b"\\\\").replace(b"%", b"\\x")
    raw = codecs.decode(escaped, "unicode_escape").encode("latin-1")
    return raw.decode(errors="surrogateescape")  # refused later, by the rule for that parameter


class Dialect:
    """How a service writes its lists and maps. This is AWS's usual way, which SQS departs from."""

    def __init__(self, namespace: str, maps: Collection[str]) -> None:
        """`maps` are the members of results that are maps rather than structures."""
        self.namespace, self.maps = namespace, maps

    def item_path(self, collection: str, is_map: bool, action: str) -> tuple[str, ...]:
        """The names that lead to each item, as in Tags.member.1."""
        return collection, "entry" if is_map else "member"

    def pair_names(self, collection: str) -> tuple[str, str]:
        return "key", "value"

    def error_message(self, error: ApiError) -> str:
        return error.message


class QueryCodec:
    def __init__(self, pairs: Query, dialect: Dialect, wants_json: bool) -> None:
        self.content_type = "application/json" if wants_json else "text/xml"
        self._dialect, self._wants_json = dialect, wants_json
        self._tree: Tree = {}
        for name, value in pairs:
            node = self._tree
            for part in filter(None, name.split(".", _NAME_PARTS_MAX)):
                node = node.setdefault(part, {})
            node.setdefault("", []).append(value)
        self.action: str = self._tree.get("Action", {}).get("", [""])[0]

    def parameters(self, kind: type[T]) -> T:
        parameters: T = self._read(self._tree, _type_info(kind), "")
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
        members = {"Error": fields | {"Detail": ""}, "RequestId": request_id}
        return self._document("ErrorResponse", members)

    def _read(self, node: Tree, kind: inspect.Type, name: str) -> Any:
        if isinstance(kind, inspect.StructType):
            fields = {field.name: self._read_field(node, field) for field in kind.fields}
            return kind.cls(**fields)
        values = node.get("", [""])
        if len(set(values)) > 1:
            raise ApiError(Kind.MALFORMED, f"The parameter {name} is given twice.")
        text = values[0]
        if isinstance(kind, inspect.IntType):
            if not _INTEGER.fullmatch(text):
                raise ApiError(Kind.MALFORMED, f"{name} must be an integer, not '{shown(text)}'.")
            return int(text)
        if isinstance(kind, inspect.BytesType):
            try:
                return binascii.a2b_base64(text, strict_mode=True)
            except ValueError:
                raise ApiError(Kind.MALFORMED, f"{name} must be base64.") from None
        return text

    def _read_field(self, parent: Tree, field: inspect.Field) -> Any:
        assert isinstance(field.type, inspect.UnionType)  # every parameter may be None
        name, kind = field.encode_name, field.type.types[0]
        if not isinstance(kind, inspect.ListType | inspect.DictType):
            return self._read(parent[name], kind, name) if name in parent else None
        is_map = isinstance(kind, inspect.DictType)
        path, holder = self._dialect.item_path(name, is_map, self.action), parent
        for part in path:
            holder = holder.get(part, {})
        items = _items(holder)
        if name not in path:
            # botocore writes the plural where the model has no other name, and for an empty list.
            items += _items({key: item for key, item in parent.get(name, {}).items() if key})
        if not items:
            return None
        if isinstance(kind, inspect.ListType):
            return [self._read(item, kind.item_type, name) for item in items]
        mapping, (key_name, value_name) = {}, self._dialect.pair_names(name)
        for item in items:
            key = self._read(item.get(key_name, {}), kind.key_type, name)
            if key in mapping:
                raise invalid(name, key, "Names must be unique")
            mapping[key] = self._read(item.get(value_name, {}), kind.value_type, name)
        return mapping

    def _document(self, root: str, members: dict[str, Any]) -> bytes:
        opening = f'<?xml version="1.0"?><{root} xmlns="{self._dialect.namespace}">'
        return b"".join([opening.encode(), *self._elements(members), f"</{root}>".encode()])

    def _elements(self, members: dict[str, Any]) -> Iterator[bytes]:
        """In pieces that are joined once, as ten escaped messages can come to 50 MiB."""
        for name, value in members.items():
            items, wrappers = [value], list[str]()
            if (is_map := name in self._dialect.maps) or isinstance(value, list):
                items = self._as_pairs(name, value) if is_map else value
                *wrappers, name = self._dialect.item_path(name, is_map, self.action)
            yield from (f"<{each}>".encode() for each in wrappers)
            for item in items:
                content = list(self._elements(item)) if isinstance(item, dict) else [_text(item)]
                if any(content):
                    yield from (f"<{name}>".encode(), *content, f"</{name}>".encode())
                else:
                    yield f"<{name}/>".encode()
            yield from (f"</{each}>".encode() for each in reversed(wrappers))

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


def _items(node: Tree) -> list[Tree]:
    """The numbered items in order, then any that has no number."""
    numbered = {key: item for key, item in node.items() if key.isascii() and key.isdigit()}
    order = sorted(numbered, key=lambda key: (len(key.lstrip("0")), key.lstrip("0")))
    items = [numbered[key] for key in order]
    items += [{"": [value]} for value in node.get("", ()) if value]  # blank, it is an empty list
    rest = {key: item for key, item in node.items() if key and key not in numbered}
    return [*items, rest] if rest else items


def _text(value: object) -> bytes:
    if isinstance(value, bytes):
        return base64.b64encode(value)
    if isinstance(value, bool):
        return b"true" if value else b"false"
    text = str(value).encode().replace(b"&", b"&amp;").replace(b"<", b"&lt;").replace(b">", b"&gt;")
    return text.replace(b"\r", b"&#xD;")  # a parser would turn a raw CR into LF
