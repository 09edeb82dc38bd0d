"""Reading a list that comes in pages."""

from typing import Any

from quorumq.client.transport import Transport


async def all_pages(transport: Transport, action: str, member: str, **request: object) -> list[Any]:
    """`member` is the one of each page that has its items."""
    items: list[Any] = []
    while True:
        page = await transport.call(action, request)
        items += page.get(member, ())
        if not page.get("NextToken"):
            return items
        request["NextToken"] = page["NextToken"]
