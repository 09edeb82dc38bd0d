"""What the commands that talk to a running cluster share."""

import asyncio
from collections.abc import Iterable, Sequence
from typing import Any

from quorumq.client import BlockingClient
from quorumq.client.terminal import escaped
from quorumq.client.transport import ATTEMPT_S, Transport

CHANGE_ATTEMPT_S = 25  # a node may hold a request through an election, and then work on it


def connect(endpoint: list[str]) -> BlockingClient:
    """A person is waiting, so it gives up sooner than a program would."""
    return BlockingClient(endpoint, patience_s=3)


def page(
    endpoint: list[str], method: str, path: str, patience_s: float = 10, **query: str
) -> dict[str, Any]:
    async def fetch() -> dict[str, Any]:
        attempt_s = CHANGE_ATTEMPT_S if method == "POST" else ATTEMPT_S
        async with Transport(endpoint, attempt_s=attempt_s, patience_s=patience_s) as transport:
            return await transport.page(method, path, **query)

    return asyncio.run(fetch())


def table(heads: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    cells = [heads, *([escaped(str(cell)) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
