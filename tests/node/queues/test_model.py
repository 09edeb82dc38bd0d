"""Random commands against the machine, a reference model, and a copy that keeps being restored.

MODEL_SEEDS=1000 runs more of them.
"""

import os
from collections import Counter
from contextlib import closing
from copy import deepcopy
from math import inf

import msgspec
import pytest
from msgspec.structs import replace

from quorumq.node.core.memory import estimate_bytes
from quorumq.node.queues import commands as c
from quorumq.node.queues import limits, shares
from quorumq.node.queues.containers import sorted_list, sorted_records
from quorumq.node.queues.machine import VERSION, apply, decode_call, encode_call
from quorumq.node.queues.replies import Again, Done, Published, Received, Refused, Results
from quorumq.node.queues.rows import UNBORN, Message, WaitingPage
from quorumq.node.queues.state import backlog as backlog_module
from quorumq.node.queues.state import lanes, message_table, waiting
from quorumq.node.queues.state.queue_state import QueueState
from quorumq.node.storage import database, store
from support.queue_machine import WALL_MS, ClockedQueues, receipts_in
from support.queue_model import KeyTable, Model, Task
from support.random_commands import Commands, places_in

SEEDS = int(os.environ.get("MODEL_SEEDS", 10))
ENTRIES = 700
UPGRADED_AT_ENTRY = 200


class Restored:
    """A node that checkpoints, and now and then starts again from its checkpoint."""

    def __init__(self, folder):
        self.state, self.store = QueueState(), store.Store(folder, sync_folder=lambda: None)
        self.store.create(b"")

    def checkpoint(self, restart):
        self.store.freeze(b"", self.state.tracker.take_changes())()
        self.store.saved()
        if restart:
            _, self.state = self.store.load()

    def stored_payloads(self):
        with closing(database.connect(self.store.path, "ro")) as connection:
            return dict(connection.execute("SELECT key, value FROM payloads"))

    def close(self):
        self.store.close()


def payload_keys(rows):
    keys = []
    for row in rows:
        if isinstance(row, Message):
            keys.append(row.payload_key)
        elif isinstance(row, WaitingPage):
            messages = waiting.layout_of(row).iter_unpack(row.data)
            keys += [shares.stored_key(fields[waiting.PAYLOAD]) for fields in messages]
    return sorted(keys)


def assert_each_payload_is_counted(state):
    counts = dict.fromkeys(state.tracker.payloads, 1) | state.tracker.share_counts
    assert counts == Counter(payload_keys(state.rows()))


