"""A queue's pauses, which do not count toward the retention of its messages.

No message changes when a pause ends. The queue remembers when it was paused, and a message's
*counted age* is the uptime since its birth without those stretches.
"""

from collections.abc import Iterator

from quorumq.node.queues.rows import QueueRow

PAST_PAUSES_MAX = 32


def counted_age_ms(row: QueueRow, born_ms: int, uptime_ms: int) -> int:
    paused_ms = sum(
        end_ms - max(start_ms, born_ms)
        for start_ms, end_ms in _latest_first(row, uptime_ms)
        if end_ms > born_ms
    )
    return uptime_ms - born_ms - paused_ms


def last_birth_ms(row: QueueRow, age_ms: int, uptime_ms: int) -> int:
    """The latest birth that gives a message this counted age."""
    born_ms = uptime_ms - age_ms
    for start_ms, end_ms in _latest_first(row, uptime_ms):
        if end_ms <= born_ms:
            break
        born_ms -= end_ms - start_ms
    return born_ms


def end(row: QueueRow, uptime_ms: int, oldest_born_ms: int | None) -> None:
    """End the present pause, and forget those that no message has lived through."""
    assert row.pause
    pauses = [*row.past_pauses, (row.pause.began_uptime_ms, uptime_ms)]
    needed_after_ms = uptime_ms if oldest_born_ms is None else oldest_born_ms
    row.pause, row.past_pauses = None, [each for each in pauses if each[1] > needed_after_ms]
    if len(row.past_pauses) > PAST_PAUSES_MAX:
        _join_closest(row.past_pauses)


def _join_closest(pauses: list[tuple[int, int]]) -> None:
    """Move a pause forward to meet the next. That can only make a message stay longer."""
    at = min(range(len(pauses) - 1), key=lambda each: pauses[each + 1][0] - pauses[each][1])
    (start_ms, end_ms), (next_start_ms, next_end_ms) = pauses[at : at + 2]
    pauses[at : at + 2] = [(next_start_ms - (end_ms - start_ms), next_end_ms)]


def _latest_first(row: QueueRow, uptime_ms: int) -> Iterator[tuple[int, int]]:
    if row.pause:
        yield row.pause.began_uptime_ms, uptime_ms
    yield from reversed(row.past_pauses)
