"""Disks that go back in time, and replicas that come to differ."""

import pytest

from quorumq.cluster.raft import checkpoints


def fork(bench, a, b, c, later_writes):
    """A and B acknowledge five writes. B forgets them, and goes on with C in the same term."""
    copy = b.folder.copy()
    bench.crash(c, a)
    bench.start(a)
    bench.elect(a, b)
    bench.write(a, 5)
    bench.run(1, a, b)
    term = a.engine.term

    bench.crash(a)
    bench.roll_back(b, copy)
    bench.start(b, c)
    bench.elect(b, c)
    assert b.engine.term == term
    bench.write(b, later_writes)
    bench.run(2, b, c)


@pytest.mark.parametrize("later_writes", [0, 2, 5, 9])
@pytest.mark.parametrize("trimmed", [False, True])
def test_a_node_gives_way_whole_to_a_majority_with_another_history(three, later_writes, trimmed):
    bench, a, b, c = three
    fork(bench, a, b, c, later_writes)
    if trimmed:
        bench.compact(b)

    bench.start(a)
    bench.run(1, a, b, c)
    assert (len(a.commands), a.replica.ready) == (5, False)
    bench.run(4, a, b, c)
    assert "different history" in a.gave_way
    assert (b.replica.ready, c.replica.ready) == (True, True)

    bench.start(a)
    bench.run(1, a)
    assert len(a.commands) == 5


def test_a_longer_log_of_another_history_wins_no_vote(three):
    bench, a, b, c = three
    fork(bench, a, b, c, later_writes=2)
    bench.crash(b, c)
    bench.start(a, b, c)

    assert not bench.try_to_elect(a, b, c)
    bench.run(8, a, b, c)
    assert [bool(node.gave_way) for node in (a, b, c)] == [True, False, False]
    assert (len(b.commands), b.commands) == (2, c.commands)


def test_a_follower_whose_leader_has_gone_sees_the_dispute(three):
    bench, a, b, c = three
    fork(bench, a, b, c, later_writes=2)
    bench.crash(b)
    bench.start(a)

    assert not bench.try_to_elect(a, c)
    assert c.engine.is_disputed


def test_a_thawed_leader_of_another_history_unseats_nobody(three):
    bench, a, b, c = three
    copy = b.folder.copy()
    bench.crash(c)
    bench.write(a, 5)
    bench.run(1, a, b)
    bench.roll_back(b, copy)
    bench.start(b, c)
    bench.cut(a, b, c)
    bench.elect(b, c)
    bench.write(b, 2)
    bench.run(1, b, c)

    bench.connect(a, b, c)
    bench.run(8, a, b, c)
    assert [bool(node.gave_way) for node in (a, b, c)] == [True, False, False]


@pytest.mark.parametrize("witness_restarts", [False, True])
def test_a_node_that_is_seen_to_have_gone_back_votes_no_more(three, witness_restarts):
    bench, a, b, c = three
    copy = b.folder.copy()
    bench.crash(c)
    bench.write(a, 5)
    bench.run(1, a, b)
    if witness_restarts:
        bench.crash(a)
        bench.start(a)

    bench.roll_back(b, copy)
    bench.start(b, c)
    bench.run(4, a, b, c)
    assert "gone back in time" in b.gave_way
    assert len(c.commands) == 5


def test_a_leader_that_has_gone_back_is_seen_by_its_followers(three):
    bench, a, b, c = three
    copy = a.folder.copy()
    bench.write(a, 5)
    bench.run(1, a, b, c)

    bench.roll_back(a, copy)
    bench.start(a)
    bench.run(1, a, b, c)
    assert "gone back in time" in a.gave_way


def pass_an_audit(bench, leader, *running):
    bench.run(checkpoints.AUDIT_PERIOD_MS / 1000, *running)
    bench.submit(leader, b"%f" % bench.now)
    bench.run(1, *running)


@pytest.mark.parametrize("faulty", [0, 1])
def test_a_replica_whose_state_differs_gives_way(three, faulty):
    bench, *nodes = three
    bench.submit(nodes[0], b"right")
    pass_an_audit(bench, nodes[0], *nodes)
    assert all(node.replica.audit.compared_index for node in nodes)

    bench.expects_forks = True
    nodes[faulty].commands[0] = b"wrong"
    pass_an_audit(bench, nodes[0], *nodes)
    assert [node for node in nodes if node.gave_way] == [nodes[faulty]]


def test_two_replicas_that_differ_say_so_and_wait_for_the_third(three, caplog):
    bench, a, b, c = three
    bench.submit(a, b"right")
    bench.run(1, a, b, c)
    bench.expects_forks = True
    b.commands[0] = b"wrong"

    pass_an_audit(bench, a, a, b)
    assert (a.replica.audit.differs_from, b.gave_way) == ({b.id}, "")
    assert "The state of B at entry" in caplog.text

    bench.run(1, a, b, c)
    assert ("differs from that of A and C" in b.gave_way, a.gave_way) == (True, "")


@pytest.mark.parametrize("miscounting", [[0], [1], [1, 2]])
def test_a_wrong_digest_of_a_sound_state_takes_no_node_out(three, miscounting):
    bench, *nodes = three
    for number in miscounting:
        nodes[number].machine.digest_error = 1

    pass_an_audit(bench, nodes[0], *nodes)
    assert [node.machine.digest_error for node in nodes] == [0, 0, 0]
    assert not any(node.replica.audit.differs_from for node in nodes)
    bench.heal()


def test_an_outvoted_node_answers_nothing_while_the_others_recount(three):
    bench, a, b, c = three
    bench.expects_forks = True
    bench.submit(a, b"right")
    bench.run(1, a, b, c)
    c.commands[0] = b"wrong"
    a.replica.audit._is_recounting = True  # as with a large backlog, it takes long
    pass_an_audit(bench, a, a, b, c)

    results = bench.submit(c, b"held")
    bench.run(2, a, b, c)
    assert (results, c.replica.ready, c.gave_way) == ([], False, "")

    a.replica.audit._is_recounting = False
    bench.run(1, a, b, c)
    assert "differs from that of A and B" in c.gave_way
