"""Text for a terminal, with the control characters that could steer it escaped."""

import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime

_CONTROLS = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_SHORT_ESCAPES = {"\n": "\\n", "\r": "\\r"}


def escaped(text: str) -> str:
    """On one line, with control characters as JSON would write them."""
    return _CONTROLS.sub(
        lambda found: _SHORT_ESCAPES.get(found[0], f"\\u{ord(found[0]):04x}"), text
    )


def table(heads: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    cells = [heads, *([escaped(str(cell)) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def settings_rows(attributes: Mapping[str, str], tags: Mapping[str, str]) -> list[tuple[str, str]]:
    return [*sorted(attributes.items()), *((f"tag {key}", tags[key]) for key in sorted(tags))]


def log_to_stderr() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_EscapingFormatter("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(level=logging.INFO, handlers=[handler])


class _EscapingFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:  # noqa: N802
        return escaped(super().formatMessage(record))


def describe_exit(status: int) -> str:
    return f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"


def in_bytes(size: int) -> str:
    for unit, scale in ("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10):
        if size >= scale:
            return f"{size / scale:,.1f} {unit}"
    return f"{size} B"


def in_utc(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%F %T} UTC"
