"""A backup: one line that names the format, a checkpoint, and the SHA-256 of both."""

import hashlib
import re
from collections.abc import Iterator
from pathlib import Path

from quorumq.cluster.directory import FORMAT
from quorumq.cluster.errors import CannotRun

_HEAD = b"quorumq backup %d\n" % FORMAT
_PART_BYTES = 1 << 20
_DIGEST_BYTES = 32


def size_of(checkpoint: Path) -> int:
    return len(_HEAD) + checkpoint.stat().st_size + _DIGEST_BYTES


def parts(checkpoint: Path) -> Iterator[bytes]:
    digest = hashlib.sha256(_HEAD)
    yield _HEAD
    with checkpoint.open("rb") as file:
        while part := file.read(_PART_BYTES):
            digest.update(part)
            yield part
    yield digest.digest()


def checkpoint_in(backup: Path) -> Iterator[bytes]:
    """Raises at the end if the backup is damaged."""
    with backup.open("rb") as file:
        head = file.readline(100)
        if not (match := re.fullmatch(rb"quorumq backup ([0-9]+)\n", head)):
            raise CannotRun(f"{backup} is not a quorumq backup, or its first line is damaged.")
        if int(match[1]) > FORMAT:
            raise CannotRun(f"{backup} has data format {int(match[1])}. Upgrade quorumq to use it.")
        digest = hashlib.sha256(head)
        left = backup.stat().st_size - len(head) - _DIGEST_BYTES
        while left > 0 and (part := file.read(min(left, _PART_BYTES))):
            digest.update(part)
            left -= len(part)
            yield part
        if file.read() != digest.digest():
            raise CannotRun(f"{backup} is damaged or incomplete: its checksum does not match.")


def verify(backup: Path) -> str:
    """Return a name for its content."""
    digest = hashlib.sha256()
    for part in checkpoint_in(backup):
        digest.update(part)
    return digest.hexdigest()
