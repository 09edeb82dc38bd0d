"""A backup: one line that names the format, the content, and the SHA-256 of both.

The content is a checkpoint's rows in frames or, in format 1, the checkpoint's own file.
"""

import hashlib
import re
from collections.abc import Generator, Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

import msgspec

from quorumq.cluster.disk.directory import FORMAT
from quorumq.cluster.errors import CannotRun

_HEAD = b"quorumq backup %d\n" % FORMAT
_PART_BYTES = 1 << 20
_DIGEST_BYTES = 32
_SIZE_BYTES = 4

Frame = tuple[str, dict[int, bytes]]  # a table, and some of its values by key


def parts(frames: Iterable[Frame]) -> Generator[bytes, None, None]:
    digest = hashlib.sha256(_HEAD)
    yield _HEAD
    for frame in frames:
        content = msgspec.msgpack.encode(frame)
        digest.update(part := len(content).to_bytes(_SIZE_BYTES) + content)
        yield part
    yield digest.digest()


def format_of(backup: Path) -> int:
    with backup.open("rb") as file:
        return _read_format(backup, file)


def content_of(backup: Path) -> Iterator[bytes]:
    """Raises at the end if the backup is damaged."""
    with backup.open("rb") as file:
        digest = hashlib.sha256(b"quorumq backup %d\n" % _read_format(backup, file))
        left = backup.stat().st_size - file.tell() - _DIGEST_BYTES
        while left > 0 and (part := file.read(min(left, _PART_BYTES))):
            digest.update(part)
            left -= len(part)
            yield part
        if file.read() != digest.digest():
            raise CannotRun(f"{backup} is damaged or incomplete: its checksum does not match.")


def frames_in(backup: Path) -> Iterator[Frame]:
    """Verify it first."""
    buffer = bytearray()
    for part in content_of(backup):
        buffer += part
        while len(buffer) >= (end := _SIZE_BYTES + int.from_bytes(buffer[:_SIZE_BYTES])):
            yield msgspec.msgpack.decode(buffer[_SIZE_BYTES:end], type=Frame)
            del buffer[:end]


def verify(backup: Path) -> str:
    """Return a name for its content."""
    digest = hashlib.sha256()
    for part in content_of(backup):
        digest.update(part)
    return digest.hexdigest()


def _read_format(backup: Path, file: BinaryIO) -> int:
    if not (match := re.fullmatch(rb"quorumq backup ([0-9]+)\n", file.readline(100))):
        raise CannotRun(f"{backup} is not a quorumq backup, or its first line is damaged.")
    if int(match[1]) > FORMAT:
        raise CannotRun(f"{backup} has data format {int(match[1])}. Upgrade quorumq to use it.")
    return int(match[1])
