import asyncio
from random import Random
from types import SimpleNamespace

import pytest

from quorumq.node.core.queries import peeking
from quorumq.node.queues import commands as c
from quorumq.node.queues.state.backlog import Backlog
from quorumq.node.seam import LookAt, Peek
from support.queue_machine import ClockedQueues, new_message
from support.random_commands import places_in


@pytest.fixture
def queues():
    queues = ClockedQueues()
    queues.create("q")
    return queues


@pytest.fixture
def peeker(queues):
    return peeking.Peeker(queues, SimpleNamespace(small=lambda keys: None))


def send(queues, groups):
    numbers = queues.run(c.Send("q", [new_message(b"x", group) for group in groups])).items
    return list(zip(numbers, groups, strict=True))


async def read_all(peeker, count):
    seen, has_more = [0], True
    while has_more:
        page = await peeker.peek(Peek("q", seen[-1], count))
        seen += [each.message.key for each in page.deliveries]
        has_more = page.has_more
    return seen[1:]


@pytest.mark.parametrize("removed", [1, 2, 4])
async def test_no_message_is_passed_over_when_others_leave_during_a_peek(
    queues, peeker, removed, monkeypatch
):
    monkeypatch.setattr(peeking, "_GROUPS_PER_TURN", 5)
    places = send(queues, list("abcdefghbb"))
    asyncio.get_running_loop().call_soon(queues.run, c.RemoveMessages("q", places[:removed]))
    assert await read_all(peeker, 3) == [number for number, _ in places[removed:]]


@pytest.mark.parametrize("seed", range(10))
async def test_any_page_is_right_whatever_has_happened_since_the_last(
    queues, peeker, seed, monkeypatch
):
    monkeypatch.setattr(peeking, "KEPT_FROM_GROUPS", 1)
    monkeypatch.setattr(peeking, "_GROUPS_PER_TURN", 3)
    random, afters = Random(seed), [0] * 6
    for _ in range(300):
        send(queues, [str(random.randrange(30)) for _ in range(random.randrange(4))])
        places = places_in(queues.state.queues["q"].backlog)
        queues.run(c.RemoveMessages("q", random.sample(places, min(len(places), 1))))
        if random.random() < 0.1:
            queues.receive("q", 3)
        if random.random() < 0.01:
            queues.run(c.PurgeQueue("q"))

        search, count = random.randrange(len(afters)), random.randint(1, 5)
        keys = [
            key for key, _ in places_in(queues.state.queues["q"].backlog) if key > afters[search]
        ]
        page = await peeker.peek(Peek("q", afters[search], count))
        assert [each.message.key for each in page.deliveries] == keys[:count]
        assert page.has_more == (len(keys) > count)
        afters[search] = random.choice(keys[:count]) if page.has_more else 0


@pytest.mark.parametrize("rounds", [1, 2])
async def test_a_search_looks_at_each_group_only_a_few_times(queues, peeker, rounds, monkeypatch):
    def counted(*arguments, real=Backlog.first_waiting_key):
        looks.append(None)
        return real(*arguments)

    looks = []
    monkeypatch.setattr(Backlog, "first_waiting_key", counted)
    places = send(queues, list(map(str, range(5000))) * rounds)
    assert await read_all(peeker, 50) == [number for number, _ in places]
    assert len(looks) < 6 * len(places)

    looks.clear()
    for _ in range(10):  # as an open console does
        await peeker.peek(Peek("q", 0, 25))
        [found] = peeker.look_at(LookAt("q", *places[-1])).deliveries
        assert found.message.key == places[-1][0]
    assert len(looks) < 2 * 5000
