"""How the driver shares the loop, on a clock that each step of work moves."""

import asyncio
from types import SimpleNamespace

import pytest

from quorumq.node.front import driver as driver_module
from quorumq.node.front.driver import PASS_S_MAX, PAUSE, Driver

STEP_S = 0.003


@pytest.fixture
async def rig(monkeypatch):
    rig = SimpleNamespace(now=0.0, done=[], begun=set(), most_begun=0)
    monkeypatch.setattr(driver_module, "time", SimpleNamespace(monotonic=lambda: rig.now))
    driver = Driver(lambda _take_answers: lambda _asks: None, lambda _keys: None)

    def work(name, steps, waits_first):
        if waits_first:
            yield PAUSE
        rig.begun.add(name)
        for step in range(steps):
            if step:
                yield PAUSE
            rig.now += STEP_S
            rig.most_begun = max(rig.most_begun, len(rig.begun))
        rig.begun.remove(name)
        return name

    rig.start = lambda *arguments: driver.start(work(*arguments), rig.done.append)
    return rig


async def longest_pass_s(rig, until):
    longest_s = 0
    while not until():
        before = rig.now
        await asyncio.sleep(0)
        longest_s = max(longest_s, rig.now - before)
    return longest_s


@pytest.mark.parametrize(("steps", "waits_first"), [(1, False), (5, True)])
async def test_the_budget_is_for_all_requests_together(rig, steps, waits_first):
    for number in range(300):
        rig.start(number, steps, waits_first)
    assert await longest_pass_s(rig, lambda: len(rig.done) == 300) <= PASS_S_MAX + STEP_S
    assert rig.most_begun == 1


async def test_slow_requests_end_one_after_another_and_not_all_at_the_end(rig):
    for number in range(10):
        rig.start(number, 1000, True)
    await longest_pass_s(rig, lambda: rig.done)
    assert (rig.done, rig.now < 2000 * STEP_S) == ([0], True)
    await longest_pass_s(rig, lambda: len(rig.done) == 10)
    assert rig.done == list(range(10))


async def test_a_quick_request_overtakes_a_crowd_of_slow_ones(rig):
    for number in range(300):
        rig.start(number, 5, True)
    await asyncio.sleep(0)
    rig.start("quick", 1, False)
    await asyncio.sleep(0)
    assert "quick" in rig.done


async def test_endless_work_does_not_hold_up_what_waits_behind_it(rig):
    endless = [rig.start(number, 10**9, True) for number in range(10)]
    rig.start("brief", 3, True)
    await longest_pass_s(rig, lambda: rig.done or rig.now > 5)
    assert rig.done == ["brief"]
    for job in endless:
        job.on_done = None
