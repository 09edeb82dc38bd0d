"""The product passes the simulation, and bugs planted in it do not."""

import dataclasses
import os
import subprocess
import sys

import pytest

from quorumq.chaos.judge.checker import check
from quorumq.chaos.judge.violations import Kind
from quorumq.chaos.simulation import faults
from quorumq.chaos.simulation.run import simulate
from quorumq.cluster.disk.log import Log
from quorumq.cluster.raft import replica
from quorumq.cluster.raft.audit import Audit
from quorumq.cluster.raft.checkpoints import Checkpoints
from quorumq.cluster.raft.engine import Engine
from quorumq.cluster.raft.forks import ForkWatch
from quorumq.cluster.raft.syncing import Syncer
from quorumq.cluster.raft.witness import Witness
from quorumq.node.queues import machine
from quorumq.node.queues.handlers import publishing, receiving
from quorumq.node.queues.rows import RecentPage, State
from quorumq.node.queues.state.change_tracker import ChangeTracker
from quorumq.node.queues.state.queue import Queue
from quorumq.node.queues.state.rate import Rate

pytestmark = pytest.mark.campaign

SIMULATE = [sys.executable, "-m", "quorumq.chaos", "simulate"]


@pytest.mark.parametrize("first", [0, 40, 80, 120])
def test_the_product_passes(first):
    seeds = ["--seeds", str(first), str(first + 40), "--jobs", "1"]
    result = subprocess.run([*SIMULATE, *seeds], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "PASS: 0 of 40 seeds" in result.stdout


def test_a_seed_replays_exactly_in_another_process(tmp_path):
    for name in "12":
        command = [*SIMULATE, "--seeds", "7", "8", "--out", tmp_path / name]
        subprocess.run(command, env=os.environ | {"PYTHONHASHSEED": name}, check=True)
    first, second = ((tmp_path / name / "history.jsonl").read_text() for name in "12")
    assert first == second
    assert first.count('"type":"fault"') > 0


def only_faults(monkeypatch, *kinds):
    """A loss is slow to show among all the other faults, or if checkpoints save the data."""
    monkeypatch.setattr(faults, "FAULTS", {kind: faults.FAULTS[kind] for kind in kinds})
    monkeypatch.setattr(Checkpoints, "begin", lambda *_: None)


def ack_before_fsync(monkeypatch):
    only_faults(monkeypatch, "power-loss-all", "transfer", "slow-links")
    sync_only_now_and_then(monkeypatch)


def sync_only_now_and_then(monkeypatch):
    def only_now_and_then(log):
        return log._end - log._written > 3000

    monkeypatch.setattr(Log, "has_unsynced", property(only_now_and_then))
    monkeypatch.setattr(Log, "durable", property(lambda log: log.last, lambda *_: None), False)


def only_power_cuts_on_unequal_disks(monkeypatch):
    """A waiting poll would get a message before it is lost, so here no receive waits."""
    only_faults(monkeypatch, "power-loss-all")
    monkeypatch.setattr("quorumq.chaos.simulation.queues.WAIT_MS", 0)
    monkeypatch.setattr("quorumq.chaos.simulation.node.USUAL_SYNCS_S", (0.001, 0.04, 0.04))


def counted_before_its_own_fsync(monkeypatch):
    """The leader takes its copy for durable as soon as the fsync begins."""
    only_power_cuts_on_unequal_disks(monkeypatch)
    begin_sync = Log.begin_sync

    def too_soon(log):
        log.durable = log.last
        return begin_sync(log)

    monkeypatch.setattr(Log, "begin_sync", too_soon)


def acknowledged_before_its_own_fsync(monkeypatch):
    only_power_cuts_on_unequal_disks(monkeypatch)
    begin = Syncer._begin

    def too_soon(syncer, sync):
        syncer._release(len(syncer._outbox))
        begin(syncer, sync)

    monkeypatch.setattr(Syncer, "_begin", too_soon)


def ack_before_a_majority(monkeypatch):
    only_faults(monkeypatch, "partition", "slow-links")
    tick = Engine.tick

    def commit_alone(engine):
        tick(engine)
        if engine.leads:
            engine._library.committed = engine._log.last

    monkeypatch.setattr(Engine, "tick", commit_alone)


def conflict_rule_off(monkeypatch):
    monkeypatch.setattr(Log, "holds", lambda log, index, *_: index <= log.last)


def deadlines_forgotten_at_failover(monkeypatch):
    apply_entry = replica.apply_entry

    def forgetful(machine, before, term, *rest):
        if term != before.term:
            for queue in machine.state.queues.values():
                for message in list(queue.backlog.messages.values()):
                    if message.state is State.IN_FLIGHT:
                        queue.backlog.hide(message, before.stamp.now_ms)
        return apply_entry(machine, before, term, *rest)

    monkeypatch.setattr(replica, "apply_entry", forgetful)


def retry_table_left_out_of_the_checkpoint(monkeypatch):
    take_changes = ChangeTracker.take_changes

    def without_retries(tracker):
        changes = take_changes(tracker)
        rows = [row for row in changes.rows if not (isinstance(row, RecentPage) and row.table == 0)]
        return dataclasses.replace(changes, rows=rows)

    monkeypatch.setattr(ChangeTracker, "take_changes", without_retries)


def calls_applied_under_any_keys(monkeypatch):
    monkeypatch.setattr(machine, "_is_outdated", lambda *_: False)


def fan_out_that_sometimes_stops_short(monkeypatch):
    fan_out = publishing._fan_out

    def short(state, topic, new):
        if topic.row.totals.published % 10 == 9:
            new.targets.pop()
        return fan_out(state, topic, new)

    monkeypatch.setattr(publishing, "_fan_out", short)


def pause_forgotten_at_failover(monkeypatch):
    apply_entry = replica.apply_entry

    def forgetful(machine, before, term, *rest):
        if term != before.term and (queue := machine.state.queues.get("paced")):
            queue.row.pause = None
            machine.state.tracker.change(queue.row)
        return apply_entry(machine, before, term, *rest)

    only_faults(monkeypatch, "transfer")
    monkeypatch.setattr(replica, "apply_entry", forgetful)


def bucket_that_is_never_emptied(monkeypatch):
    monkeypatch.setattr(Rate, "spend", lambda *_: None)


def cap_heeded_only_when_reached(monkeypatch):
    allowance = Queue.allowance
    monkeypatch.setattr(Queue, "allowance", lambda *given: (10 * allowance(*given)[0], ""))


def release_that_ends_a_back_off(monkeypatch):
    def hide_anew(queue, message, until_ms, _):
        message.returns_ms = 0
        queue.backlog.hide(message, until_ms)

    monkeypatch.setattr(receiving, "hide_anew", hide_anew)


def limit_blind_to_the_batch(monkeypatch):
    passed_by = Queue.limit_passed_by
    monkeypatch.setattr(Queue, "limit_passed_by", lambda queue, *_: passed_by(queue, 1, 1))


def without_the_nodes_own_checks(monkeypatch):
    """They would stop a node before the harm shows, and it is the checker that is on trial."""
    monkeypatch.setattr(Witness, "note_commit", lambda _: None)
    monkeypatch.setattr(ForkWatch, "refuses", lambda *_: False)
    monkeypatch.setattr(ForkWatch, "leaves_out", lambda *_: False)
    monkeypatch.setattr(Audit, "take", lambda *_: None)


@pytest.mark.parametrize(
    ("plant", "expected"),
    [
        (ack_before_fsync, Kind.LOST),
        (counted_before_its_own_fsync, Kind.LOST),
        (acknowledged_before_its_own_fsync, Kind.LOST),
        (ack_before_a_majority, Kind.LOST),
        (conflict_rule_off, Kind.DIVERGED),
        (deadlines_forgotten_at_failover, Kind.TWO_LEASES),
        (retry_table_left_out_of_the_checkpoint, Kind.STORED_TWICE),
        (calls_applied_under_any_keys, Kind.KEY_UNREVOKED),
        (fan_out_that_sometimes_stops_short, Kind.PARTIAL_FAN_OUT),
        (pause_forgotten_at_failover, Kind.UNPAUSED),
        (bucket_that_is_never_emptied, Kind.OVER_RATE),
        (cap_heeded_only_when_reached, Kind.OVER_CAP),
        (release_that_ends_a_back_off, Kind.EARLY_RETURN),
        (limit_blind_to_the_batch, Kind.OVER_LIMIT),
    ],
)
def test_a_planted_bug_is_caught_by_the_harm_it_does(monkeypatch, plant, expected):
    plant(monkeypatch)
    without_the_nodes_own_checks(monkeypatch)
    assert any(each.kind is expected for seed in range(150) for each in check(simulate(seed)))


@pytest.mark.parametrize(
    ("plant", "words"),
    [
        (sync_only_now_and_then, "gone back in time"),
        (retry_table_left_out_of_the_checkpoint, "differs from"),
    ],
)
def test_the_nodes_notice_a_planted_bug_themselves(monkeypatch, plant, words):
    plant(monkeypatch)
    assert any(words in each.detail for seed in range(50) for each in check(simulate(seed)))


def test_a_failure_prints_the_command_that_replays_it(planted):
    environment = planted("Log.has_unsynced = False")
    command = [*SIMULATE, "--seeds", "0", "12", "--jobs", "1"]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 1
    failure, _, rest = result.stdout[result.stdout.index("Seed ") :].partition("Replay: ")
    seeds = rest.split()[2:5]
    again = subprocess.run([*SIMULATE, *seeds], env=environment, capture_output=True, text=True)
    assert (again.returncode, failure in again.stdout) == (1, True)
