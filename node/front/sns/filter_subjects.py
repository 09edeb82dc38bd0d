"""A published message, indexed only as far as filters ask and only once."""

from contextlib import suppress
from typing import Any

from quorumq.node.front.sns.filter_values import Order, Value, parse_json, value_of
from quorumq.node.front.sns.filter_work import VALUES_PER_STEP, Work, in_steps

Path = tuple[str, ...]


class Field:
    """Everything that a message holds at one path, from all the arrays on the way to it."""

    __slots__ = ("_children", "_joined", "_members", "_sorted", "_unread", "values")

    def __init__(self, unread: list[Any]) -> None:
        self.values: set[Value] = set()  # complete once `read` has ended
        self._unread = unread  # parsed JSON, which reading takes apart
        self._members: dict[str, list[Any]] = {}  # the unread JSON of each child
        self._children: dict[str, Field] = {}
        self._sorted: dict[Order, list[Any]] = {}
        self._joined: dict[Order, bytes] = {}

    def read(self) -> Work[None]:
        unread, count = self._unread, 0
        while unread:
            item = unread.pop()
            if isinstance(item, list):
                unread += item
            elif not isinstance(item, dict):
                self.values.add(value_of(item))
            elif item:
                key, member = item.popitem()
                if item:
                    unread.append(item)
                name, dot, rest = key.partition(".")
                self._members.setdefault(name, []).append({rest: member} if dot else member)
            if (count := count + 1) % VALUES_PER_STEP == 0:
                yield

    def child(self, name: str) -> "Field | None":
        if name in self._members:
            self._children[name] = Field(self._members.pop(name))
        return self._children.get(name)

    def sorted_by(self, order: Order) -> Work[list[Any]]:
        if order not in self._sorted:
            keys: list[Any] = []
            for values in in_steps(list(self.values)):
                keys += (order.key(value) for value in values if isinstance(value, order.kind))
                yield
            self._sorted[order] = sorted(key for key in keys if key is not None)
        return self._sorted[order]

    def joined(self, order: Order) -> bytes:
        """All that `sorted_by` has given for an order of texts."""
        if order not in self._joined:
            self._joined[order] = b"".join(self._sorted[order])
        return self._joined[order]


_ABSENT = Field([])


class Subject:
    """One published message, for all of a topic's filters to share."""

    def __init__(self, body: str, attributes: dict[str, tuple[str, bytes]]) -> None:
        """`attributes` holds, by name, the data type and the value in UTF-8."""
        self._body, self._attributes = body, attributes
        self._parsed = False
        self._root: Field | None = None
        self._attribute_fields: dict[str, Field] = {}

    def attribute(self, path: Path) -> Work[Field | None]:
        """None if the message has no attributes, and so fails every test."""
        [name] = path
        if name not in self._attributes:
            return _ABSENT if self._attributes else None
        if (field := self._attribute_fields.get(name)) is None:
            data_type, value = self._attributes[name]
            field = self._attribute_fields[name] = Field(_attribute_json(data_type, value))
            yield
        yield from field.read()
        return field

    def in_body(self, path: Path) -> Work[Field | None]:
        """None if the body is not a JSON object, and so fails every test."""
        if not self._parsed:
            self._parsed = True
            with suppress(ValueError):
                if isinstance(document := parse_json(self._body), dict):
                    self._root = Field([document])
            yield
        if (field := self._root) is None:
            return None
        yield from field.read()
        for name in path:
            if (field := field.child(name)) is None:
                return _ABSENT
            yield from field.read()
        return field


def _attribute_json(data_type: str, value: bytes) -> list[Any]:
    base_type, _, label = data_type.partition(".")
    if base_type == "Binary":
        return []
    text = value.decode(errors="replace")
    if label.partition(".")[0] == "Array":
        with suppress(ValueError):
            if isinstance(array := parse_json(text), list):
                return array
    if base_type == "String":
        return [text]
    try:  # Python would also read "nan" and "1_000" as floats.
        return [] if value.translate(None, b"0123456789+-.eE") else [float(text)]
    except ValueError:
        return []
