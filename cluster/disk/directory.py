"""A node's data directory: its lock, and the file that says whose data it holds."""

import contextlib
import fcntl
import hashlib
import os
import secrets
import shutil
import tempfile
import time
from pathlib import Path

import msgspec
from msgspec import Struct, structs

from quorumq.cluster.disk.files import DiskFolder, make_folder, replace_file
from quorumq.cluster.disk.log import Log
from quorumq.cluster.entries import Members, Position
from quorumq.cluster.errors import CannotRun, Damaged
from quorumq.cluster.machine import StoredMachine
from quorumq.cluster.peers.secret import ClusterSecret, Secrets

FORMAT = 2
IDENTITY_NAME = "identity.json"
RECOVERING_NAME = "recovering.json"  # the old identity, while `recover` is at work
GROUP_NAME = "group-0"
SET_ASIDE_PREFIX = "set-aside-"
REASON_NAME = "reason.txt"  # in a set-aside folder
_NOT_DATA = {"lost+found", ".DS_Store", "identity.new"}


class _Versioned(Struct):
    format: int


class Identity(_Versioned):
    name: str  # empty after a restore, until a node starts on it
    node_id: int
    founders: Members = ()  # they identify the cluster; empty until this node belongs to one
    restored: str = ""  # the checksum of the backup that it holds, until it belongs to a cluster
    supersedes: tuple[str, ...] = ()  # the ids of clusters that its own was recovered from
    secret_check: str = ""  # shows which cluster secret the data was written under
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
            f"{path} is in use by another quorumq process. Stop it, or use another directory."
        ) from None
    except OSError as error:
        raise CannotRun(f"Cannot use {path} as a data directory: {error.strerror}.") from error
    return descriptor


def names_in(path: Path) -> list[str]:
    """Those that keep it from counting as empty."""
    return sorted({entry.name for entry in path.iterdir()} - _NOT_DATA)


def require_empty(path: Path, wanted: str) -> None:
    if strangers := [name for name in names_in(path) if not name.startswith(SET_ASIDE_PREFIX)]:
        raise CannotRun(
            f"{path} is not empty (it holds {strangers[0]!r}) and has no {wanted}. Point --data "
            "at an empty directory or at quorumq's own. Nothing was changed."
        )


def reason_for(set_aside: Path) -> str:
    try:
        return (set_aside / REASON_NAME).read_text(encoding="utf-8", errors="replace").strip()
    except OSError:
        return "Its log says why."


def new_node_id() -> int:
    return secrets.randbits(52) + 1  # so that it is exact in JSON


def check_of(secret: ClusterSecret) -> str:
    return secret.derive("data directory").hex()


