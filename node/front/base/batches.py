"""What the three batch actions share: rules for the whole, and a result for each entry."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol, TypeVar

from quorumq.node.front.base.names import SHORT_ID
from quorumq.node.front.errors import ApiError, Kind, from_refusal, shown
from quorumq.node.queues import limits
from quorumq.node.queues.replies import Refused


class Entry(Protocol):
    id: str | None


E = TypeVar("E", bound=Entry)
T = TypeVar("T")
Result = dict[str, Any]


def checked_entries(action: str, entries: list[E] | None) -> list[E]:
    if not entries:
        message = f"There should be at least one {action}RequestEntry in the request."
        raise ApiError(Kind.EMPTY_BATCH, message)
    if len(entries) > limits.BATCH_ENTRIES_MAX:
        raise ApiError(
            Kind.TOO_MANY_ENTRIES,
            f"Maximum number of entries per request are {limits.BATCH_ENTRIES_MAX}. You have "
            f"sent {len(entries)}.",
        )
    ids = [entry.id or "" for entry in entries]
    for entry_id in ids:
        if not SHORT_ID.fullmatch(entry_id):
            raise ApiError(
                Kind.BAD_ENTRY_ID,
                "A batch entry id can only contain alphanumeric characters, hyphens and "
                f"underscores. It can be at most 80 letters long. '{shown(entry_id)}' is not one.",
            )
    if len(set(ids)) < len(ids):
        repeated = next(entry_id for entry_id in ids if ids.count(entry_id) > 1)
        raise ApiError(Kind.IDS_NOT_DISTINCT, f"Id {repeated} repeated.")
    return entries


def prepare_each(
    entries: Iterable[E], prepare: Callable[[E], T]
) -> tuple[list[E], list[T], list[Result]]:
    """The entries that passed, what was prepared from them, and the failures."""
    passed, prepared, failed = [], [], []
    for entry in entries:
        try:
            prepared.append(prepare(entry))
            passed.append(entry)
        except ApiError as error:
            failed.append(_failure(entry, error))
    return passed, prepared, failed


def batch_result(
    entries: Sequence[Entry], outcomes: Iterable[Result | int | Refused], failed: list[Result]
) -> Result:
    successful = []
    for entry, outcome in zip(entries, outcomes, strict=True):
        if isinstance(outcome, dict):
            successful.append({"Id": entry.id, **outcome})
        elif isinstance(outcome, Refused):
            failed.append(_failure(entry, from_refusal(outcome, in_batch=True)))
        else:
            successful.append({"Id": entry.id})
    return without_empty({"Successful": successful, "Failed": failed})


def without_empty(result: Result) -> Result:
    """SQS leaves empty collections out, even where its model requires them."""
    return {name: value for name, value in result.items() if value}


def _failure(entry: Entry, error: ApiError) -> Result:
    return {"Id": entry.id, "SenderFault": True, "Code": error.kind.code, "Message": error.message}
