"""The base of each action's parameters, as both protocols decode them. Only types are checked."""

from msgspec import Struct


class Parameters(Struct, rename="pascal", kw_only=True):
    pass


class AttributeValue(Parameters):
    data_type: str | None = None
    string_value: str | None = None
    binary_value: bytes | None = None
    string_list_values: list[str] | None = None
    binary_list_values: list[bytes] | None = None
