"""Types for the values of flags and arguments."""

import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import click

COMMAND_SETTINGS = {
    "show_default": True,
    "max_content_width": 100,
    "help_option_names": ["-h", "--help"],
}


class Parsed(click.ParamType):  # type: ignore[type-arg]
    """A value that a function parses, raising ValueError with the reason."""

    def __init__(self, name: str, parse: Callable[[Any], object]) -> None:
        self.name, self._parse = name, parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._parse(value)
        except ValueError as error:
            self.fail(str(error), param, ctx)


def matching(name: str, pattern: str | re.Pattern[str], rule: str) -> Parsed:
    def parse(value: str) -> str:
        if not re.fullmatch(pattern, value.strip()):
            raise ValueError(f"{value!r} is not {rule}")
        return value.strip()

    return Parsed(name, parse)


def _not_empty(text: str) -> str:
    if not text.strip():
        raise ValueError("it is empty")
    return text.strip()


def any_text(name: str) -> Parsed:
    """For a value that the node checks. An empty one is usually a script's unset variable."""
    return Parsed(name, _not_empty)


class GivenPath(click.Path):
    """An empty one is refused, where Python would take it for the current directory."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Path:
        if value == "":
            self.fail("it is empty", param, ctx)
        return Path(os.fsdecode(super().convert(value, param, ctx)))


def _pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name.strip() and equals):
        raise ValueError(f"{text!r} is not NAME=VALUE")
    return name.strip(), value.strip()


PAIR = Parsed("NAME=VALUE", _pair)
attributes_argument = click.argument(
    "attributes", metavar="[ATTRIBUTE=VALUE]...", nargs=-1, type=PAIR
)
tag_option = click.option("--tag", "tags", multiple=True, type=PAIR, help="Can be repeated.")
untag_option = click.option("--untag", metavar="NAME", multiple=True, help="Remove this tag.")
yes_option = click.option("--yes", is_flag=True, help="Do not ask.")


def tag_changes(tags: Iterable[tuple[str, str]], untag: Iterable[str]) -> dict[str, str | None]:
    """What --tag and --untag ask for. None removes a tag."""
    added, removed = dict(tags), dict.fromkeys(untag)
    if both := added.keys() & removed.keys():
        raise click.UsageError(f"The tag {min(both)!r} is given to both --tag and --untag.")
    return added | removed
