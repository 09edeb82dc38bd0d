"""Reads the parameters of the Query protocol from a form."""

import binascii
import codecs
import re
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

from msgspec import inspect

from quorumq.node.front.errors import ApiError, Kind, invalid, shown
from quorumq.node.front.http.messages import Body, Request
from quorumq.node.front.protocols.dialect import Dialect

FIELDS_MAX = 2000
_NAME_PARTS_MAX = 8
_PERCENT = ord("%")
_INTEGER = re.compile(r"[+-]?[0-9]{1,30}")

Query = list[tuple[str, str]]
Tree = dict[str, Any]  # by the parts of a dotted name; a parameter's own value is under ""

_Reader = Callable[[Tree], Any]
_Collect = Callable[[list[Tree]], Any]


class _Field(NamedTuple):
    attribute: str
    name: str
    item_name: str  # under which a flattened list or map has its items
    read: _Reader  # it takes the tree that has the field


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
    text = text.replace(b"+", b" ")
    if _PERCENT in text:  # urllib takes a second over a large message, with each escape in Python
        escaped = text.replace(b"\\", b"\\\\").replace(b"%", b"\\x")
        text = codecs.unicode_escape_decode(escaped)[0].encode("latin-1")
    return text.decode(errors="surrogateescape")  # refused later, by the rule for that parameter


def tree_of(pairs: Query) -> Tree:
    tree: Tree = {}
    for name, value in pairs:
        node = tree
        for part in name.split(".", _NAME_PARTS_MAX):
            if part:
                node = node.get(part) or node.setdefault(part, {})
        node.setdefault("", []).append(value)
    return tree


def first_value(tree: Tree, name: str) -> str:
    value: str = tree.get(name, {}).get("", [""])[0]
    return value


@cache
def reader_of(kind: type, dialect: Dialect, action: str) -> _Reader:
    """Looking at a type takes far longer than reading a request, so it is done only once."""

    def reader(kind: inspect.Type, name: str) -> _Reader:
        if isinstance(kind, inspect.StructType):
            fields = [field_of(each) for each in kind.fields]
            return partial(_read_struct, kind.cls, fields)
        return partial(_SCALAR_READERS.get(type(kind), _read_text), name)

    def field_of(field: inspect.Field) -> _Field:
        assert isinstance(field.type, inspect.UnionType)  # every parameter may be None
        name, kind = field.encode_name, field.type.types[0]
        if not isinstance(kind, inspect.ListType | inspect.DictType):
            read = reader(kind, name)
            return _Field(field.name, name, name, lambda parent: read(parent[name]))
        path = dialect.item_path(name, isinstance(kind, inspect.DictType), action)
        if isinstance(kind, inspect.ListType):
            collect: _Collect = partial(_read_list, reader(kind.item_type, name))
        else:
            read_value = reader(kind.value_type, name)
            collect = partial(_read_map, name, *dialect.pair_names(name), read_value)
        return _Field(field.name, name, path[0], partial(_read_collection, name, path, collect))

    return reader(inspect.type_info(kind), "")


def _read_struct(kind: type, fields: list[_Field], node: Tree) -> Any:
    given = {}
    for attribute, name, item_name, read in fields:
        if name in node or item_name in node:
            given[attribute] = read(node)
    return kind(**given)


def _read_collection(name: str, path: tuple[str, ...], collect: _Collect, parent: Tree) -> Any:
    holder = parent
    for part in path:
        holder = holder.get(part, {})
    items = _items(holder)
    if name in parent and name not in path:
        # botocore writes the plural where the model has no other name, and for an empty list.
        items += _items({key: item for key, item in parent[name].items() if key})
    return collect(items) if items else None


def _read_list(read: _Reader, items: list[Tree]) -> list[Any]:
    return list(map(read, items))


def _read_map(name: str, key_name: str, value_name: str, read: _Reader, items: list[Tree]) -> Any:
    mapping = {}
    for item in items:
        if (key := _read_text(name, item.get(key_name, {}))) in mapping:
            raise invalid(name, key, "Names must be unique")
        mapping[key] = read(item.get(value_name, {}))
    return mapping


def _read_text(name: str, node: Tree) -> str:
    values: list[str] = node.get("") or [""]
    if len(values) > 1 and len(set(values)) > 1:
        raise ApiError(Kind.MALFORMED, f"The parameter {name} is given twice.")
    return values[0]


def _read_integer(name: str, node: Tree) -> int:
    if not _INTEGER.fullmatch(text := _read_text(name, node)):
        raise ApiError(Kind.MALFORMED, f"{name} must be an integer, not '{shown(text)}'.")
    return int(text)


def _read_base64(name: str, node: Tree) -> bytes:
    try:
        return binascii.a2b_base64(_read_text(name, node), strict_mode=True)
    except ValueError:
        raise ApiError(Kind.MALFORMED, f"{name} must be base64.") from None


_SCALAR_READERS: dict[type, Callable[[str, Tree], object]] = {
    inspect.IntType: _read_integer,
    inspect.BytesType: _read_base64,
}


def _items(node: Tree) -> list[Tree]:
    """The numbered items in order, then any that has no number."""
    numbered = [key for key in node if key.isdigit() and key.isascii()]
    numbered.sort(key=lambda key: (len(digits := key.lstrip("0")), digits))
    items = [node[key] for key in numbered]
    if len(items) == len(node):
        return items
    items += [{"": [value]} for value in node.get("", ()) if value]  # blank, it is an empty list
    rest = {key: node[key] for key in node.keys() - {"", *numbered}}
    return [*items, rest] if rest else items
