"""Cuts a stream of bytes into message bodies, one for each line, in bounded memory."""

import codecs
from typing import NamedTuple

from quorumq.client.messages import MESSAGE_BYTES_MAX

_KEPT_BYTES_MAX = MESSAGE_BYTES_MAX + len(codecs.BOM_UTF8 + b"\r") + 1


class Line(NamedTuple):
    number: int
    text: str
    problem: str | None = None


class LineSplitter:
    def __init__(self) -> None:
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
        self._partial += piece[: _KEPT_BYTES_MAX - len(self._partial)]

    def _finish(self) -> Line | None:
        raw, self._partial = self._partial, bytearray()
        self._number += 1
        if self._number == 1 and raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise UnicodeError("The input is UTF-16. Convert it with `iconv -f UTF-16 -t UTF-8`.")
        raw = raw.removeprefix(codecs.BOM_UTF8).removesuffix(b"\r")
        if len(raw) > MESSAGE_BYTES_MAX:
            return Line(self._number, "", f"It is longer than {MESSAGE_BYTES_MAX} bytes.")
        try:
            return Line(self._number, raw.decode()) if raw.strip() else None
        except UnicodeDecodeError as error:
            return Line(self._number, "", f"It is not UTF-8, at byte {error.start + 1}.")