class Referee:
    """Compares the machine with the model, learning which number stands for which object."""

    def __init__(self):
        self.model, self.handles, self.tasks, self.identities = Model(), {}, {}, {}
        self.key_tables = {c.UNCHECKED: None, 0: self.model.access_keys}  # by revision
        self.messages = {}  # by place

    def note_upgrade(self, state):
        """The keys stay as they are, but no call that they allowed before may apply."""
        self.model.access_keys = KeyTable(self.model.access_keys.sealed)
        assert state.access.revision not in self.key_tables
        self.key_tables[state.access.revision] = self.model.access_keys

    def check(self, state, call, reply):
        self.model.move_clocks(state.time.now_ms, state.time.uptime_ms)
        if call.command == c.Refresh(""):
            return
        if isinstance(call.command, c.TopicCommand) and reply == Again():
            self._check_queues(state)  # test_topics.py says when it must be outdated
            return
        self.model.version = state.version
        allowed_by = self.key_tables[call.access_revision]
        expected = self.model.apply(
            self._translated(call.command), call.id, call.attempt, allowed_by
        )
        match reply:
            case Again():
                assert expected == "AGAIN"
            case Done() if isinstance(expected, KeyTable):
                assert self.key_tables.setdefault(reply.value, expected) == expected
            case Refused():
                assert reply.error.name == expected
            case Done() if isinstance(expected, Task):
                assert self.tasks.setdefault(reply.value, expected) is expected
            case Published():
                assert [message_id for message_id, _ in reply.items] == expected
            case Done():
                assert isinstance(call.command, c.PutSubscription) or reply.value == expected
            case Results() if isinstance(call.command, c.Send | c.MoveMessages):
                for number, message in zip(reply.items, expected, strict=True):
                    if isinstance(number, Refused):
                        assert number.error.name == message
                        continue
                    assert self.identities.setdefault(number, message.identity) == message.identity
            case Results():
                assert [item and item.error.name for item in reply.items] == expected
            case _:
                self._check_received(state, call.command.queue, reply, expected)
        self._check_queues(state)

    def check_contents(self, state):
        assert state.access.sealed == self.model.access_keys.sealed
        last_used = {key: WALL_MS + at for key, at in self.model.last_used.items()}
        assert state.access.last_used_wall_ms == last_used
        assert state.topics.by_name.keys() == self.model.topics.keys()
        for name, topic in state.topics.by_name.items():
            subscriptions = {queue: row.attributes for queue, row in topic.subscriptions.items()}
            assert subscriptions == self.model.topics[name].subscriptions
            assert topic.row.totals.undeliverable == self.model.topics[name].undeliverable
        for name, queue in state.queues.items():
            stored = [state.tracker.payloads[key] for key in payload_keys(queue.backlog.rows())]
            assert sorted(stored) == sorted(each.body for each in self.model.queues[name].messages)
            ages = {each.age_ms for each in self.model.queues[name].messages} - {None}
            born_ms = queue.backlog.oldest_born_ms()
            if ages:
                assert queue.counted_age_ms(born_ms, state.time) == max(ages)
            else:
                assert born_ms == (UNBORN if queue.backlog.size else None)

    def _translated(self, command):
        match command:
            case c.Delete() | c.Unreceive():
                return replace(command, receipts=[self.handles[each] for each in command.receipts])
            case c.ChangeVisibility():
                changes = [(self.handles[each], seconds) for each, seconds in command.changes]
                unstarted = [self.handles[each] for each in command.unstarted]
                return replace(command, changes=changes, unstarted=unstarted)
            case c.RemoveMessages() | c.MoveMessages():
                return replace(
                    command, addresses=[self.messages[each] for each in command.addresses]
                )
            case c.CancelMove():
                return replace(command, task=self.tasks[command.task])
        return command

    def _check_received(self, state, name, reply, handles):
        for receipt, got, handle in zip(receipts_in(reply), reply.messages, handles, strict=True):
            wanted = handle.message
            assert self.handles.setdefault(receipt, handle) == handle
            assert self.identities.setdefault(got.identity, wanted.identity) == wanted.identity
            assert state.tracker.payloads[got.payload_key] == wanted.body
            assert state.queues[name].backlog.group_of(got) == wanted.group
            assert (got.receive_count, got.source) == (wanted.receives, wanted.source)
            assert got.sent_wall_ms == WALL_MS + wanted.sent_ms
            assert got.first_received_wall_ms == WALL_MS + wanted.first_received_ms

    def _check_queues(self, state):
        assert list(state.queues) == list(self.model.queues)
        for name, wanted in self.model.queues.items():
            backlog, tasks = state.queues[name].backlog, state.queues[name].row.tasks
            assert Counter(each.state for each in wanted.messages) == Counter(
                {
                    "ready": backlog.available,
                    "in flight": backlog.in_flight,
                    "delayed": backlog.delayed - backlog.backing_off,
                    "backing off": backlog.backing_off,
                }
            )
            assert backlog.bytes == sum(each.size for each in wanted.messages)
            totals = state.queues[name].row.totals
            assert (totals.expired, totals.over_limit) == (wanted.expired, wanted.over_limit)
            assert bool(state.queues[name].row.pause) == bool(wanted.paused_until_ms)
            assert state.queues[name].row.tags == wanted.tags
            self.messages.update(zip(places_in(backlog), wanted.messages, strict=True))
            sources = [each for each in state.queues.values() if each.dead_letter_queue == name]
            assert list(state.index.dead_letter_sources(name)) == sorted(q.name for q in sources)
            self._check_timer(state, state.queues[name], wanted)
            assert [(each.status, each.moved, each.to_move) for each in tasks] == [
                (each.status, each.moved, each.to_move) for each in wanted.tasks[::-1][:10]
            ]

    def _check_timer(self, state, queue, wanted):
        """The leader may be woken too early, but never too late."""
        due_ms = queue.next_due_ms(state.time) or inf
        assert due_ms <= (wanted.paused_until_ms or inf)
        assert due_ms == inf or wanted.messages or wanted.paused_until_ms
        for each in wanted.messages:
            if each.age_ms is not None and not wanted.paused_until_ms:
                assert due_ms <= state.time.now_ms + queue.retention_ms - each.age_ms
            delay_ms = queue.fifo_delay_ms if each.state == "delayed" else 0
            assert each.state == "ready" or due_ms <= each.visible_ms + delay_ms


