"""The real store under every kind of command, beside a replica that never stops.

Between entries it is scrubbed, checkpointed, restarted and given snapshots. STORE_SEEDS=500 runs
more seeds.
"""

import os
from collections import Counter
from contextlib import closing
from random import Random
from typing import get_args

import msgspec
import pytest

from quorumq.cluster.entries import Position
from quorumq.node.core.memory import estimate_bytes
from quorumq.node.core.replicated import ReplicatedQueues
from quorumq.node.queues import commands as c
from quorumq.node.queues.machine import VERSION, apply, decode_call, encode_call
from quorumq.node.queues.rows import encode_row
from quorumq.node.storage import reading
from quorumq.node.storage.store import Store
from support.queue_machine import ClockedQueues
from support.random_commands import NAMES, Commands

SEEDS = int(os.environ.get("STORE_SEEDS", 6))
ENTRIES = 1200
UPGRADED_AT_ENTRY = 50


class EveryCommand(Commands):
    """With those that the reference model has no need to know."""

    def call(self, state):
        if self.random.random() > 0.05:
            return super().call(state)
        pick, some_bytes = self.random.choice, self.random.randbytes(8)
        name, label = pick(NAMES), pick("xy")
        commands = [
            c.InstallSealingKeys("", some_bytes, state.tracker.header.wrapped_sealing_keys),
            c.InstallSigningKey("", some_bytes),
            c.SetTags(name, {label: pick(["1", "22", None])}),
            c.AddPermission(name, "policy", {"Sid": label}),
            c.RemovePermission(name, label),
            c.RemoveMessage(name, *pick(self.places[-30:] or [(1, "")])),
        ]
        return c.Call(pick([each for each in commands if each.since <= state.version]))


class Replica:
    def __init__(self, folder, log):
        folder.mkdir()
        self._folder, self._log = folder, log
        self.queues = self._new_process()
        self.queues.create(Position(0, 0, (), ClockedQueues().stamp))
        self.applied = 0

    @property
    def store(self):
        return self.queues.store

    def _new_process(self):
        return ReplicatedQueues(Store(self._folder, sync_folder=lambda: None))

    def follow(self):
        for stamp, version, calls in self._log[self.applied :]:
            self.queues.begin(stamp, version)
            for call, expected in calls:
                reply = apply(self.queues.state, decode_call(call))
                assert msgspec.to_builtins(reply) == expected
        self.applied = len(self._log)

    def checkpoint(self):
        self.queues.freeze(Position(self.applied, 0, (), self.queues.state.time))()
        self.store.saved()

    def restart(self):
        self.close()
        self.queues = self._new_process()
        self.applied = self.queues.open().index
        self.store.repair()

    def install(self, source, reuse_payloads, dies_halfway):
        snapshot = self.queues.load_state(source.store.export_state(500))
        snapshot.make_room(reuse_payloads)
        if dies_halfway:
            self.restart()
            return
        snapshot.store()
        snapshot.adopt()
        self.applied = snapshot.position.index

    def fetch(self, source, bytes_max):
        if self.store.lacking:
            keys = self.store.lacking_keys(0, 1000)
            _, found = source.queues.read_payloads(keys, bytes_max)()
            self.store.store_payloads(found)

    def stored(self):
        tables = {"state": {}, "payloads": {}}
        for table, values in self.store.dump():
            tables.get(table, {}).update(values)
        return tables

    def close(self):
        """No restart may hide a false alarm."""
        assert self.store.alarms.false_count == 0
        self.queues.close()


def assert_holds_exactly(replica, reference):
    """The reference never checkpoints, so its tracker has every payload."""
    rows = {row.key: encode_row(row) for row in reference.rows()}
    assert replica.stored() == {"state": rows, "payloads": reference.tracker.payloads}
    with reading.read_transaction(replica.store.path) as connection:
        second_record = connection.execute("SELECT state_sum, row_count FROM checks").fetchall()
        assert second_record == [(reading.summary(connection).state_sum, len(rows))]


def run(seed, folder):
    """Return how often each thing happened."""
    commands, reference, random = EveryCommand(seed), ClockedQueues(), Random(seed)
    log, seen = [], Counter()

    def write_entry():
        commands.pass_time(reference)
        version = 1 if len(log) < UPGRADED_AT_ENTRY else VERSION
        reference.state.begin(reference.stamp, version)
        calls = []
        for _ in range(random.randint(1, 4)):
            call = commands.call(reference.state)
            reply = apply(reference.state, decode_call(encode_call(call)))
            commands.note(call.command, reply)
            calls.append((encode_call(call), msgspec.to_builtins(reply)))
            seen[type(call.command)] += 1
        log.append((reference.stamp, version, calls))

    with (
        closing(Replica(folder / "steady", log)) as steady,
        closing(Replica(folder / "troubled", log)) as troubled,
    ):
        while len(log) < ENTRIES:
            write_entry()
            for replica in steady, troubled:
                replica.follow()
                replica.store.is_tight = random.random() < 0.1
                if random.random() < 0.15:
                    replica.checkpoint()
                if random.random() < 0.5 and not replica.store.lacking:
                    seen["scrub passes"] += replica.store.scrub(random.choice([1, 10, 100]))

            chance = random.random()
            if chance < 0.01:
                troubled.restart()
                seen["restarts"] += 1
            elif chance < 0.02:
                for _ in range(random.randrange(40)):
                    write_entry()
                steady.follow()
                steady.checkpoint()
                troubled.install(steady, random.random() < 0.7, dies_halfway=random.random() < 0.2)
                seen["snapshots"] += 1
            elif chance < 0.3:
                troubled.store.defers_payloads = random.random() < 0.5
                troubled.fetch(steady, random.choice([10, 1000]))

            if random.random() < 0.02 or len(log) >= ENTRIES:
                for replica in steady, troubled:
                    replica.follow()
                    replica.checkpoint()
                troubled.fetch(steady, 1 << 20)
                for replica in steady, troubled:
                    assert_holds_exactly(replica, reference.state)
                    assert replica.queues.state.digest() == reference.state.digest()
                    assert estimate_bytes(replica.queues.state) == estimate_bytes(reference.state)
                assert (troubled.store.lacking, troubled.store.digest) == (0, steady.store.digest)
    return seen


@pytest.mark.parametrize("seed", range(SEEDS))
def test_the_store_holds_what_the_reference_does_and_raises_no_alarm(seed, tmp_path):
    seen = run(seed, tmp_path)
    assert min(seen["restarts"], seen["snapshots"]) > 0
    assert seen["scrub passes"] > 10
    if seed == 0:
        assert [kind for kind in get_args(c.Command) if not seen[kind]] == []
