"""Slow is a failure too: who leads, who is ready, and who is behind."""

from quorumq.cluster.peers.messages import Ping
from quorumq.cluster.raft.replica import STALLED_S


def run_with_disks(bench, seconds, **sync_s):
    """Return who led, in order."""
    leaders = []
    for _ in range(seconds * 4):
        for node in bench.nodes:
            for _ in range(10):
                node.replica.pace.note_sync(sync_s[node.name])
            node.replica.pace.note_sync = lambda _: None
            for peer in node.replica.peers:
                node.send(peer, Ping(node.replica.ready, False, sync_s=node.replica.pace.sync_s))
        bench.run(0.25, *bench.nodes)
        for node in bench.nodes:
            del node.replica.pace.note_sync
            leaders += [node.name] * (node.engine.leads and leaders[-1:] != [node.name])
    return "".join(leaders)


def test_a_leader_with_a_slow_disk_hands_over_to_the_fastest_follower(three):
    assert run_with_disks(three[0], 10, A=0.3, B=0.01, C=0.001) == "AC"


def test_the_lead_stays_put_when_all_disks_are_slow(three):
    assert run_with_disks(three[0], 30, A=0.4, B=0.2, C=0.3) == "A"


def test_a_short_slow_spell_moves_nothing(three):
    for _ in range(4):
        assert run_with_disks(three[0], 2, A=0.3, B=0.001, C=0.001) == "A"
        assert run_with_disks(three[0], 1, A=0.001, B=0.001, C=0.001) == "A"


def test_nobody_is_ready_under_a_leader_whose_majority_is_linked_but_silent(five):
    bench, a, b, *_ = five
    bench.run(1, a, b)
    assert (a.engine.leads, b.engine.leader) == (True, a.id)
    assert (a.replica.ready, b.replica.ready) == (False, False)
    bench.heal()


def test_a_node_that_cannot_apply_is_not_ready(three):
    bench, a, b, c = three
    b.replica.checkpoints.saving, b.replica.checkpoints._every_bytes = True, 0
    bench.write(a)
    bench.run(STALLED_S + 1, a, b, c)
    assert (a.replica.ready, b.replica.ready) == (True, False)


def test_the_leader_knows_the_lag_of_a_follower_that_does_not(three):
    bench, a, b, c = three
    bench.write(a, 30)
    bench.run(3, a, b)
    assert (c.replica.lag_entries, a.replica.follower_lags()) == (0, {"B": 0, "C": 30})
