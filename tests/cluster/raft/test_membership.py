"""Members, hand-overs and versions, step by step."""

import pytest

from quorumq.cluster.errors import CannotRun
from quorumq.cluster.peers.messages import Change
from support.raft_rig import Node


def ask(bench, node, change, *running):
    for _ in range(3):
        node.replica.ask_for(change)
        bench.run(0.3, *running)
    return node.replica.refusals.get(change)


def test_a_new_node_has_no_vote_until_it_has_caught_up(three):
    bench, a, b, c = three
    bench.write(a, 30)
    assert ask(bench, b, Change("add", "D", "D"), a, b, c) is None
    assert (a.member_names, len(a.engine.voters)) == ("ABCD", 3)

    bench.nodes.append(d := Node(bench, "D", 4))
    bench.start(d)
    while d.id not in a.engine.voters:
        bench.run(0.05, a, b, c, d)
    assert d.replica.log.last >= 30
    bench.heal()


def test_a_node_that_is_no_member_never_gets_a_vote(three):
    bench, a, _, _ = three
    bench.nodes.append(d := Node(bench, "D", 4))
    bench.start(d)
    bench.heal()
    assert (a.member_names, d.replica.ready) == ("ABC", False)


def test_a_removal_that_would_leave_no_live_majority_is_refused(three):
    bench, a, b, c = three
    bench.crash(c)
    assert "1 of 2 members would be live" in ask(bench, b, Change("remove", "B"), a, b)
    assert ask(bench, b, Change("remove", "C"), a, b) is None
    assert b.member_names == "AB"


def test_a_leader_that_is_removed_hands_over_first(three):
    bench, a, b, c = three
    assert ask(bench, a, Change("remove", "A"), a, b, c) is None
    assert (b.member_names, a.engine.leads) == ("BC", False)
    bench.heal()


def test_a_hand_over_waits_for_the_follower_and_loses_no_command(three):
    bench, a, b, c = three
    bench.write(a, 6)
    results = bench.submit(b, b"in between")
    assert ask(bench, a, Change("transfer", "C"), a, b, c) is None
    assert (c.engine.leads, c.engine.term, results) == (True, 2, [b"in between"])
    bench.heal()


def test_writes_resume_if_the_follower_does_not_take_over(three):
    bench, a, b, c = three
    c.engine.retiring = True
    a.replica.ask_for(Change("transfer", "C"))
    results = bench.submit(b, b"delayed")
    bench.run(1, a, b, c)
    assert (a.engine.leads, results) == (True, [b"delayed"])


def test_the_machine_version_rises_only_once_every_voter_has_it(three):
    bench, a, b, c = three
    for node in a, b, c:
        assert bench.running()[0].replica.applied.machine_version == 1
        bench.crash(node)
        node.version = 2
        bench.start(node)
        bench.run(2, a, b, c)
        bench.submit(a, node.name.encode())
        bench.run(1, a, b, c)
        assert a.machine.entry_version == (2 if node is c else 1)
    assert a.replica.applied.machine_version == 2

    bench.checkpoint(c)
    bench.crash(c)
    c.version = 1
    with pytest.raises(CannotRun, match="Upgrade quorumq on this node"):
        bench.start(c)


def test_an_idle_cluster_moves_to_a_version_as_soon_as_its_last_member_has_it(three):
    bench, a, b, c = three
    bench.crash(a, b, c)
    a.version = b.version = c.version = 2
    bench.start(a, b)
    bench.run(3, a, b)
    assert (a.replica.applied.machine_version, a.replica.members_without(2)) == (1, ["C"])

    bench.start(c)
    bench.run(1, a, b, c)
    assert [node.replica.applied.machine_version for node in (a, b, c)] == [2, 2, 2]
