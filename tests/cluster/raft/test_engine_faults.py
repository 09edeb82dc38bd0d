"""Schedules under which pysyncobj, as shipped, loses a write, diverges or gets stuck.

Each starts with A leading a quiet cluster. The engine's comments cite these numbers.
"""

import contextlib
import pickle
from collections import deque

import pytest

from quorumq.chaos.simulation.disk import PowerCut
from quorumq.cluster.entries import COMMAND_BYTES_MAX, ENTRY_BYTES_MAX
from support.raft_rig import Bench


def leave_a_with_a_stale_tail(bench, a, b, c):
    bench.cut(a, b, c)
    bench.write(a, 20)
    bench.elect(b, c)
    bench.write(b, 8)
    bench.run(1, b, c)


def test_1a_a_vote_survives_a_power_cut(three):
    bench, a, b, c = three
    bench.cut(a, b, c)
    bench.elect(b, c)
    term = b.engine.term

    bench.power_cut(c)
    bench.start(c)
    assert (c.engine.term, c.replica.log.voted_for) == (term, b.id)
    bench.heal()


def test_1b_an_acknowledged_write_survives_a_power_cut_on_every_node(three):
    bench, a, b, c = three
    bench.write(a)
    bench.run(1, a, b, c)
    assert len(bench.acknowledged) == 1

    bench.power_cut(a, b, c)
    bench.heal()


def test_1c_a_follower_acknowledges_nothing_before_its_sync(three):
    bench, a, b, _ = three
    bench.write(a)
    sent = bench.links[b.id, a.id]
    b.folder.syncs_until_power_cut = 0

    bench.deliver(a, b)
    assert b.replica is None
    assert not sent
    bench.heal()


@pytest.mark.parametrize("syncs", range(8))
def test_2_a_power_cut_while_the_log_is_trimmed_keeps_the_tail(three, syncs):
    bench, a, b, c = three
    for _ in range(6):
        bench.write(a)
        bench.run(0.2, a, b)
    bench.checkpoint(b)
    bench.write(a)
    bench.deliver(a, b)
    bench.deliver(b, a)
    bench.tick(a)
    assert len(bench.acknowledged) == 7

    b.folder.syncs_until_power_cut = syncs
    with contextlib.suppress(PowerCut):
        bench.compact(b)
        assert b.replica is None
    bench.power_cut(b)
    bench.crash(a)
    bench.start(b)
    bench.elect(b, c)
    bench.heal()


def test_3_a_crash_between_checkpoint_and_trim_keeps_the_tail(three):
    bench, a, b, c = three
    bench.write(a, 2)
    bench.run(1, a, b, c)
    bench.write(a)
    bench.deliver(a, b)
    bench.deliver(b, a)
    bench.tick(a)
    assert len(bench.acknowledged) == 3

    bench.checkpoint(b)
    bench.power_cut(b, a)
    bench.start(b)
    bench.elect(b, c)
    bench.heal()


@pytest.mark.parametrize("syncs", range(5))
def test_3_a_power_cut_while_a_snapshot_is_installed(three, syncs):
    bench, a, b, c = three
    leave_a_with_a_stale_tail(bench, a, b, c)
    bench.compact(b)
    bench.connect(a, b)
    while not a.jobs:
        bench.run(0.05, b)
        bench.deliver(b, a)
        bench.tick(a)
        bench.deliver(a, b)

    a.folder.syncs_until_power_cut = syncs
    bench.run(1, a, b)
    assert a.replica is None
    bench.start(a)
    assert a.replica.log.holds(a.replica.applied.index, a.replica.applied.term)
    bench.heal()


def test_4_a_repeated_append_does_not_cut_off_acknowledged_entries(three):
    bench, a, b, c = three
    bench.write(a, 6)
    first_append = bench.links[a.id, b.id][-1]
    bench.beat(a)
    bench.beat(a)
    bench.deliver(a, b)
    bench.deliver(b, a)
    bench.tick(a)
    assert len(bench.acknowledged) == 6

    bench.links[a.id, b.id] = deque([first_append])  # and B has not heard of the commit
    bench.deliver(a, b)
    bench.crash(a)
    bench.elect(b, c)
    bench.heal()


def test_5_an_ack_from_an_earlier_term_does_not_count(five):
    bench, a, b, c, d, e = five
    bench.cut(a, c, d, e)
    bench.write(a, 4)
    bench.beat(a)
    bench.deliver(a, b)  # B's acks are delayed

    bench.elect(c, d, e)
    bench.connect(a, c, d, e)
    bench.run(1, a, c, d, e)  # C overwrites those entries on A
    bench.elect(a, d, e)
    bench.write(a)
    bench.deliver(a, d)
    bench.deliver(d, a)
    bench.deliver(b, a)
    bench.tick(a)
    assert bench.acknowledged == []

    bench.crash(a, d)
    bench.elect(e, b, c)
    bench.run(1, b, c, e)
    bench.heal()


