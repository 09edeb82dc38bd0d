"""The checkpoint file: its tables, and telling its damage from trouble around it.

SQLite has no page checksums, and silently drops damaged frames of its write-ahead log. So every
value has a checksum that also covers its key, and the checkpoint holds the sum of each table's
checksums, which shows a row that is missing or out of date. `recount.py` has the last word on that.
"""

import sqlite3
import zlib
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import msgspec

from quorumq.cluster.errors import CannotRun, Damaged

SQLITE_VERSION_MIN = (3, 26)  # that of RHEL 8, and the oldest that has been tried
SUM_MASK = (1 << 48) - 1
# One of these seeds the position's checksum. A release that knows nothing of lacking payloads
# therefore takes an incomplete checkpoint for damaged, and rebuilds rather than serve from it.
WHOLE, INCOMPLETE = 0, 1
UNCOUNTED = 0  # a state that has been counted has at least its header
LISTED_KEYS = "SELECT value FROM json_each(?)"  # its one parameter comes from `listed`
IN_LIST = f"IN ({LISTED_KEYS})"

_TABLES = (
    "CREATE TABLE checkpoint (position BLOB, checksum INTEGER, state INTEGER, payloads INTEGER)",
    "CREATE TABLE state (key INTEGER PRIMARY KEY, checksum INTEGER NOT NULL, value BLOB NOT NULL)",
    "CREATE TABLE payloads "
    "(key INTEGER PRIMARY KEY, checksum INTEGER NOT NULL, value BLOB NOT NULL)",
)
_LACKING_TABLE = "CREATE TABLE lacking (key INTEGER PRIMARY KEY)"
# A second record of the state, for a recount. SQLite keeps its sum, so no mistake of ours can.
_CHECKS = (
    "CREATE TABLE checks (state_sum INTEGER, row_count INTEGER, position_checksum INTEGER)",
    "CREATE TRIGGER row_added AFTER INSERT ON state "
    f"BEGIN UPDATE checks SET state_sum = (state_sum + new.checksum) & {SUM_MASK}; END",
    "CREATE TRIGGER row_removed AFTER DELETE ON state "
    f"BEGIN UPDATE checks SET state_sum = (state_sum - old.checksum) & {SUM_MASK}; END",
)
_DAMAGE_CODES = (
    sqlite3.SQLITE_CORRUPT,
    sqlite3.SQLITE_NOTADB,
    sqlite3.SQLITE_CONSTRAINT,  # a row is back that had been deleted
)


def checksum_of(key: int, value: bytes) -> int:
    return zlib.crc32(value, key & 0xFFFFFFFF)


def verified(key: int, checksum: object, value: object) -> bytes:
    if not isinstance(value, bytes) or checksum != checksum_of(key, value):
        raise Damaged(f"the checksum of row {key} does not match")
    return value


def listed(keys: Iterable[int]) -> tuple[str]:
    return (msgspec.json.encode(list(keys)).decode(),)


def require_suitable_sqlite() -> None:
    if sqlite3.sqlite_version_info >= SQLITE_VERSION_MIN:
        with closing(sqlite3.connect(":memory:")) as connection, suppress(sqlite3.OperationalError):
            connection.execute("SELECT json_group_array(value) FROM json_each('[]')")
            return
    raise CannotRun(
        f"This Python has SQLite {sqlite3.sqlite_version}. quorumq needs "
        f"{'.'.join(map(str, SQLITE_VERSION_MIN))} or later, built with its JSON functions. Use "
        "another Python, such as one that uv installs."
    )


def connect(path: Path, mode: str) -> sqlite3.Connection:
    connection = sqlite3.connect(
        f"{path.absolute().as_uri()}?mode={mode}",
        uri=True,
        isolation_level=None,
        check_same_thread=False,  # one thread at a time, but not always the same one
    )
    connection.executescript("PRAGMA cache_size = -8192; PRAGMA temp_store = MEMORY;")
    if mode != "ro":
        connection.executescript(
            "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = OFF;"
            "PRAGMA journal_size_limit = 16777216;"
        )
    return connection


def create(path: Path, position: bytes) -> None:
    path.touch(mode=0o600)
    with closing(connect(path, "rw")) as connection:
        settings = "PRAGMA page_size = 16384; PRAGMA auto_vacuum = INCREMENTAL;"
        connection.executescript(f"{settings} {';'.join(_TABLES)}; PRAGMA journal_mode = WAL;")
        connection.execute(
            "INSERT INTO checkpoint VALUES (?, ?, 0, 0)", (position, checksum_of(WHOLE, position))
        )


def add_later_tables(connection: sqlite3.Connection) -> None:
    """The checkpoint of an earlier release may not have them."""
    connection.execute(_LACKING_TABLE.replace("TABLE", "TABLE IF NOT EXISTS"))
    if not has_checks(connection):
        first_row = f"INSERT INTO checks SELECT state, {UNCOUNTED}, checksum FROM checkpoint"
        connection.executescript(f"BEGIN; {';'.join(_CHECKS)}; {first_row}; COMMIT;")


def has_checks(connection: sqlite3.Connection) -> bool:
    return bool(connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'checks'").fetchall())


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turn whatever goes wrong with the file into `Damaged` or `CannotRun`, and name it.

    The file may well be sound when the disk, a limit or this build of SQLite is in the way.
    """
    try:
        yield
    except (Damaged, UnicodeDecodeError, sqlite3.Error) as error:
        if isinstance(error, sqlite3.Error) and not _shows_damage(path, error):
            raise CannotRun(f"Cannot use {path}: {error}.") from error
        kind = type(error) if isinstance(error, Damaged) else Damaged
        raise kind(f"The checkpoint {path} is damaged: {error}.") from error


def _code_of(error: sqlite3.Error) -> int:
    return int(getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR)) & 0xFF


def _shows_damage(path: Path, error: sqlite3.Error) -> bool:
    if (code := _code_of(error)) == sqlite3.SQLITE_CANTOPEN:  # a lack of descriptors gives it too
        return not path.exists()
    # The general code stands for a missing table, but also for what an old SQLite cannot do.
    return code in _DAMAGE_CODES or (code == sqlite3.SQLITE_ERROR and _has_wrong_tables(path))


def _has_wrong_tables(path: Path) -> bool:
    try:
        with closing(connect(path, "ro")) as connection:
            found = {sql for (sql,) in connection.execute("SELECT sql FROM sqlite_master")}
    except UnicodeDecodeError:
        return True
    except sqlite3.Error as error:
        return _code_of(error) in (sqlite3.SQLITE_ERROR, *_DAMAGE_CODES)
    return found - {_LACKING_TABLE, *_CHECKS} != set(_TABLES)
