"""Wall clocks that jump."""

from quorumq.chaos.real.rigged_node import Orders
from quorumq.chaos.real.stage import Stage, names

_JUMPS_S = (3600, 365 * 86400)


async def forward(stage: Stage) -> str:
    return await _set_clocks(stage, stage.random.choice(_JUMPS_S))


async def back(stage: Stage) -> str:
    return await _set_clocks(stage, -stage.random.choice(_JUMPS_S))


async def _set_clocks(stage: Stage, offset_s: int) -> str:
    nodes = stage.random.choice([stage.nodes, [await stage.leader_or_any()]])
    for node in nodes:
        Orders(clock_offset_s=offset_s).give(node.data)
    await stage.let_it_last()
    return f"{names(nodes)} by {offset_s / 3600:+,.0f} h"
