"""A node's data directory: its lock, and the file that says whose data it holds."""

import fcntl
import hashlib
import hmac
import os
import secrets
import shutil
from collections.abc import Callable
from pathlib import Path

import msgspec
from msgspec import Struct, structs

from quorumq.cluster.entries import Members
from quorumq.cluster.errors import CannotRun, Damaged
from quorumq.cluster.files import make_folder, replace_file
from quorumq.cluster.secret import ClusterSecret

FORMAT = 1
IDENTITY_NAME = "identity.json"
_NOT_DATA = {"lost+found", ".DS_Store", "identity.new"}


class _Versioned(Struct):
    format: int


class Identity(_Versioned):
    name: str
    node_id: int
    founders: Members = ()  # they identify the cluster; empty until this node belongs to one
    secret_check: str = ""
    checksum: str = ""

    def expected_checksum(self) -> str:
        content = msgspec.json.encode(structs.replace(self, checksum=""))
        return hashlib.sha256(content).hexdigest()[:16]


def cluster_id(founders: Members) -> str:
    return hashlib.sha256(msgspec.msgpack.encode(founders)).hexdigest()[:16]


def lock(path: Path) -> int:
    """Create the directory if need be, and hold it until the returned descriptor closes."""
    try:
        make_folder(path)
        descriptor = os.open(path, os.O_RDONLY)
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise CannotRun(
            f"{path} is in use by another quorumq process. Stop it, or choose another --data."
        ) from None
    except OSError as error:
        raise CannotRun(f"Cannot use {path} as a data directory: {error.strerror}.") from error
    return descriptor


def require_empty(path: Path, wanted: str) -> None:
    if strangers := sorted({entry.name for entry in path.iterdir()} - _NOT_DATA):
        raise CannotRun(
            f"{path} is not empty (it holds {strangers[0]!r}) and has no {wanted}. Point --data "
            "at an empty directory or at quorumq's own. Nothing was changed."
        )


class DataDirectory:
    def __init__(self, path: Path, name: str, secret: ClusterSecret) -> None:
        self.path = path
        self.group = path / "group-0"  # one folder for each Raft group
        self._secret_check = secret.derive("data directory").hex()
        self._lock = lock(path)
        if (path / IDENTITY_NAME).exists():
            self.identity = self._read_identity(name)
        else:
            require_empty(path, IDENTITY_NAME)
            self._write_identity(Identity(FORMAT, name, secrets.randbits(52) + 1))

    def join(self, founders: Members, create_files: Callable[[], None]) -> None:
        if self.group.exists():  # an earlier attempt was cut short, before any vote or entry
            shutil.rmtree(self.group)
        make_folder(self.group)
        create_files()
        self._write_identity(
            structs.replace(self.identity, founders=founders, secret_check=self._secret_check)
        )

    def _write_identity(self, identity: Identity) -> None:
        identity.checksum = identity.expected_checksum()
        replace_file(self.path / IDENTITY_NAME, msgspec.json.encode(identity) + b"\n")
        self.identity = identity

    def _read_identity(self, name: str) -> Identity:
        file = self.path / IDENTITY_NAME
        content = file.read_bytes()
        try:
            if (version := msgspec.json.decode(content, type=_Versioned).format) > FORMAT:
                raise CannotRun(
                    f"{self.path} has data format {version}, and this release reads only up to "
                    f"{FORMAT}. Upgrade quorumq. Nothing was changed."
                )
            identity = msgspec.json.decode(content, type=Identity)
        except ValueError as error:
            raise Damaged(f"{file} is damaged: {error}.") from error
        if identity.checksum != identity.expected_checksum():
            raise Damaged(f"{file} is damaged: its checksum does not match.")
        if identity.name != name:
            raise CannotRun(
                f"{self.path} belongs to node {identity.name!r}, but this node is {name!r}. "
                "Check --name and --data. Nothing was changed."
            )
        if identity.founders and not hmac.compare_digest(identity.secret_check, self._secret_check):
            raise CannotRun(
                f"{self.path} was written under another cluster secret. Set "
                "QUORUMQ_CLUSTER_SECRET to that cluster's secret. Nothing was changed."
            )
        return identity
