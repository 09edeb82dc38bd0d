import asyncio
from random import Random

import pytest

from quorumq.chaos.harness.pace import Pace
from quorumq.chaos.simulation.loop import SimulatedLoop


def calls_in(seconds, answer_s, outage_s=0):
    """Of a client that means to make ten a second."""

    async def count():
        pace, calls = Pace(Random(1), 0.1), 0
        await asyncio.sleep(outage_s)
        end = loop.time() + seconds
        while loop.time() < end:
            await pace.wait()
            await asyncio.sleep(answer_s)
            calls += 1
        return calls

    with asyncio.Runner(loop_factory=SimulatedLoop) as runner:
        loop = runner.get_loop()
        return runner.run(count())


@pytest.mark.parametrize("answer_s", [0.001, 0.08])
def test_the_rate_does_not_depend_on_how_fast_calls_are_answered(answer_s):
    assert calls_in(200, answer_s) == pytest.approx(2000, rel=0.05)


def test_no_flood_follows_an_outage():
    assert calls_in(1, 0.001, outage_s=60) < 30
