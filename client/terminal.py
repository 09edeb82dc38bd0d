"""Keeps other people's text from steering the terminal."""

import logging
import re

_CONTROLS = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def escaped(text: str) -> str:
    """On one line, with control characters as JSON would write them."""
    return _CONTROLS.sub(lambda found: _escape(found[0]), text)


def log_to_stderr() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_EscapingFormatter("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(level=logging.INFO, handlers=[handler])


def _escape(character: str) -> str:
    return {"\n": "\\n", "\r": "\\r"}.get(character, f"\\u{ord(character):04x}")


class _EscapingFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:  # noqa: N802
        return escaped(super().formatMessage(record))
