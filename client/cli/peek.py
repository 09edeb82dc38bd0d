"""`quorumq peek`."""

import contextlib
import json
from itertools import islice

import click

from quorumq.client import BlockingClient
from quorumq.client.cli.remote import json_option, with_client
from quorumq.client.cli.selection import (
    SHOWN_CHARACTERS,
    Found,
    Selection,
    as_table,
    search,
    with_selection,
)


@click.command()
@click.argument("queue")
@with_selection
@click.option("--count", default=10, type=click.IntRange(1), help="How many, from the oldest.")
@with_client
@json_option
def peek(
    client: BlockingClient, queue: str, selection: Selection, count: int, as_json: bool
) -> None:
    """Show or search messages, and change nothing. With --json, each is whole, on a line."""
    source, characters = client.queue(queue), None if as_json else SHOWN_CHARACTERS
    shown: list[Found] = []
    try:
        with contextlib.closing(search(client, source, selection, characters, count)) as messages:
            for message in islice(messages, count):
                click.echo(json.dumps(message)) if as_json else shown.append(message)
    finally:  # Ctrl-C still shows what was found
        if shown:
            click.echo(as_table(shown))
    if not (shown or as_json):
        click.echo("No message matches." if selection else "The queue is empty.", err=True)
    elif selection and len(shown) == count:
        click.echo(f"It stopped at {count:,}. There may be more: raise --count.", err=True)
