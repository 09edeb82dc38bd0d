"""The socket between a core and one of its fronts, and what crosses it beside the seam."""

import asyncio
import hashlib
import struct
from collections.abc import Iterable
from itertools import count
from pathlib import Path
from typing import Any, cast

import msgspec

from quorumq.node import seam
from quorumq.node.admin.front_figures import RequestCounts
from quorumq.node.config.certificate import Pem
from quorumq.node.front.settings import FrontSettings

OTHER_RELEASE_STATUS = 3

_HEAD = struct.Struct("<IQ")  # the size of the message that follows, and its ticket
_encode = msgspec.msgpack.Encoder().encode
_tags = count(200)  # above those of the seam


class Control(msgspec.Struct, array_like=True, tag=lambda _name: next(_tags)):
    pass


class Start(Control):
    node_name: str
    logs_json: bool
    settings: FrontSettings
    number: int  # this front's place in the shared counts
    pem: Pem | None


class NewCertificate(Control):
    pem: Pem


class Ping(Control):
    """The front answers with a `Report` under the same ticket."""


class Report(Control):
    requests: RequestCounts  # since the last report


class Close(Control):
    seconds: float  # for the requests that are under way


ToFront = seam.Answer | Start | NewCertificate | Ping | Close
ToCore = seam.Ask | Report


def release_on_disk() -> str:
    """An upgrade may replace the files under a running core, which must not use the new fronts."""
    files = sorted(Path(seam.__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()[:16]


class Link(asyncio.Protocol):
    """Each message is encoded alone, so that one that cannot be fails only its own request."""

    def __init__(self, incoming: object) -> None:
        self.ended = asyncio.Event()
        self._decode = msgspec.msgpack.Decoder(incoming).decode
        self._buffer = bytearray()

    def take(self, messages: list[tuple[int, Any]]) -> None:
        raise NotImplementedError

    def fail(self, ticket: int, failure: seam.Failed) -> None:
        """Answer the ticket of a message that could not cross."""
        raise NotImplementedError

    def send(self, messages: Iterable[tuple[int, ToFront | ToCore]]) -> None:
        parts: list[bytes] = []
        for ticket, message in messages:
            try:
                content = _encode(message)
            except (ValueError, TypeError, OverflowError) as fault:
                self.fail(ticket, seam.Failed.from_fault(fault))
            else:
                parts += _HEAD.pack(len(content), ticket), content
        if parts and not self.transport.is_closing():
            self.transport.writelines(parts)

    def tell(self, message: ToFront | ToCore) -> None:
        self.send([(seam.UNAWAITED, message)])

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def connection_lost(self, exc: Exception | None) -> None:
        self.ended.set()

    def data_received(self, data: bytes) -> None:
        self._buffer += data
        messages, used, held = [], 0, len(self._buffer)
        with memoryview(self._buffer) as view:
            while (start := used + _HEAD.size) <= held:
                size, ticket = _HEAD.unpack_from(view, used)
                if start + size > held:
                    break
                used = start + size
                try:
                    messages.append((ticket, self._decode(view[start:used])))
                except msgspec.DecodeError as fault:
                    self.fail(ticket, seam.Failed.from_fault(fault))
        del self._buffer[:used]
        if messages:
            self.take(messages)
