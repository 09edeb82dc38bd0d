"""Reads the input of `quorumq send`, one message for each line, in bounded memory."""

import codecs
from typing import NamedTuple

from quorumq.client.messages import MESSAGE_BYTES_MAX

_SPARE_BYTES = len(codecs.BOM_UTF8 + b"\r") + 1  # enough to tell that a line is too long


class Line(NamedTuple):
    number: int
    text: str
    problem: str | None = None


class LineSplitter:
    def __init__(self, line_bytes_max: int = MESSAGE_BYTES_MAX) -> None:
        self._line_bytes_max = line_bytes_max
        self._partial = bytearray()
        self._number = 0

    def feed(self, chunk: bytes) -> list[Line]:
        """The lines that `chunk` completes, without the blank ones. An empty chunk is the end."""
        *ends, rest = (chunk or b"\n").split(b"\n")
        lines = []
        for end in ends:
            self._keep(end)
            if line := self._finish():
                lines.append(line)
        self._keep(rest)
        return lines

    def _keep(self, piece: bytes) -> None:
        self._partial += piece[: self._line_bytes_max + _SPARE_BYTES - len(self._partial)]

    def _finish(self) -> Line | None:
        raw, self._partial = self._partial, bytearray()
        self._number += 1
        if self._number == 1 and raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise UnicodeError("The input is UTF-16. Convert it with `iconv -f UTF-16 -t UTF-8`.")
        raw = raw.removeprefix(codecs.BOM_UTF8).removesuffix(b"\r")
        if len(raw) > self._line_bytes_max:
            return Line(self._number, "", f"It is longer than {self._line_bytes_max} bytes.")
        try:
            return Line(self._number, raw.decode()) if raw.strip() else None
        except UnicodeDecodeError as error:
            return Line(self._number, "", f"It is not UTF-8, at byte {error.start + 1}.")
