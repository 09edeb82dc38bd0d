"""The second opinion on a checkpoint whose sums do not add up. It relies on none of them.

A payload never changes, so the payloads are sound if each is intact and they are exactly those that
the state names. A row of the state can be intact and yet out of date, after a write that the disk
has lost. So the state's sum is overruled only by the second record in the table `checks`.
"""

import sqlite3

from quorumq.cluster.errors import Damaged
from quorumq.node.storage import database, named_payloads, reading
from quorumq.node.storage.database import SUM_MASK
from quorumq.node.storage.reading import Sums


def errors_in_sums(connection: sqlite3.Connection) -> Sums:
    """Read all of the checkpoint, and return how far its stored sums are off, or raise `Damaged`.

    The connection must be in a read transaction.
    """
    stored = reading.summary(connection)
    named_payloads.create_table(connection, "named")
    state_sum = row_count = 0
    for part in reading.parts_of(connection, "state"):
        named_payloads.collect(connection, "named", part.values)
        state_sum += part.sum
        row_count += len(part.values)
    payloads_sum = sum(part.sum for part in reading.parts_of(connection, "payloads"))
    _require_named_payloads(connection, is_whole=not stored.lacking)

    errors = Sums(
        (stored.state_sum - state_sum) & SUM_MASK, (stored.payloads_sum - payloads_sum) & SUM_MASK
    )
    if errors.state and not _is_on_record(connection, state_sum & SUM_MASK, row_count):
        raise Damaged("rows of state are missing or out of date")
    if any(errors):
        _require_no_other_payloads(connection)
        _require_sound_pages(connection)
    return errors


def _is_on_record(connection: sqlite3.Connection, state_sum: int, row_count: int) -> bool:
    query = (
        "SELECT 1 FROM checks, checkpoint "
        "WHERE position_checksum = checksum AND state_sum = ? AND row_count IN (?, ?)"
    )
    given = state_sum, row_count, database.UNCOUNTED
    return database.has_checks(connection) and bool(connection.execute(query, given).fetchall())


def _require_named_payloads(connection: sqlite3.Connection, is_whole: bool) -> None:
    query = "SELECT key FROM temp.named WHERE key NOT IN (SELECT key FROM payloads)"
    if not is_whole:
        query += " AND key NOT IN lacking"
    if missing := reading.select_keys(connection, f"{query} LIMIT 1", ()):
        raise Damaged(f"the payload of message {missing[0]} is missing")


def _require_no_other_payloads(connection: sqlite3.Connection) -> None:
    query = "SELECT key FROM payloads WHERE key NOT IN temp.named LIMIT 1"
    if unnamed := reading.select_keys(connection, query, ()):
        raise Damaged(f"it holds payload {unnamed[0]}, which belongs to no message")


def _require_sound_pages(connection: sqlite3.Connection) -> None:
    [(finding,)] = connection.execute("PRAGMA main.quick_check(1)")
    if finding != "ok":
        raise Damaged(" ".join(finding.split()))