def test_6_the_offer_of_a_snapshot_does_not_commit_a_stale_tail(three):
    bench, a, b, c = three
    leave_a_with_a_stale_tail(bench, a, b, c)
    bench.compact(b)

    bench.connect(a, b)
    bench.beat(b)
    bench.deliver(b, a)
    bench.tick(a)
    assert a.commands == []
    bench.heal()


def test_6_a_heartbeat_commits_only_what_it_has_verified(three):
    bench, a, b, c = three
    leave_a_with_a_stale_tail(bench, a, b, c)
    verified = a.engine.committed
    heartbeat = {"type": "append_entries", "term": b.engine.term, "entries": []}
    heartbeat |= {"prevLogIdx": verified, "prevLogTerm": 1, "commit_index": b.engine.committed}

    a.engine.receive(b.id, heartbeat)
    assert a.engine.committed == verified
    bench.heal()


def test_7_the_largest_command_travels_whole(three):
    bench, a, b, c = three
    results = bench.submit(b, b"x" * COMMAND_BYTES_MAX)
    bench.run(1, a, b, c)
    assert [len(result) for result in results] == [COMMAND_BYTES_MAX]

    with pytest.raises(AssertionError, match="chunks"):
        a.engine.append(bytes(ENTRY_BYTES_MAX))
    bench.heal()


def test_8a_only_one_change_of_members_is_under_way(three):
    bench, a, b, c = three
    bench.cut(a, b, c)
    assert bench.change_members(a, a, b)
    assert not bench.change_members(a, a)

    bench.write(a)
    bench.tick(a)
    assert bench.acknowledged == []
    bench.crash(a)
    bench.elect(b, c)
    bench.run(1, b, c)
    bench.heal()


def test_8a_a_new_leader_changes_no_members_before_its_term_is_committed(three):
    bench, a, b, c = three
    bench.crash(a)
    bench.elect(b, c)
    assert not bench.change_members(b, b, c)

    bench.run(1, b, c)
    assert bench.change_members(b, b, c)
    bench.heal()


def test_8b_a_checkpoint_carries_no_uncommitted_change(three):
    bench, a, b, c = three
    bench.write(a)
    bench.deliver(a, c)
    assert bench.change_members(a, a, c)
    bench.deliver(c, a)
    bench.tick(a)
    assert len(a.commands) == 1
    bench.compact(a)

    bench.crash(a)
    bench.elect(c, b)
    bench.start(a)
    assert a.member_names == "AC"
    bench.run(1, a, b, c)
    assert a.member_names == "ABC"
    bench.heal()


def test_8c_a_restart_remembers_an_uncommitted_change(three):
    bench, a, b, _ = three
    assert bench.change_members(a, a, b)
    bench.deliver(a, b)

    bench.crash(b)
    bench.start(b)
    assert b.member_names == "AB"
    bench.heal()


def test_9a_a_node_that_returns_from_a_pause_does_not_depose_the_leader(three):
    bench, a, b, c = three
    term = a.engine.term
    bench.run(2, a, b)

    bench.tick(c)
    for peer in a, b:
        bench.deliver(c, peer)
    bench.deliver(b, c)
    bench.tick(c)
    bench.deliver(c, a)
    assert a.engine.leads
    bench.heal()
    assert a.engine.term == term


def test_9b_a_leader_without_a_majority_steps_down(three):
    bench, a, _, _ = three
    bench.run(2, a)
    assert not a.engine.leads
    assert not a.replica.ready
    bench.heal()


def test_10a_a_refused_command_is_a_result(three):
    bench, a, b, c = three
    results = bench.submit(b, b"refuse")
    bench.run(1, a, b, c)
    assert results == ["refused"]
    bench.heal()


def test_10a_a_machine_that_fails_stops_the_node_rather_than_skip_the_entry(three):
    bench, a, b, c = three
    bench.write(a)
    bench.run(0.05, a, b, c)
    b.machine.apply = lambda *_: 1 / 0
    with pytest.raises(ZeroDivisionError):
        bench.run(1, a, b, c)

    bench.crash(b)
    bench.heal()


def test_10b_a_link_that_breaks_in_mid_snapshot_installs_no_part_of_it(three):
    bench, a, b, c = three
    leave_a_with_a_stale_tail(bench, a, b, c)
    bench.compact(b)
    bench.cut(b, c)
    bench.write(b)
    bench.connect(a, b)
    while not any(b"StateChunk" in message for message in bench.links[b.id, a.id]):
        bench.deliver(b, a)
        bench.tick(a)
        bench.deliver(a, b)
        bench.finish_jobs(b)
        bench.beat(b)

    bench.deliver(b, a)
    bench.cut(a, b)
    bench.connect(a, b)
    bench.beat(b)
    bench.deliver(b, a)
    bench.deliver(a, b)
    bench.tick(b)
    assert (a.commands, len(bench.acknowledged)) == ([], 8)

    bench.crash(a, b)
    bench.start(a)
    bench.compact(c)
    bench.elect(c, a)
    bench.heal()
    assert a.replica.snapshots_installed == 1


