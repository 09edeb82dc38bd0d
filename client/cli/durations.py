"""Lengths of time as people type them, such as 15m or 7d."""

import re

UNITS_S = {"d": 86400, "h": 3600, "m": 60, "s": 1}


def seconds_in(text: str) -> int | None:
    parts = re.fullmatch(r"([0-9]{1,9}) ?([dhms])", text.strip().lower())
    return int(parts[1]) * UNITS_S[parts[2]] if parts else None
