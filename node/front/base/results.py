"""What an action returns, which either protocol can write."""

from typing import Any

Result = dict[str, Any]


def without_empty(result: Result) -> Result:
    """AWS leaves empty collections out, even where its model requires them."""
    return {name: value for name, value in result.items() if value}
