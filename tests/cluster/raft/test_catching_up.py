"""A follower behind the leader's log takes its state, and then the payloads that it lacks."""

import pytest

from quorumq.cluster.peers.messages import FetchState, Ping
from quorumq.cluster.raft import backfill, snapshot_sender


def leave_behind(bench, node, leader, other, count=6):
    bench.cut(node, leader, other)
    bench.write(leader, count)
    bench.run(1, leader, other)
    for each in leader, other:
        bench.compact(each)
    bench.connect(node, leader, other)


def leave_incomplete(bench, a, b, c):
    """C has too little room to fetch payloads."""
    leave_behind(bench, c, a, b)
    c.space.free_bytes = 400
    bench.run(2, a, b, c)
    assert c.machine.lacking >= 6


def test_it_fetches_only_what_it_missed(three):
    bench, a, b, c = three
    bench.write(a, 20)
    bench.run(2, a, b, c)
    bench.checkpoint(c)

    leave_behind(bench, c, a, b)
    bench.heal()
    assert (c.replica.snapshots_installed, c.machine.fetched) == (1, 6)


def test_it_reuses_nothing_when_the_leader_cannot_show_a_common_history(three, monkeypatch):
    bench, a, b, c = three
    bench.write(a, 20)
    bench.run(2, a, b, c)
    bench.checkpoint(c)
    bench.cut(c, a, b)
    bench.crash(a)
    bench.start(a)
    bench.elect(b, a)

    monkeypatch.setattr("quorumq.cluster.raft.history.ERAS_MAX", 1)
    leave_behind(bench, c, b, a)
    bench.heal()
    assert c.machine.fetched == 26


def test_it_follows_the_log_but_is_not_counted_until_it_is_whole(three):
    bench, a, b, c = three
    leave_incomplete(bench, a, b, c)
    assert c.replica.catching_up.lacks_room

    bench.crash(b)
    results = bench.submit(a, b"needs two copies")
    bench.run(3, a, c)
    assert c.replica.log.last == a.replica.log.last
    assert (results, a.engine.leads, a.replica.ready, c.replica.ready) == ([], True, False, False)

    c.space.free_bytes = 10_000
    bench.run(2, a, c)
    assert (results, a.replica.ready, c.replica.ready) == ([b"needs two copies"], True, True)
    bench.heal()


@pytest.mark.parametrize("restarted", [False, True])
def test_it_never_leads_and_its_longer_log_does_not_keep_a_whole_node_from_it(three, restarted):
    bench, a, b, c = three
    leave_incomplete(bench, a, b, c)
    bench.write(a)
    bench.deliver(a, c)
    assert c.replica.log.last > b.replica.log.last

    bench.crash(a)
    if restarted:
        bench.power_cut(c)
        bench.start(c)
    assert not bench.try_to_elect(c, b)
    bench.elect(b, c)
    c.space.free_bytes = 10_000
    bench.heal()


def test_it_still_refuses_a_candidate_that_lacks_what_it_had_acknowledged(three):
    bench, a, b, c = three
    bench.write(a)
    bench.run(1, a, b, c)
    term, index = c.engine.last_term_and_index()
    leave_incomplete(bench, a, b, c)
    bench.power_cut(c)
    bench.start(c)

    for last, answers in ((term, index - 1), 0), ((term, index), 1):
        c.engine.receive(b.id, {"type": "pre_vote", "term": c.engine.term, "last": last})
        assert len(c.engine.outbox) == answers


@pytest.mark.parametrize("syncs", range(10))
def test_a_power_cut_at_any_step_loses_nothing(three, syncs):
    bench, a, b, c = three
    leave_behind(bench, c, a, b)
    c.folder.syncs_until_power_cut = syncs
    bench.run(2, a, b, c)
    assert c.replica is None
    bench.heal()


def test_a_follower_that_only_ever_asks_does_not_keep_the_leaders_log(three):
    bench, a, b, c = three
    leave_behind(bench, c, a, b)
    pinned = a.replica.log.first
    for _ in range(snapshot_sender.KEEP_S + 10):
        a.replica.receive(c.id, FetchState(0, 0))
        bench.write(a)
        bench.run(1, a, b)
        bench.checkpoint(a)
    assert a.replica.log.first > pinned + 10
    bench.heal()


def test_the_log_is_kept_for_a_follower_that_is_installing_unless_space_is_scarce(three):
    bench, a, b, c = three
    leave_behind(bench, c, a, b)
    a.replica.receive(c.id, FetchState(0, 0))
    needed = a.replica.checkpoints.saved_index
    for _ in range(12):
        bench.write(a)
        bench.run(0.2, a, b)
    bench.checkpoint(a)
    bench.run(1, a, b)
    assert a.replica.log.first <= needed

    a.space.free_bytes = 400
    bench.run(2, a, b)
    assert a.replica.log.first > needed
    bench.heal()


def test_a_follower_with_almost_no_room_takes_no_long_run_of_entries(three):
    bench, a, b, c = three
    bench.cut(c, a, b)
    bench.write(a, 20)
    bench.run(2, a, b)
    last, c.space.free_bytes = c.replica.log.last, 100

    bench.connect(c, a, b)
    bench.run(2, a, b, c)
    assert (c.replica.log.last, c.replica.catching_up.lacks_room) == (last, True)
    c.space.free_bytes = 10_000
    bench.heal()


def test_it_tells_a_leader_that_cannot_commit_how_far_the_log_is_committed(three):
    """Or the leader would never apply the entries whose payloads this node is waiting for."""
    bench, a, b, c = three
    bench.cut(c, a, b)
    bench.write(a, 6)
    while a.engine.committed < a.replica.log.last:
        bench.deliver(a, b)
        bench.deliver(b, a)
        bench.tick(a)
    bench.crash(b)
    bench.compact(a)
    bench.connect(a, c)
    c.space.free_bytes = 400
    bench.run(1, a, c)

    bench.crash(a)
    bench.start(b)
    assert b.engine.committed < c.engine.committed
    c.space.free_bytes = 10_000
    bench.run(5, b, c)
    assert (b.replica.ready, c.replica.ready) == (True, True)
    bench.heal()


def test_it_asks_for_a_checkpoint_when_no_peer_has_what_it_lacks(three):
    """The message has been deleted, which only a checkpoint takes off the list."""
    bench, a, b, c = three
    leave_incomplete(bench, a, b, c)
    for source in a, b:
        source.machine.read_payloads = lambda keys, _bytes_max: lambda: (len(keys), {})
    bench.write(a)
    bench.run(1, a, b, c)
    before = c.replica.checkpoints.count

    c.space.free_bytes = 10_000
    bench.run(1, a, b, c)
    assert c.replica.checkpoints.count == before + 1


def test_it_turns_to_another_peer_as_soon_as_its_source_has_gone(three):
    bench, a, b, c = three
    leave_incomplete(bench, a, b, c)
    c.replica.receive(b.id, Ping(ready=True, low_on_space=False))
    c.space.free_bytes = 10_000
    bench.run(backfill.ASK_AGAIN_S / 4, a, c)
    assert c.machine.lacking >= 6

    bench.crash(b)
    bench.run(backfill.ASK_AGAIN_S / 4, a, c)
    assert not c.machine.lacking
