"""How the copies of a published message share one payload.

A shared payload's key comes from a range of its own, far above all other keys, and ends in ten
zero bits. A copy's `payload` is that key plus the copy's number, by which the sealed content says
how that subscription takes it. So a copy costs no more than any message, and keeps its form
wherever it moves.
"""

FIRST_KEY = 3 << 61
COPY_BITS = 10
SERIAL_MAX = (1 << 61 - COPY_BITS) - 1
_COPY_MASK = (1 << COPY_BITS) - 1


def key_for(serial: int) -> int:
    return FIRST_KEY | serial << COPY_BITS


def serial_in(reference: int) -> int:
    return (reference - FIRST_KEY) >> COPY_BITS


def stored_key(reference: int) -> int:
    """The key of the payload that a message's `payload` refers to."""
    return reference if reference < FIRST_KEY else reference & ~_COPY_MASK


def copy_number(reference: int) -> int:
    return reference & _COPY_MASK