@pytest.fixture(autouse=True)
def small_indexes(seed, monkeypatch):
    """With odd seeds, messages go cold and chunks split as they otherwise do only in thousands."""
    if seed % 2:
        for module in message_table, backlog_module:
            monkeypatch.setattr(module, "HOT_MAX", seed % 8 - 1)
        monkeypatch.setattr(lanes, "UNAGED_MAX", 1)
        monkeypatch.setattr(sorted_list, "_CHUNK_MAX", 2)
        monkeypatch.setattr(sorted_records, "_CHUNK_BYTES", 130)


def run(seed, folder, referee=None):
    """Return how often each kind of reply came."""
    commands, live, seen = Commands(seed), ClockedQueues(), Counter()
    live.advance(seconds=10**7)  # no dead letter is then born before the start of uptime
    with closing(Restored(folder)) as copy:
        for entry in range(1, ENTRIES + 1):
            commands.pass_time(live)
            live.version = 1 if entry < UPGRADED_AT_ENTRY else VERSION
            live.state.begin(live.stamp, live.version)
            copy.state.begin(live.stamp, live.version)
            if referee and entry == UPGRADED_AT_ENTRY:
                referee.note_upgrade(live.state)
            calls = [commands.call(live.state) for _ in range(commands.random.randint(1, 4))]
            for call in calls + [c.Call(c.Refresh(""))] * (commands.random.random() < 0.05):
                reply = apply(live.state, decode_call(encode_call(call)))
                copied = apply(copy.state, decode_call(encode_call(call)))
                assert msgspec.to_builtins(copied) == msgspec.to_builtins(reply)
                if referee:
                    referee.check(live.state, call, reply)
                commands.note(call.command, reply)
                seen[type(reply)] += call.access_revision in (
                    c.UNCHECKED,
                    live.state.access.revision,
                )
                seen["held back"] += isinstance(reply, Received) and bool(reply.held_back_by)
                seen["delivered"] += isinstance(reply, Received) and len(reply.messages)

            if commands.random.random() < 0.04 or entry == ENTRIES:
                copy.checkpoint(restart=commands.random.random() < 0.7)
                assert copy.state.digest() == live.state.digest()
                loaded = QueueState(sorted(deepcopy(list(live.state.rows())), key=lambda r: r.key))
                assert estimate_bytes(live.state) == estimate_bytes(loaded)
                # The live machine never checkpoints, so its tracker has every payload.
                assert copy.stored_payloads() == live.state.tracker.payloads
                assert_each_payload_is_counted(live.state)
                if referee:
                    referee.check_contents(live.state)

    while live.state.discarded:
        live.run(c.Refresh(""))
    assert_each_payload_is_counted(live.state)
    return seen


@pytest.mark.parametrize("seed", range(SEEDS))
def test_the_machine_the_model_and_a_restored_copy_agree(seed, tmp_path):
    seen = run(seed, tmp_path, Referee())
    assert seen["delivered"] > 100
    assert seen[Published] > 20
    assert seen["held back"] > 0


@pytest.mark.parametrize("seed", range(SEEDS // 2))
def test_a_restored_copy_agrees_when_bulk_work_is_cut_short(seed, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "STEPS_PER_ENTRY", 5)
    monkeypatch.setattr(limits, "STEPS_PER_COMMAND_MIN", 2)
    seen = run(seed, tmp_path)
    assert seen[Again] > 0
