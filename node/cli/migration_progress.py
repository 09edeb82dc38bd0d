"""What `quorumq migrate` says while it moves messages, and at the end."""

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence

import click

from quorumq.client.messages import Counts
from quorumq.client.terminal import escaped
from quorumq.cluster.errors import CannotRun
from quorumq.node.cli.definitions import say
from quorumq.node.moving_in.denials import listed
from quorumq.node.moving_in.queue_mover import Migration, QueueMover
from quorumq.node.moving_in.source import SourceError, Trouble

SHOW_S = 5.0
REMIND_S = 60.0  # a problem is shown again, or it would scroll away
_HICCUP_S = 2.0  # a failure that passes this soon is not shown
_REFUSED_SHOWN_MAX = 20
_EMPTY, _MOVING_AGAIN = "It is empty at the source.", "It is moving again."
_HELD_UP = "Its messages wait for an answer from the cluster or the source."


def in_words(counts: Counts) -> str:
    return f"{counts.visible:,} visible, {counts.in_flight:,} in flight, {counts.delayed:,} delayed"


class Progress:
    """Only what has changed is shown, as lines that suit a log as well as a terminal."""

    def __init__(self, migration: Migration, queues: Sequence[QueueMover], are_all: bool) -> None:
        self._migration, self._queues = migration, queues
        self._are_all, self._remind_s = are_all, time.monotonic() + REMIND_S
        self._due_s = time.monotonic() + 1
        self._moved = {queue.name: 0 for queue in queues}
        self._states = {queue.name: "" for queue in queues}
        self._refused: set[str] = set()
        self._was_empty = False

    def show(self) -> None:
        if time.monotonic() < self._due_s:
            return
        self._due_s = time.monotonic() + SHOW_S
        self._show_moved()
        _tell(_grouped(self._changes_of_state()))
        for message_id, (name, reason) in self._migration.refused.copy().items():
            if message_id not in self._refused:
                self._refused.add(message_id)
                _tell([f"{name}: Message {message_id} cannot come. {reason}"])
        if self._is_empty() and not self._was_empty:
            _tell([self._emptiness("is empty now")])
        self._was_empty = self._is_empty()

    def show_totals(self) -> None:
        self._show_moved()
        click.echo(f"Messages moved: {sum(queue.moved for queue in self._queues):,}")

    def conclude(self) -> None:
        """Say what is left, and fail if any of that needs more than another run."""
        present = [each for each in self._queues if not _is_deleted(each)]
        holding = [each for each in present if any(each.emptiness.counts)]
        say(f"Still at the source in {q.name}: {in_words(q.emptiness.counts)}" for q in holding)
        say(_grouped((each.name, text) for each in self._queues if (text := _problem_of(each))))
        lag_s = self._migration.counter_lag_s
        recently = time.monotonic() - max(lag_s, SHOW_S)
        if self._is_empty():
            say([self._emptiness("is empty")])
        elif fed := [q.name for q in present if (q.emptiness.last_new_at or recently) > recently]:
            say([f"New messages still arrive in {listed(fed)}. They need another run."])
        elif holding or any(map(_problem_of, present)):
            say(["Those need another run."])
        else:
            say([f"The source shows nothing, but its counters may lag {lag_s} s. Run it again."])

        refused = self._migration.refused
        for message_id, (name, reason) in list(refused.items())[:_REFUSED_SHOWN_MAX]:
            say([f"{name}: Message {message_id} cannot come. {reason}"])
        if refused:
            raise CannotRun(
                f"Messages that were left at the source: {len(refused):,}. On a FIFO queue, so was "
                "the rest of their group."
            )
        if twice := {q.name: count for q in present if (count := q.copied_but_not_deleted)}:
            raise CannotRun(
                f"Messages that were copied, but could not be deleted from {listed(twice)} at the "
                f"source: {sum(twice.values()):,}. Another run may copy them again."
            )
        if stuck := [each.name for each in present if _problem_of(each)]:
            raise CannotRun(f"These queues could not be emptied: {listed(stuck)}.")

    def _emptiness(self, is_empty: str) -> str:
        of_the_chosen = f"Each chosen queue {is_empty}."
        try:
            if not self._are_all:
                return of_the_chosen
            new = self._migration.source.queue_urls().keys() - self._moved.keys()
        except SourceError:
            return of_the_chosen
        if new:
            return f"{of_the_chosen} The source has new queues, for another run: {listed(new)}."
        return f"The source {is_empty}."

    def _is_empty(self) -> bool:
        return all(
            _is_deleted(each) or (each.emptiness.is_empty and not _problem_of(each))
            for each in self._queues
        )

    def _show_moved(self) -> None:
        for queue in self._queues:
            if (moved := queue.moved) != self._moved[queue.name]:
                self._moved[queue.name], left = moved, sum(queue.emptiness.counts)
                _tell([f"{queue.name}: {moved:,} moved, and the source last counted {left:,}"])

    def _changes_of_state(self) -> Iterable[tuple[str, str]]:
        if is_reminder := time.monotonic() >= self._remind_s:
            self._remind_s = time.monotonic() + REMIND_S
        for queue in self._queues:
            before = self._states[queue.name]
            state = _problem_of(queue) or (_EMPTY if queue.emptiness.is_empty else "")
            self._states[queue.name] = state
            is_news = state != before and (state or before != _EMPTY)
            if is_news or (is_reminder and state not in ("", _EMPTY) and not _is_deleted(queue)):
                yield queue.name, state or _MOVING_AGAIN


def _problem_of(queue: QueueMover) -> str:
    if (problem := queue.problem) is None:
        since_s = queue.in_hand_since_s
        return _HELD_UP if since_s and time.monotonic() - since_s > SHOW_S else ""
    is_hiccup = problem.cause is Trouble.PASSING and time.monotonic() - problem.since_s < _HICCUP_S
    return "" if is_hiccup else problem.text


def _is_deleted(queue: QueueMover) -> bool:
    return (problem := queue.problem) is not None and problem.cause is Trouble.GONE


def _grouped(states: Iterable[tuple[str, str]]) -> list[str]:
    """An outage is one line, rather than one for each queue."""
    names_by_state: defaultdict[str, list[str]] = defaultdict(list)
    for name, state in states:
        names_by_state[state].append(name)
    return [f"{', '.join(names)}: {state}" for state, names in names_by_state.items()]


def _tell(lines: Iterable[str]) -> None:
    for line in lines:
        click.echo(escaped(line), err=True)
