"""Random commands against the machine, a reference model, and a copy that keeps being restored.

MODEL_SEEDS=1000 runs more of them.
"""

import os
import random
from collections import Counter, defaultdict
from contextlib import closing

import msgspec
import pytest
from msgspec.structs import replace

from quorumq.node.queues import backlog as backlog_module
from quorumq.node.queues import commands as c
from quorumq.node.queues import lanes, limits, message_table, shares, sorted_list, sorted_records
from quorumq.node.queues.machine import VERSION, apply, decode_call, encode_call
from quorumq.node.queues.replies import Again, Done, Published, Received, Refused, Results
from quorumq.node.queues.rows import Message, WaitingPage
from quorumq.node.queues.state import QueueState
from quorumq.node.storage import database, store
from support.protocols import redrive_to
from support.queue_machine import WALL_MS, ClockedQueues, new_message, receipts_in
from support.queue_model import KeyTable, Model, Task

SEEDS = int(os.environ.get("MODEL_SEEDS", 10))
ENTRIES = 700
UPGRADED_AT_ENTRY = 200
NAMES = ["a", "b", "c", "a.fifo", "b.fifo"]


def places_in(backlog):
    messages = backlog.messages.first_after(0, backlog.size)
    for group in backlog.groups():
        messages += backlog.waiting_after(group, 0)
    return sorted((message.key, backlog.group_of(message)) for message in messages)


