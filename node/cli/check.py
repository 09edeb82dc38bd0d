"""`quorumq config check`."""

from collections.abc import Sized
from pathlib import Path

import click

from quorumq.client.cli.options import GivenPath
from quorumq.cluster.errors import CannotRun
from quorumq.node.cli.options import NodeCommand
from quorumq.node.config.settings import load_settings
from quorumq.node.config.sources import BadSetting, Sources


@click.group()
def config() -> None:
    """Work with config files."""


@config.command(cls=NodeCommand)
@click.argument("file", type=GivenPath(), envvar="QUORUMQ_CONFIG")
def check(file: Path) -> None:
    """Check a node's config FILE, with any QUORUMQ_ variables, as `serve` would."""
    try:
        checked = load_settings(Sources(file, flags={}))
    except BadSetting as error:
        raise CannotRun(f"In {file}, {error}") from error
    declared = _counted(checked.declared.queues, "declared queue")
    if checked.declared.topics:
        declared += f" and {_counted(checked.declared.topics, 'topic')}"
    click.echo(
        f"{file} is sound: node {checked.name} of {len(checked.host.listed)}, "
        f"{'HTTPS' if checked.certificate else 'HTTP'} on {checked.listen}, "
        f"{_counted(checked.keys, 'access key')}, {declared}."
    )


def _counted(things: Sized, noun: str) -> str:
    return f"1 {noun}" if len(things) == 1 else f"{len(things)} {noun}s"