def test_11_a_wiped_node_does_not_vote_as_its_old_self(three):
    bench, a, b, c = three
    bench.cut(a, c)
    bench.write(a)
    bench.run(1, a, b)
    assert len(bench.acknowledged) == 1

    bench.crash(a, b)
    bench.wipe(b)
    assert not bench.try_to_elect(c, b)
    assert not bench.try_to_elect(b, c)
    bench.heal()
    assert b.id in b.engine.voters
    assert len(b.engine.members) == 3


def test_12_nothing_from_a_peer_is_unpickled(three, tmp_path):
    class Bomb:
        def __reduce__(self):
            return (tmp_path / "unpickled").touch, ()

    bench, a, b, c = three
    for library_type in range(4):
        entry = bytes([library_type]) + pickle.dumps(Bomb())
        a.engine.append(entry)
        a.engine.receive(b.id, {"type": "apply_command", "term": a.engine.term, "command": entry})
    bench.run(1, a, b, c)
    assert not (tmp_path / "unpickled").exists()
    bench.heal()


def test_13_a_late_snapshot_does_not_erase_acknowledged_entries(three):
    bench, a, b, c = three
    bench.cut(c, a, b)
    bench.write(a, 4)
    bench.run(1, a, b)
    bench.compact(a)
    bench.connect(a, c)
    while not c.jobs:  # until C has the whole snapshot, and is slow to verify it
        bench.run(0.05, a, b)
        bench.deliver(a, c)
        bench.tick(c)
        bench.deliver(c, a)
    verify = c.jobs.pop()

    bench.crash(a)
    bench.connect(b, c)
    bench.elect(b, c)
    bench.write(b)
    bench.run(1, b, c)  # B still has the log, so C catches up from that
    assert len(bench.acknowledged) == 5

    verify()
    bench.tick(c)
    assert (len(c.commands), c.replica.snapshots_installed) == (5, 0)
    bench.heal()


def test_14_a_stale_tail_and_a_backlog_of_several_appends(three):
    bench, a, b, c = three
    bench.cut(a, b, c)
    bench.write(a, 2)
    bench.elect(b, c)
    bench.write(b, 8)
    bench.run(1, b, c)

    bench.crash(b)
    bench.start(b)
    bench.elect(c, b)
    bench.heal()


def test_15_a_callback_that_raises_does_not_repeat_the_entry(three):
    bench, a, b, c = three
    a.replica.submit(b"impatient", lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        bench.run(1, a, b, c)
    bench.heal()
    assert a.commands.count(b"impatient") == 1


def test_16_a_restarted_node_does_not_take_an_old_answer_for_a_new_command(three):
    bench, a, b, c = three
    bench.submit(b, b"first")
    bench.deliver(b, a)
    bench.tick(a)

    bench.crash(b)
    bench.start(b)
    for _ in range(2):  # until B has the first command, but does not know that it is committed
        bench.beat(a)
        bench.deliver(a, b)
        if b.replica.log.last < a.replica.log.last:
            bench.deliver(b, a)
    results = bench.submit(b, b"second")
    bench.run(1, a, b, c)
    assert results == [b"second"]
    bench.heal()


def test_17_a_follower_that_needs_a_snapshot_is_not_flooded(three):
    bench, a, b, c = three
    bench.cut(a, c)
    bench.write(a, 4)
    bench.run(1, a, b)
    bench.compact(a)
    bench.write(a)
    bench.run(1, a, b)

    a.replica.checkpoints.begin(a.replica.applied)
    bench.connect(a, c)
    bench.deliver(a, c)  # its greetings
    bench.beat(a)
    assert bench.pending(a, c) == 1
    bench.heal()


def test_18_a_node_whose_removal_reached_only_itself_still_votes():
    bench = Bench(4)
    a, b, c, d = bench.nodes
    bench.cut(a, b, c)
    assert bench.change_members(a, a, b, c)
    bench.deliver(a, d)
    assert d.member_names == "ABC"

    bench.crash(a)
    bench.elect(b, c, d)
    bench.heal()


def test_18_but_not_for_a_node_that_lacks_what_came_before_the_removal():
    bench = Bench(4)
    a, b, c, d = bench.nodes
    bench.cut(a, b, c)
    bench.write(a)
    assert bench.change_members(a, a, b, c)
    bench.deliver(a, d)

    bench.crash(a)
    assert not bench.try_to_elect(b, c, d)
    bench.heal()


def test_a_follower_gets_its_backlog_an_append_at_a_time(three):
    bench, a, b, c = three
    bench.cut(a, c)
    bench.write(a, 40)
    bench.run(2, a, b)

    bench.connect(a, c)
    bench.deliver(a, c)  # its greetings
    bench.beat(a)
    assert bench.pending(a, c) == 1
    bench.heal()


def test_followers_elect_a_leader_at_once_when_its_links_close(three):
    bench, a, b, c = three
    bench.crash(a)
    bench.run(0.2, b, c)
    assert b.engine.leads or c.engine.leads


def test_a_single_node_replies_only_after_its_sync():
    bench = Bench(1)
    [a] = bench.nodes
    a.folder.syncs_until_power_cut = 0
    results = bench.submit(a, b"lost with the power")
    assert (results, a.replica) == ([], None)
    bench.heal()
