"""The rules for a batch as a whole. SQS and SNS check them in different orders."""

from collections.abc import Sequence
from typing import Protocol

from quorumq.node.front.base.names import SHORT_ID
from quorumq.node.front.errors import ApiError, Kind, shown
from quorumq.node.queues import limits


class Entry(Protocol):
    id: str | None


def check_count(action: str, entries: Sequence[Entry]) -> None:
    if not entries:
        message = f"There should be at least one {action}RequestEntry in the request."
        raise ApiError(Kind.EMPTY_BATCH, message)
    if len(entries) > limits.BATCH_ENTRIES_MAX:
        raise ApiError(
            Kind.TOO_MANY_ENTRIES,
            f"Maximum number of entries per request are {limits.BATCH_ENTRIES_MAX}. You have "
            f"sent {len(entries)}.",
        )


def check_form_of_ids(entries: Sequence[Entry]) -> None:
    for entry in entries:
        if not SHORT_ID.fullmatch(entry_id := entry.id or ""):
            raise ApiError(
                Kind.BAD_ENTRY_ID,
                "A batch entry id can only contain alphanumeric characters, hyphens and "
                f"underscores. It can be at most 80 letters long. '{shown(entry_id)}' is not one.",
            )


def repeated_id(entries: Sequence[Entry]) -> str | None:
    ids = [entry.id or "" for entry in entries]
    if len(set(ids)) == len(ids):
        return None
    return next(each for each in ids if ids.count(each) > 1)
