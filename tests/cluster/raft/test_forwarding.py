"""A command applies once, whatever happens to the leader or the link on its way."""

from quorumq.cluster.raft.forwarding import NoResult


def test_a_command_is_held_through_an_election(three):
    bench, a, b, c = three
    bench.crash(a)
    results = bench.submit(c, b"held")
    assert results == []

    bench.run(1, b, c)
    assert results == [b"held"]
    bench.heal()


def test_a_command_that_died_with_the_leader_is_sent_again(three):
    bench, a, b, c = three
    results = bench.submit(c, b"again")
    bench.deliver(c, a)
    bench.tick(a)

    bench.crash(a)
    bench.run(1, b, c)
    assert results == [b"again"]
    bench.heal()


def test_a_command_that_outlived_the_leader_is_not_sent_again(three):
    bench, a, b, c = three
    results = bench.submit(c, b"once")
    bench.deliver(c, a)
    bench.tick(a)
    bench.deliver(a, b)

    bench.crash(a)
    bench.run(1, b, c)
    assert results == [b"once"]
    bench.heal()


def test_commands_apply_once_when_the_link_to_the_leader_breaks(three):
    bench, a, b, c = three
    in_the_log = bench.submit(c, b"in the log")
    bench.deliver(c, a)
    bench.tick(a)
    at_the_leader = bench.submit(c, b"waiting at the leader")
    bench.deliver(c, a)
    on_the_wire = bench.submit(c, b"on the wire")

    bench.cut(a, c)
    bench.connect(a, c)
    bench.run(1, a, b, c)
    assert a.engine.leads
    assert in_the_log + at_the_leader + on_the_wire == a.commands
    assert len(a.commands) == 3
    bench.heal()


def test_an_abandoned_command_stays_out_of_the_log_if_it_still_can(three):
    bench, a, b, c = three
    results = bench.submit(c, b"never mind")
    c.replica.abandon(c.last_request)
    bench.tick(c)

    bench.deliver(c, a)
    bench.run(1, a, b, c)
    assert (results, a.commands) == ([NoResult.NOT_APPLIED], [])


def test_an_abandoned_command_that_applies_all_the_same_gives_its_result(three):
    bench, a, b, c = three
    results = bench.submit(c, b"too late")
    bench.deliver(c, a)
    bench.tick(a)

    c.replica.abandon(c.last_request)
    bench.run(1, a, b, c)
    assert results == [b"too late"]


def test_a_command_that_a_snapshot_may_cover_has_an_unknown_outcome(three):
    bench, a, b, c = three
    results = bench.submit(c, b"skipped")
    bench.deliver(c, a)
    bench.tick(a)
    bench.cut(c, a, b)
    bench.run(1, a, b)
    bench.write(a, 4)
    bench.run(1, a, b)
    bench.compact(a)

    bench.heal()
    assert results == [NoResult.UNKNOWN]
    assert c.commands.count(b"skipped") == 1


def test_only_the_node_that_was_asked_hears_of_the_commit_before_the_next_heartbeat(three):
    bench, a, b, c = three
    bench.beat(a)
    results = bench.submit(c, b"awaited")
    bench.deliver(c, a)
    bench.tick(a)
    for follower in b, c:
        bench.deliver(a, follower)
        bench.deliver(follower, a)
    bench.tick(a)

    assert bench.pending(a, b) == 0
    bench.deliver(a, c)
    bench.tick(c)
    assert (results, b.commands) == ([b"awaited"], [])

    bench.beat(a)
    bench.deliver(a, b)
    bench.tick(b)
    assert b.commands == [b"awaited"]


def test_a_leader_that_answers_before_its_next_fsync_counts_no_unsynced_copy(three):
    bench, a, b, _ = three
    first = bench.submit(a, b"first")
    second = bench.submit(a, b"second")
    bench.deliver(a, b)
    bench.deliver(b, a)
    bench.tick(a)
    assert first == [b"first"]
    assert a.replica.log.has_unsynced

    bench.deliver(a, b)
    a.folder.syncs_until_power_cut = 0
    [ack] = bench.take_pending(b, a)
    a.replica.receive(b.id, ack)
    engine, committed = a.engine, a.engine.committed
    bench.tick(a)
    assert (a.replica, engine.committed, second) == (None, committed, [])
    bench.heal()
