"""What SQS's three batch actions share: each entry succeeds or fails by itself."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from quorumq.node.front.base.batches import Entry, check_count, check_form_of_ids, repeated_id
from quorumq.node.front.base.results import Result, without_empty
from quorumq.node.front.errors import ApiError, Kind, from_refusal
from quorumq.node.queues.replies import Refused

E = TypeVar("E", bound=Entry)
T = TypeVar("T")


def checked_entries(action: str, given: list[E] | None) -> list[E]:
    entries = given or []
    check_count(action, entries)
    check_form_of_ids(entries)
    if repeated := repeated_id(entries):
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


def _failure(entry: Entry, error: ApiError) -> Result:
    return {"Id": entry.id, "SenderFault": True, "Code": error.kind.code, "Message": error.message}