class Commands:
    """Makes up calls, reusing the receipts, tasks and call ids of earlier ones."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.receipts, self.tasks = defaultdict(list), defaultdict(list)
        self.recent_calls, self.places, self.bodies = [], [], 0
        self.access_revisions = [0]
        self.groups = ["g", "h", "i", "j"][: self.random.randint(1, 4)]

    def pass_time(self, clock):
        pauses = {0: 50, 1: 10, 250: 20, 1000: 20, 5000: 10, 30_000: 3, 200_000: 1, 43_199_000: 0.1}
        [ms] = self.random.choices(list(pauses), pauses.values())
        clock.advance(ms=ms, outage=self.random.random() < 0.2)
        self.recent_calls = [each for each in self.recent_calls if clock.now_ms < each[0] + 120_000]

    def call(self, state):
        self.state = state
        call = self._new_or_repeated(state.time.now_ms, state.version)
        revisions = [c.UNCHECKED, *self.access_revisions[-2:], *self.access_revisions[-1:] * 20]
        return replace(call, access_revision=self.random.choice(revisions))

    def _new_or_repeated(self, now_ms, version):
        if self.recent_calls and self.random.random() < 0.1:
            _, call = self.random.choice(self.recent_calls[-8:])
            return replace(call, attempt=self.random.choice([0, 1, 2]))
        call = c.Call(self._command(self.random.choice(NAMES)))
        if version >= 2 and self.random.random() < 0.03:
            used = c.NoteKeysUsed("", self.random.sample([b"a", b"b", b"c"], 2))
            call.command = self.random.choice([used, c.SetAccessKeys("", self.random.randbytes(8))])
        elif version >= 2 and self.random.random() < 0.15:
            call.command = self._on_a_topic(self.random.choice(["t", "t.fifo"]))
        elif version >= 2 and self.random.random() < 0.12:
            call.command = self._by_hand(self.random.choice(NAMES))
        if self.random.random() < 0.5 and not isinstance(call.command, c.Refresh | c.Unreceive):
            call.id, call.attempt = self.random.randbytes(16), self.random.choice([0, 1, 2])
            self.recent_calls.append((now_ms, call))
        return call

    def note(self, command, reply):
        if isinstance(reply, Received):
            self.receipts[command.queue] += receipts_in(reply)
        elif isinstance(command, c.StartMove) and isinstance(reply, Done):
            self.tasks[command.queue].append(reply.value)
        elif isinstance(command, c.SetAccessKeys) and isinstance(reply, Done):
            self.access_revisions = sorted({*self.access_revisions, reply.value})

    def _command(self, name):
        pick, tasks = self.random.choice, self.tasks[name][-2:]
        weights = {
            c.Send: 20, c.Receive: 25, c.Delete: 8, c.ChangeVisibility: 8, c.Unreceive: 4,
            c.Refresh: 15, c.CreateQueue: 4, c.SetAttributes: 5, c.StartMove: 4,
            c.CancelMove: bool(tasks), c.PurgeQueue: 0.4, c.DeleteQueue: 0.3,
        }  # fmt: skip
        [kind] = self.random.choices(list(weights), weights.values())
        arguments = {
            c.Send: lambda: [[self._message(name) for _ in range(pick([1, 1, 3, 10]))]],
            c.Receive: lambda: [
                pick([1, 2, 10]), pick([None, None, 0, 1, 600]), 0, pick(["", "", "x", "y"])
            ],
            c.Delete: lambda: [self._receipts(name)],
            c.Unreceive: lambda: [self._receipts(name)],
            c.ChangeVisibility: lambda: self._visibility_changes(name),
            c.CreateQueue: lambda: [self._attributes(name), {}],
            c.SetAttributes: lambda: [self._attributes(name)],
            c.StartMove: lambda: [pick(["", "", *NAMES]), pick([None, 1, 20]), None],
            c.CancelMove: lambda: [pick(tasks)],
        }  # fmt: skip
        return kind(name, *arguments.get(kind, list)())

    def _by_hand(self, name):
        pick, queue = self.random.choice, self.state.queues.get(name)
        self.places += places_in(queue.backlog) if queue else []
        places = self.random.sample(self.places[-30:], min(len(self.places), pick([1, 4])))
        attributes, target_attributes = self._attributes(name), None
        if self.random.random() < 0.3:
            alike = [each for each in NAMES if each != name and each[1:] == name[1:]]
            attributes["RedrivePolicy"], target_attributes = redrive_to(pick(alike), 2), {}
        tags = {pick("xy"): pick(["1", "2", None])}
        return pick(
            [
                c.RemoveMessages(name, places),
                c.MoveMessages(name, places, pick(["", "", *NAMES]), None),
                c.SendUnlessDuplicate(name, [self._message(name)]),
                c.SaveQueue(name, self.random.random() < 0.3, attributes, tags, target_attributes),
            ]
        )

    def _on_a_topic(self, name):
        pick, chance = self.random.choice, self.random.random()
        if (topic := self.state.topics.by_name.get(name)) is None:
            return c.PutTopic("", name, 0, {}, {})
        queues = NAMES if name.endswith(".fifo") else NAMES[:3]
        about, queue = ("", name, topic.row.settings_revision), pick(queues)
        replaces = row.revision if (row := topic.subscriptions.get(queue)) else 0
        if chance < 0.02:
            return c.DeleteTopic(*about)
        if chance < 0.07:
            return c.Unsubscribe(*about, queue, replaces)
        if chance < 0.3:
            attributes = {"FilterPolicy": str(chance)}
            return c.PutSubscription(
                *about, queue, replaces, pick(["", *queues]), "", attributes, "", ""
            )
        targets = [
            c.Target(row.queue, row.dead_letter_queue, self.random.random() < 0.1)
            for row in topic.subscriptions.values()
        ]
        messages = []
        for new in [self._message(name) for _ in range(pick([1, 3]))]:
            fields = new.group, new.deduplication * name.endswith(".fifo"), new.payload, targets
            messages.append(c.NewPublication(self.random.randbytes(16), new.size, *fields))
        return c.Publish("", name, topic.row.revision, messages)

    def _message(self, name):
        pick = self.random.choice
        self.bodies += 1
        body = b"%d" % self.bodies
        if name.endswith(".fifo"):
            return new_message(body, pick(self.groups), None, pick([body, body, b"x", b"y"]))
        return new_message(
            body, pick(["", *self.groups]), pick([None, None, None, None, 0, 1, 40, 1000])
        )

    def _receipts(self, name):
        source = name if self.random.random() < 0.95 else self.random.choice(NAMES)
        known = self.receipts[source][-self.random.choice([3, 10, 100]) :]
        return self.random.choices(known, k=self.random.randint(1, 5)) if known else []

    def _visibility_changes(self, name):
        receipts = self._receipts(name)
        changes = [(each, self.random.choice([0, 0, 1, 60, 43_200])) for each in receipts]
        return [changes, [each for each in receipts if self.random.random() < 0.3]]

    def _attributes(self, name):
        choices = {
            "DelaySeconds": ["0", "0", "5"],
            "MessageRetentionPeriod": ["60", "300", "345600"],
            "VisibilityTimeout": ["0", "2", "30"],
            "RedrivePolicy": ["", *(redrive_to(each, count) for each in NAMES for count in (1, 3))],
        }
        if name.endswith(".fifo"):
            choices["DeduplicationScope"] = ["queue", "messageGroup"]
        elif self.state.version >= 2:
            choices["MaximumDelaySeconds"] = ["", "900", "2000"]
        chosen = [key for key in choices if self.random.random() < 0.4]
        return {key: self.random.choice(choices[key]) for key in chosen}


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
            keys += map(shares.stored_key, memoryview(bytes(row.data)).cast("q")[1::5])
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

    def check(self, state, call, reply):
        if call.command == c.Refresh(""):
            return
        if isinstance(call.command, c.TopicCommand) and reply == Again():
            self._check_queues(state)  # test_topics.py says when it must be outdated
            return
        self.model.now_ms, self.model.uptime_ms = state.time.now_ms, state.time.uptime_ms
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
            births = [each.born_ms for each in self.model.queues[name].messages]
            assert queue.backlog.oldest_born_ms() == min(births, default=None)

    def _translated(self, command):
        match command:
            case c.Delete() | c.Unreceive():
                return replace(command, receipts=[self.handles[each] for each in command.receipts])
            case c.ChangeVisibility():
                changes = [(self.handles[each], seconds) for each, seconds in command.changes]
                unstarted = [self.handles[each] for each in command.unstarted]
                return replace(command, changes=changes, unstarted=unstarted)
            case c.RemoveMessages() | c.MoveMessages():
                return replace(command, places=[self.messages[each] for each in command.places])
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
            counts = [len(wanted.those(each)) for each in ("ready", "in flight", "delayed")]
            assert [backlog.available, backlog.in_flight, backlog.delayed] == counts
            assert state.queues[name].row.totals.expired == wanted.expired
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
        due_ms, time = queue.next_due_ms(state.time), state.time
        assert (due_ms is None) == (not wanted.messages)
        for each in wanted.messages:
            assert due_ms <= time.now_ms + each.born_ms + queue.retention_ms - time.uptime_ms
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
    with closing(Restored(folder)) as copy:
        for entry in range(1, ENTRIES + 1):
            commands.pass_time(live)
            live.version = 1 if entry < UPGRADED_AT_ENTRY else VERSION
            live.state.begin(live.stamp, live.version)
            copy.state.begin(live.stamp, live.version)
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
                seen["delivered"] += isinstance(reply, Received) and len(reply.messages)

            if commands.random.random() < 0.04 or entry == ENTRIES:
                copy.checkpoint(restart=commands.random.random() < 0.7)
                assert copy.state.digest() == live.state.digest()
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


@pytest.mark.parametrize("seed", range(SEEDS // 2))
def test_a_restored_copy_agrees_when_bulk_work_is_cut_short(seed, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "STEPS_PER_ENTRY", 5)
    monkeypatch.setattr(limits, "STEPS_PER_COMMAND_MIN", 2)
    seen = run(seed, tmp_path)
    assert seen[Again] > 0
