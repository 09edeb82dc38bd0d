"""Which keys a front has seen used, how much, and whom it has turned away. The core takes these."""

from msgspec import Struct

KINDS_OF_REFUSAL_MAX = 100

Refusal = tuple[str, str, str]  # the client's address, the key's id if it is known, and the reason


class Traffic(Struct, rename="pascal", gc=False):
    """The requests to the API that one key has signed. The bytes are those of HTTP bodies."""

    requests: int = 0
    errors: int = 0
    bytes_in: int = 0
    bytes_out: int = 0

    def add(self, other: "Traffic") -> None:
        self.requests += other.requests
        self.errors += other.errors
        self.bytes_in += other.bytes_in
        self.bytes_out += other.bytes_out


def add_traffic(by_key: dict[str, Traffic], more: dict[str, Traffic]) -> None:
    for key_id, traffic in more.items():
        by_key.setdefault(key_id, Traffic()).add(traffic)


class KeyUsage(Struct, array_like=True):
    used: set[bytes] = set()  # by fingerprint
    refused: dict[Refusal, int] = {}
    refused_in_all: int = 0  # this also counts those for which `refused` had no room
    traffic: dict[str, Traffic] = {}  # by the key's id

    def note_request(self, key_id: str, bytes_in: int, bytes_out: int, is_error: bool) -> None:
        traffic = self.traffic.get(key_id) or self.traffic.setdefault(key_id, Traffic())
        traffic.requests += 1
        traffic.errors += is_error
        traffic.bytes_in += bytes_in
        traffic.bytes_out += bytes_out

    def note_refused(self, refusal: Refusal, count: int = 1) -> None:
        if refusal in self.refused or len(self.refused) < KINDS_OF_REFUSAL_MAX:
            self.refused[refusal] = self.refused.get(refusal, 0) + count
        self.refused_in_all += count

    def add(self, other: "KeyUsage") -> None:
        self.used |= other.used
        add_traffic(self.traffic, other.traffic)
        for refusal, count in other.refused.items():
            self.note_refused(refusal, count)
        self.refused_in_all += other.refused_in_all - sum(other.refused.values())

    def clear_refused(self) -> None:
        self.refused, self.refused_in_all = {}, 0
