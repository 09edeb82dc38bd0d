"""Which keys a front has seen used, and whom it has turned away. The core takes these from it."""

from msgspec import Struct

KINDS_OF_REFUSAL_MAX = 100

Refusal = tuple[str, str, str]  # the client's address, the key's id if it is known, and the reason


class KeyUsage(Struct, array_like=True):
    used: set[bytes] = set()  # by fingerprint
    refused: dict[Refusal, int] = {}
    refused_in_all: int = 0  # this also counts those for which `refused` had no room

    def note_refused(self, refusal: Refusal, count: int = 1) -> None:
        if refusal in self.refused or len(self.refused) < KINDS_OF_REFUSAL_MAX:
            self.refused[refusal] = self.refused.get(refusal, 0) + count
        self.refused_in_all += count

    def add(self, other: "KeyUsage") -> None:
        self.used |= other.used
        for refusal, count in other.refused.items():
            self.note_refused(refusal, count)
        self.refused_in_all += other.refused_in_all - sum(other.refused.values())

    def clear_refused(self) -> None:
        self.refused, self.refused_in_all = {}, 0
