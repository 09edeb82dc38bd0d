"""JSON as filters compare it, and the orders in which an operator's matches lie side by side."""

import ipaddress
import json
import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

# A number is packed into bytes. As a float it would equal True or False, and a publisher could
# choose numbers whose hashes collide.
Value = str | bytes | bool | None

_DOUBLE = struct.Struct("d")
_ROUNDED_MAX = 1e9
_ADDRESS_CHARACTERS_MAX = 45


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not a JSON value")


# Every number becomes a float, which takes linear time whatever its digits or its exponent.
_DECODER = json.JSONDecoder(parse_int=float, parse_constant=_refuse)


def parse_json(text: str) -> Any:
    """Raises only ValueError."""
    try:
        return _DECODER.decode(text)
    except RecursionError:
        raise ValueError("It is nested too deeply") from None


def rounded(number: float) -> float:
    return round(number * 1e5) / 1e5 if abs(number) <= _ROUNDED_MAX else number


def value_of(scalar: str | float | bool | None) -> Value:
    return _DOUBLE.pack(rounded(scalar)) if isinstance(scalar, float) else scalar


def utf8(text: str) -> bytes:
    """JSON can spell a lone surrogate, so this must not refuse one."""
    return text.encode(errors="surrogatepass")


def address_key(address: ipaddress.IPv4Address | ipaddress.IPv6Address) -> bytes:
    return bytes([address.version]) + address.packed


def parse_address(text: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    if len(text) > _ADDRESS_CHARACTERS_MAX or "%" in text:
        return None
    try:
        return ipaddress.IPv6Address(text) if ":" in text else ipaddress.IPv4Address(text)
    except ValueError:
        return None


@dataclass(frozen=True, slots=True, eq=False)
class Order:
    kind: type  # values of other kinds are left out
    key: Callable[[Any], bytes | float | None]  # so are those whose key is None


NUMBERS = Order(bytes, lambda packed: _DOUBLE.unpack(packed)[0])
FORWARDS = Order(str, utf8)
BACKWARDS = Order(str, lambda text: utf8(text)[::-1])
CASELESS = Order(str, lambda text: utf8(text.casefold()))
ADDRESSES = Order(str, lambda text: address_key(found) if (found := parse_address(text)) else None)
