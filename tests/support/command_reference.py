"""docs/commands.md, made from the commands' own help. Run this file to write it anew."""

import copy
from pathlib import Path

import click

from quorumq.client.cli import main
from quorumq.client.cli.options import COMMAND_SETTINGS

PAGE = Path(__file__).parents[2] / "docs" / "commands.md"
SHARED = ("endpoint", "profile")
INTRODUCTION = """\
# Commands

This page is made from `quorumq COMMAND --help`, by `tests/support/command_reference.py`.
`quorumq-chaos` is in [Guarantees](guarantees.md#real-processes), and `quorumq-bench` in
[Performance](performance.md#method).

A command that talks to a cluster also takes these. Without them, it finds its
[endpoint and key](python-client.md#credentials-and-profiles) as the Python client does.
"""


def _leaves(context):
    """Each command that is not a group, in the order of the help."""
    command = context.command
    if not isinstance(command, click.Group):
        yield context
        return
    for name in command.list_commands(context):
        inner = command.get_command(context, name)
        yield from _leaves(click.Context(inner, context, name, **inner.context_settings))


def _help(context):
    """Without the options that are explained once."""
    shortened = copy.copy(context.command)
    shortened.params = [each for each in shortened.params if each.name not in SHARED]
    shortened.add_help_option = False
    if len(shortened.params) < len(context.command.params):
        shortened.epilog = "It also takes --endpoint and --profile."
    return shortened.get_help(context)


def _shared_options(context):
    options = [each for each in context.command.params if each.name in SHARED]
    formatter = context.make_formatter()
    formatter.write_dl([each.get_help_record(context) for each in options])
    return formatter.getvalue().rstrip()


def text():
    root = click.Context(main, info_name="quorumq", terminal_width=100, **COMMAND_SETTINGS)
    contexts = {each.command_path.removeprefix("quorumq "): each for each in _leaves(root)}
    parts = [INTRODUCTION, f"```text\n{_shared_options(contexts['status'])}\n```\n"]
    parts += ["| Command | What it does |", "|---|---|"]
    for name, context in contexts.items():
        summary = context.command.get_short_help_str(limit=200)
        parts.append(f"| [`{name}`](#{name.replace(' ', '-')}) | {summary} |")
    for name, context in contexts.items():
        parts.append(f"\n## {name}\n\n```text\n{_help(context)}\n```")
    return "\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(text())
