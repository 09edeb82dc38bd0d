"""Cluster time follows monotonic clocks, and asks the wall clock only about a full outage."""

import pytest

YEAR_S = 365 * 86400


def stamp_now(bench, *nodes):
    bench.submit(nodes[0], b"%d" % next(bench.serial))
    bench.run(3, *nodes)
    return nodes[0].machine.stamp


@pytest.mark.parametrize("wall_offset", [-YEAR_S, YEAR_S])
def test_a_new_leader_carries_on_whatever_its_wall_clock_says(three, wall_offset):
    bench, a, b, c = three
    before = stamp_now(bench, a, b, c)
    bench.run(57, a, b, c)

    b.wall_offset = c.wall_offset = wall_offset
    bench.crash(a)
    after = stamp_now(bench, b, c)
    assert after.now_ms - before.now_ms == pytest.approx(60_000, abs=500)
    assert after.uptime_ms - before.uptime_ms == after.now_ms - before.now_ms


def test_a_restarted_leader_learns_the_time_from_a_node_that_stayed_up(three):
    bench, a, b, c = three
    before = stamp_now(bench, a, b, c)
    bench.crash(a, b)
    bench.run(57, c)

    b.wall_offset = YEAR_S
    bench.start(b)
    bench.elect(b, c)
    after = stamp_now(bench, b, c)
    assert after.uptime_ms - before.uptime_ms == pytest.approx(62_000, abs=500)


@pytest.mark.parametrize(("wall_offset", "outage_ms"), [(0, 3_604_000), (-YEAR_S, 0)])
def test_a_full_outage_counts_as_time_but_never_as_uptime(three, wall_offset, outage_ms):
    bench, a, b, c = three
    before = stamp_now(bench, a, b, c)
    bench.power_cut(a, b, c)
    bench.now += 3600

    for node in a, b, c:
        node.wall_offset = wall_offset
    bench.start(a, b, c)
    after = stamp_now(bench, a, b, c)
    assert after.now_ms - before.now_ms == pytest.approx(outage_ms, abs=500)
    assert 0 <= after.uptime_ms - before.uptime_ms < 500


def test_heartbeats_that_waited_out_a_freeze_do_not_set_the_clock_back(three):
    bench, a, b, c = three
    before = stamp_now(bench, a, b, c)
    bench.beat(a)
    bench.now += 57
    bench.deliver(a, b)
    bench.deliver(a, c)

    bench.crash(a)
    after = stamp_now(bench, b, c)
    assert after.now_ms - before.now_ms == pytest.approx(60_000, abs=1000)
