"""`quorumq config check`."""

from pathlib import Path

import click

from quorumq.cluster.errors import CannotRun
from quorumq.node.cli.options import NodeCommand
from quorumq.node.config.settings import load_settings
from quorumq.node.config.sources import BadSetting, Sources


@click.group()
def config() -> None:
    """Work with config files."""


@config.command(cls=NodeCommand)
@click.argument("file", envvar="QUORUMQ_CONFIG")
def check(file: str) -> None:
    """Check a node's config FILE, with any QUORUMQ_ variables, as `serve` would."""
    try:
        checked = load_settings(Sources(Path(file), flags={}))
    except BadSetting as error:
        raise CannotRun(f"In {file}, {error}") from error
    declared = f"{len(checked.declared.queues)} declared queues"
    if checked.declared.topics:
        declared += f" and {len(checked.declared.topics)} topics"
    click.echo(
        f"{file} is sound: node {checked.name} of {len(checked.host.listed)}, "
        f"{'HTTPS' if checked.certificate else 'HTTP'} on {checked.listen}, "
        f"{len(checked.keys)} access keys, {declared}."
    )
