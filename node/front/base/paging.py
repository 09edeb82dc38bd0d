"""Long lists come in pages. A token is the position of a page's last item, in base64."""

import base64
import re
from collections.abc import Callable, Sequence
from typing import TypeVar

T = TypeVar("T")


def position_in(token: str, form: re.Pattern[str]) -> re.Match[str] | None:
    """None unless the token holds a position of that form."""
    try:
        return form.fullmatch(base64.b64decode(token, validate=True).decode())
    except ValueError:
        return None


def count_to_ask_for(page_size: int) -> int:
    """The item beyond the page shows that another page follows."""
    return page_size + 1


def page_of(
    found: Sequence[T], page_size: int, position_of: Callable[[T], str]
) -> tuple[Sequence[T], dict[str, str]]:
    """The page's items, and the member of the result that leads to the next page, if any."""
    page = found[:page_size]
    if len(found) <= page_size:
        return page, {}
    return page, {"NextToken": base64.b64encode(position_of(page[-1]).encode()).decode()}