class DataDirectory:
    def __init__(self, path: Path, name: str, held: Secrets) -> None:
        """Lock the directory. If `name` is empty, it may belong to any node."""
        self.path, self.group = path, path / GROUP_NAME
        self.identity = Identity(FORMAT, name, new_node_id())
        self._secret_checks = [check_of(secret) for secret in held]
        self._lock = lock(path)

    @property
    def has_history(self) -> bool:
        return bool(self.identity.founders or self.set_aside_folders())

    def set_aside_folders(self) -> list[Path]:
        return sorted(self.path.glob(f"{SET_ASIDE_PREFIX}*"))

    def open(self) -> None:
        """Read the identity or, in an empty directory, write a new one."""
        if (self.path / RECOVERING_NAME).exists():
            raise CannotRun(f"`quorumq recover` was interrupted in {self.path}. Run it again.")
        if (self.path / IDENTITY_NAME).exists() or self.group.exists():
            name = self.identity.name
            self.read_identity()
            if not self.identity.name:
                self.write_identity(name=name)
        else:
            require_empty(self.path, IDENTITY_NAME)
            self.write_identity()

    def join(self, founders: Members, supersedes: tuple[str, ...], machine: StoredMachine) -> None:
        """Create this node's first files in the cluster. The identity is written last."""
        restored = self.identity.restored
        if restored and all(each.id != self.identity.node_id for each in founders):
            raise CannotRun(
                f"{self.path} holds a restored backup, but the other nodes already "
                "form a cluster. To join it, start this node on an empty --data."
            )
        if self.group.exists() and not restored:
            shutil.rmtree(self.group)  # an earlier attempt was cut short, before any vote or entry
        make_folder(self.group)
        if restored:
            position = machine.refound(founders)
        else:
            machine.create(position := Position.initial(founders))
        Log.create(DiskFolder(self.group), position.index)
        self.write_identity(
            founders=founders,
            supersedes=supersedes,
            restored="",
            secret_check=self.identity.secret_check or self._secret_checks[0],
        )

    @property
    def under_current_secret(self) -> bool:
        return self.identity.secret_check == self._secret_checks[0]

    def adopt_current_secret(self) -> None:
        """Call it once the data can be opened without the previous one."""
        self.write_identity(secret_check=self._secret_checks[0])

    def set_aside(self, reason: str) -> Path:
        """Move the data out of the way, and start over under a new id. Nothing is deleted."""
        prefix = SET_ASIDE_PREFIX + time.strftime("%Y%m%dT%H%M%SZ-", time.gmtime())
        aside = Path(tempfile.mkdtemp(prefix=prefix, dir=self.path))
        replace_file(aside / REASON_NAME, f"{reason}\n".encode(errors="replace"))
        for name in GROUP_NAME, IDENTITY_NAME:
            if (self.path / name).exists():
                (self.path / name).rename(aside / name)
                DiskFolder(aside).sync()
                DiskFolder(self.path).sync()
        self.identity = Identity(FORMAT, self.identity.name, new_node_id())
        self.write_identity()
        return aside

    def write_identity(self, **changes: object) -> None:
        identity = structs.replace(self.identity, **changes)
        identity.checksum = identity.expected_checksum()
        replace_file(self.path / IDENTITY_NAME, msgspec.json.encode(identity) + b"\n")
        self.identity = identity

    def read_identity(self, file_name: str = IDENTITY_NAME) -> None:
        identity, name = self._decode_identity(self.path / file_name), self.identity.name
        if name and identity.name not in ("", name):
            raise CannotRun(
                f"{self.path} belongs to node {identity.name!r}, but this node is {name!r}. "
                "Check --name and --data. Nothing was changed."
            )
        if identity.secret_check not in ("", *self._secret_checks):
            raise CannotRun(
                f"{self.path} was written under another cluster secret. Set "
                "QUORUMQ_CLUSTER_SECRET to that cluster's secret. Nothing was changed."
            )
        self.identity = identity

    def _decode_identity(self, file: Path) -> Identity:
        try:
            content = file.read_bytes()
            if (version := msgspec.json.decode(content, type=_Versioned).format) > FORMAT:
                self._refuse_if_too_new(version, content)
            identity = msgspec.json.decode(content, type=Identity)
        except FileNotFoundError:
            raise Damaged(f"{self.path} is damaged: {IDENTITY_NAME} is missing.") from None
        except ValueError as error:
            raise Damaged(f"{file} is damaged: {error}.") from error
        if identity.checksum != identity.expected_checksum():
            raise Damaged(f"{file} is damaged: its checksum does not match.")
        return identity

    def _refuse_if_too_new(self, version: int, content: bytes) -> None:
        with contextlib.suppress(ValueError):
            identity = msgspec.json.decode(content, type=Identity)
            for known in range(1, FORMAT + 1):
                if identity.checksum == structs.replace(identity, format=known).expected_checksum():
                    return  # the file is of a known format, and only its number is damaged
        raise CannotRun(
            f"{self.path} has data format {version}, and this release reads only up to "
            f"{FORMAT}. Upgrade quorumq. Nothing was changed."
        )
