"""With the fsync off the loop, nothing counts until it has ended."""

import pytest

from quorumq.cluster.raft.syncing import OFF_LOOP_S_MAX, Syncer
from support.raft_rig import Bench


@pytest.fixture
def three(monkeypatch):
    bench = Bench(3, segment_bytes=1 << 20)
    monkeypatch.setattr(Syncer, "works_off_loop", True)
    return bench, *bench.nodes


@pytest.mark.parametrize(("which_ends", "acknowledged"), [(0, 1), (1, 2)])
def test_a_follower_acknowledges_only_what_an_ended_sync_covers(three, which_ends, acknowledged):
    bench, a, b, _ = three
    before = a.replica.log.last
    for _ in range(3):
        bench.write(a)
        bench.deliver(a, b)
    bench.tick(b)
    assert (len(b.syncs), bench.pending(b, a)) == (2, 0)

    b.syncs.rotate(-which_ends)
    b.syncs.popleft()()
    bench.deliver(b, a)
    assert (a.engine.matched(b.id), b.replica.log.last) == (before + acknowledged, before + 3)
    bench.heal()


def test_a_leader_counts_its_own_copy_only_once_it_is_on_disk(three):
    bench, a, b, _ = three
    results, before = bench.submit(a, b"command"), a.engine.committed
    bench.deliver(a, b)
    bench.finish_sync(b)
    bench.deliver(b, a)
    a.engine._library.doTick()
    bench.tick(a)
    assert (results, a.engine.committed) == ([], before)

    bench.finish_sync(a)
    bench.tick(a)
    assert results == [b"command"]


def test_a_follower_applies_only_what_it_could_not_lose_in_a_power_cut(three):
    bench, a, b, c = three
    bench.submit(a, b"command")
    bench.deliver(a, c)
    bench.finish_sync(a)
    bench.deliver(a, b)
    bench.finish_sync(b)
    bench.deliver(b, a)
    bench.beat(a)
    bench.now -= 0.11  # so that C's sync is not overdue
    bench.deliver(a, c)
    bench.tick(c)
    assert (c.engine.committed, c.commands) == (a.engine.committed, [])

    bench.power_cut(c)
    bench.heal()


def test_two_entries_overlap_but_a_third_waits(three):
    bench, a, *_ = three
    before = a.replica.log.last
    for command in b"one", b"two", b"three":
        bench.submit(a, command)
        bench.finish_sync(a)
    assert a.replica.log.last == before + 2
    bench.heal()
    assert a.commands == [b"one", b"two", b"three", b"probe"]


def test_a_sync_that_does_not_end_holds_up_the_loop(three):
    bench, a, b, _ = three
    bench.write(a)
    bench.deliver(a, b)
    bench.tick(b, OFF_LOOP_S_MAX * 1.1)
    assert b.replica.log.durable == b.replica.log.last
    bench.heal()
