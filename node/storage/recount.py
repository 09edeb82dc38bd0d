"""The second opinion on a checkpoint whose sums do not add up. It relies on none of them."""

import sqlite3

from quorumq.cluster.errors import Damaged
from quorumq.node.storage import named_payloads, reading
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
    if errors.state and stored.row_count not in (reading.UNCOUNTED, row_count):
        raise Damaged(f"its state has {row_count:,} rows, and should have {stored.row_count:,}")
    if any(errors):
        _require_no_other_payloads(connection)
        _require_sound_pages(connection)
    return errors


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
