"""The rules for a tag of a queue or a topic."""

import re

from quorumq.node.front.base.content import allowed_bytes

NAME_LENGTH_MAX, VALUE_LENGTH_MAX = 128, 256
_TEXT = re.compile(r"[\w\s.:/=+@-]*")


def why_invalid(name: str, value: str) -> str | None:
    if not 0 < len(name) <= NAME_LENGTH_MAX or len(value) > VALUE_LENGTH_MAX:
        return f"Keys have 1 to {NAME_LENGTH_MAX} characters, and values at most {VALUE_LENGTH_MAX}"
    if not _TEXT.fullmatch(name + value) or allowed_bytes(name + value) is None:
        return "This tag's name and value can hold only letters, digits, white space and _.:/=+-@"
    if name.lower().startswith("aws:"):
        return "The prefix aws: is reserved"
    return None
