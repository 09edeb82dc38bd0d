"""How each copy of a published message is taken, packed so that a receive reads only its own."""

from collections.abc import Sequence
from itertools import islice

from msgspec import Struct

PACKED_SINCE = 3  # the machine version
ORIGINS_MAX = 16

# It is None for a raw copy, and otherwise its subscription's key and the start of its URLs.
Taker = tuple[int, str] | None


class PackedTakers(Struct, array_like=True):
    """A copy's code is 0 if it is raw. Otherwise it stands for a key and one of the origins."""

    origins: list[str]
    first_key: int
    code_bytes: int
    codes: bytes

    def __getitem__(self, copy: int) -> Taker:
        start = copy * self.code_bytes
        if not (code := int.from_bytes(self.codes[start : start + self.code_bytes])):
            return None
        offset, origin = divmod(code - 1, len(self.origins))
        return self.first_key + offset, self.origins[origin]


def pack(takers: Sequence[Taker], spare_origin: str) -> PackedTakers:
    """Subscribers choose their origins, so those beyond `ORIGINS_MAX` get the spare one."""
    enveloped = [taker for taker in takers if taker]
    distinct = dict.fromkeys(origin for _, origin in enveloped)
    origins = list(islice(distinct, ORIGINS_MAX))
    numbers = {origin: number for number, origin in enumerate(origins)}
    if len(distinct) > ORIGINS_MAX:
        origins.append(spare_origin)
    first_key = min((key for key, _ in enveloped), default=0)

    def code_of(key: int, origin: str) -> int:
        return 1 + (key - first_key) * len(origins) + numbers.get(origin, ORIGINS_MAX)

    codes = [code_of(*taker) if taker else 0 for taker in takers]
    code_bytes = (max(codes).bit_length() + 7) // 8
    packed = b"".join([code.to_bytes(code_bytes) for code in codes])
    return PackedTakers(origins, first_key, code_bytes, packed)
