"""Under load, the leader waits a moment for the clients that it has just answered."""

import pytest

from quorumq.cluster.raft.gathering import WAIT_S_MAX


def submit_together(bench, leader, count):
    """Return how many entries the leader wrote for them at once."""
    before = leader.replica.log.last
    for _ in range(count):
        leader.replica.submit(b"%d" % next(bench.serial), lambda _: None)
    bench.tick(leader)
    return leader.replica.log.last - before


def commit(bench, leader, follower):
    bench.deliver(leader, follower)
    bench.deliver(follower, leader)
    bench.tick(leader)


@pytest.mark.parametrize(("answered", "back", "entries"), [(10, 1, 1), (40, 5, 0), (40, 30, 1)])
def test_it_waits_only_while_most_of_many_clients_are_away(three, answered, back, entries):
    bench, a, b, _ = three
    submit_together(bench, a, answered)
    commit(bench, a, b)
    assert submit_together(bench, a, back) == entries


def test_it_does_not_wait_long(three):
    bench, a, b, _ = three
    submit_together(bench, a, 150)
    commit(bench, a, b)
    assert submit_together(bench, a, 1) == 0
    bench.now += WAIT_S_MAX
    assert submit_together(bench, a, 0) == 1
