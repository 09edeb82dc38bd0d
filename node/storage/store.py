"""One node's checkpoint, and the payloads that are on their way into it."""

import sqlite3
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

from quorumq.node.queues.ledger import Changes
from quorumq.node.queues.state import QueueState
from quorumq.node.storage import database
from quorumq.node.storage.database import Corrupt

FILE_NAME = "checkpoint.db"
_SHRINK_PAUSE_S = 0.03
_UNREADABLE = (
    sqlite3.SQLITE_CORRUPT,
    sqlite3.SQLITE_NOTADB,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_CONSTRAINT,  # a row is back that had been deleted
    sqlite3.SQLITE_ERROR,  # such as a table that is missing
)


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except (Corrupt, UnicodeDecodeError) as error:
        raise Corrupt(f"The checkpoint {path} is damaged: {error}.") from error
    except sqlite3.DatabaseError as error:
        if getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) & 0xFF not in _UNREADABLE:
            raise
        raise Corrupt(f"The checkpoint {path} is damaged: {error}.") from error


def _load(path: Path) -> tuple[bytes, QueueState]:
    with _naming(path), closing(database.connect(path, "ro")) as connection:
        return database.read_position(connection), QueueState(database.read_state(connection))


class Store:
    def __init__(self, folder: Path, sync_folder: Callable[[], None]) -> None:
        self.path = folder / FILE_NAME
        self.is_shrinking = False  # it goes on with each checkpoint
        self._folder, self._sync_folder = folder, sync_folder
        self._reader: sqlite3.Connection | None = None
        self._writer: sqlite3.Connection | None = None
        self._being_saved: dict[int, bytes] = {}

    def create(self, position: bytes) -> None:
        database.create(self.path, position)
        self._sync_folder()

    def load(self) -> tuple[bytes, QueueState]:
        """Verify the checkpoint's state, and return it with its position. Changes nothing."""
        return _load(self.path)

    def load_snapshot(self, name: str) -> tuple[bytes, QueueState]:
        """Like `load`, and make the exported file fit to become the checkpoint."""
        loaded = _load(self._folder / name)
        with closing(database.connect(self._folder / name, "rw")) as connection:
            connection.executescript("PRAGMA journal_mode = OFF; PRAGMA journal_mode = WAL;")
        return loaded

    def payloads(self, keys: list[int], unsaved: Mapping[int, bytes]) -> list[bytes]:
        found = [unsaved.get(key) or self._being_saved.get(key, b"") for key in keys]
        if all(found):
            return found
        on_disk = [key for key, payload in zip(keys, found, strict=True) if not payload]
        with _naming(self.path):
            self._reader = self._reader or database.connect(self.path, "ro")
            read = database.read_payloads(self._reader, on_disk)
        return [payload or read[key] for key, payload in zip(keys, found, strict=True)]

    def freeze(self, position: bytes, changes: Changes) -> Callable[[], None]:
        """Return the job that saves these changes. Call `saved` after it."""
        rows = {row.key: database.encode_row(row) for row in changes.rows}
        self._being_saved = changes.payloads

        def save() -> None:
            with _naming(self.path):
                database.write(
                    self._open_writer(),
                    position,
                    rows,
                    changes.removed_rows,
                    changes.payloads,
                    changes.removed_payloads,
                )
                self.is_shrinking = database.shrink(self._open_writer())
            if self.is_shrinking:
                time.sleep(_SHRINK_PAUSE_S)

        return save

    def saved(self) -> None:
        self._being_saved = {}

    def size(self) -> int:
        return sum(path.stat().st_size for path in self._folder.glob(f"{FILE_NAME}*"))

    def export(self, name: str) -> None:
        with _naming(self.path):
            database.copy(self.path, self._folder / name)

    def replace_by(self, name: str) -> None:
        # The old write-ahead log must never meet the new file, whenever the power fails.
        with _naming(self.path):
            self._open_writer().execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
        self.close()
        for suffix in "-wal", "-shm":
            (self._folder / (FILE_NAME + suffix)).unlink(missing_ok=True)
        self._sync_folder()
        (self._folder / name).replace(self.path)
        self._sync_folder()

    def close(self) -> None:
        for connection in filter(None, (self._reader, self._writer)):
            connection.close()
        self._reader = self._writer = None
        self._being_saved, self.is_shrinking = {}, False

    def _open_writer(self) -> sqlite3.Connection:
        self._writer = self._writer or database.connect(self.path, "rw")
        return self._writer
