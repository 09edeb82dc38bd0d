"""Asking before a change that drops or opens something. The cluster says which changes do."""

from collections.abc import Sequence

import click

from quorumq.client.blocking import BlockingClient
from quorumq.client.cli.remote import confirm_at, if_unknown_to_the_node
from quorumq.client.terminal import escaped


def confirm_dangers(client: BlockingClient, preview: str, **change: object) -> None:
    """`preview` is the action that judges the change. Any answer but yes ends the command."""
    advice = "This node cannot say whether the change is dangerous. Upgrade it, or pass --yes."
    with if_unknown_to_the_node(advice):
        dangers: Sequence[str] = client.call(preview, **change)["Dangers"]
    for danger in dangers:
        click.echo(escaped(f"Warning: {danger}"), err=True)
    if dangers:
        confirm_at(client.endpoints, "Go on?")
