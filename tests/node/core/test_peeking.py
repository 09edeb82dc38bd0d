import asyncio
from types import SimpleNamespace

import pytest

from quorumq.node.core.peeking import peek
from quorumq.node.queues import commands as c
from quorumq.node.seam import Peek
from support.queue_machine import ClockedQueues, new_message


@pytest.mark.parametrize("removed", [1, 2, 4])
async def test_no_message_is_passed_over_when_others_leave_during_a_peek(removed):
    queues, reader = ClockedQueues(), SimpleNamespace(small=lambda keys: None)
    queues.run(c.CreateQueue("q", {}, {}))
    groups = list("abcdefghbb")
    numbers = queues.run(c.Send("q", [new_message(b"x", group) for group in groups])).items
    places = list(zip(numbers, groups, strict=True))
    asyncio.get_running_loop().call_soon(queues.run, c.RemoveMessages("q", places[:removed]))

    seen, has_more = [0], True
    while has_more:
        page = await peek(queues, reader, Peek("q", seen[-1], 3))
        seen += [each.message.key for each in page.deliveries]
        has_more = page.has_more
    assert seen[1:] == numbers[removed:]
