"""What the commands that talk to a running cluster share."""

import asyncio
import contextlib
import functools
import os
import re
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import click

from quorumq.client.async_client import Client
from quorumq.client.blocking import BlockingClient
from quorumq.client.cli.options import Parsed, any_text
from quorumq.client.endpoints import DEFAULT_ENDPOINT, listed, parse_endpoints
from quorumq.client.errors import Misconfigured, Refused
from quorumq.client.settings import ClientSettings, settle
from quorumq.client.terminal import escaped
from quorumq.client.transport import Transport

PATIENCE_S = 3  # a person is waiting, and a wrong endpoint is the likely cause of a silence

T = TypeVar("T")
Command = Callable[..., None]

_ENDPOINTS = Parsed("URL,...", lambda text: [str(url) for url in parse_endpoints(text)])
_QUEUE = any_text("QUEUE")  # its name or URL
_ACCOUNT_IN_URL = re.compile(r"[^:]*://.*/([0-9]{12})/[^/]+")


def queue_name_in(name_or_url: str) -> str:
    """Any other text with a slash stays whole, so that the node refuses it."""
    return name_or_url.rpartition("/")[2] if "://" in name_or_url else name_or_url


def require_account(name_or_url: str, account_id: str | None) -> None:
    """A command that finds a queue by its name must not take ours for another account's."""
    if account_id and (given := _account_in(name_or_url)) not in (None, account_id):
        raise click.ClickException(
            f"That queue is of another account, {given}. This cluster is account {account_id}. "
            "For its queue of that name, give just the name."
        )


def _account_in(name_or_url: str) -> str | None:
    match = _ACCOUNT_IN_URL.fullmatch(name_or_url)
    return match[1] if match else None


def _queues(text: str) -> list[str]:
    queues = [each.strip() for each in text.split(",")]
    names = list(map(queue_name_in, queues))
    if not all(names):
        raise ValueError(f"{text!r} has a part that is not a queue's name")
    if len(set(names)) < len(names):
        raise ValueError(f"{text!r} names a queue twice")
    return queues


# Call this with a `help` text, for a command whose --endpoint has no default.
make_endpoint_option = functools.partial(click.option, "--endpoint", type=_ENDPOINTS)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
queue_argument = click.argument("queue", type=_QUEUE)
topic_argument = click.argument("name", type=any_text("NAME"))
queues_argument = click.argument("queues", metavar="QUEUE[,...]", type=Parsed("QUEUE", _queues))
create_option = click.option("--create", is_flag=True, help="Create the queue if it is missing.")


def endpoint_option(command: Command) -> Command:
    """Add --endpoint and --profile. The command gets the `settings` that follow from them."""

    @functools.wraps(command)
    def run(*arguments: Any, endpoint: list[str] | None, profile: str | None, **given: Any) -> None:
        try:
            command(*arguments, settings=settle(endpoint, profile=profile), **given)
        except Misconfigured as error:
            raise click.ClickException(escaped(str(error))) from error

    profile_option = click.option(
        "--profile", type=any_text("NAME"), help="A profile in AWS's config and credentials files."
    )
    text = f"Any node, or several.  [default: from the environment, or {DEFAULT_ENDPOINT}]"
    return make_endpoint_option(help=text)(profile_option(run))


def confirm_at(endpoints: Sequence[object], question: str) -> None:
    """Ask before something is destroyed, saying where. Any answer but yes ends the command."""
    try:
        click.confirm(escaped(f"At {listed(endpoints)}: {question}"), abort=True, err=True)
    except click.Abort:
        if not os.isatty(0):
            click.echo("In a script, answer with --yes.", err=True)
        raise


def with_client(command: Command) -> Command:
    """Add --endpoint, and pass the command a client of that endpoint as its first argument."""

    @functools.wraps(command)
    def run(settings: ClientSettings, **given: Any) -> None:
        with BlockingClient(settings, patience_s=PATIENCE_S) as client:
            command(client, **given)

    return endpoint_option(run)


async def find_queue(settings: ClientSettings, name_or_url: str, create: bool) -> str:
    """The queue's URL. The command's later calls are more patient than this first one."""
    name = queue_name_in(name_or_url)
    async with Client(settings, patience_s=PATIENCE_S) as client:
        try:
            found = await client.queue(name)
        except Refused as error:
            if not error.code.endswith("NonExistentQueue"):
                raise
            if not create:
                raise click.ClickException(f"{error.message} Pass --create to make it.") from error
            found = await client.create_queue(name)
    require_account(name_or_url, _account_in(found.url))
    return found.url


@contextlib.contextmanager
def if_unknown_to_the_node(message: str) -> Iterator[None]:
    """End the command with this, if the node's release lacks the action that is called."""
    try:
        yield
    except Refused as error:
        if error.code != "InvalidAction":
            raise
        raise click.ClickException(message) from error


def ask_node(transport: Transport, method: str, path: str, **query: str) -> dict[str, Any]:
    async def ask() -> dict[str, Any]:
        async with transport:
            return await transport.call_path(method, path, **query)

    return asyncio.run(ask())


def polled(fetch: Callable[[], T], pause_s: float = 0.2) -> Iterator[T]:
    """The result of `fetch` now, and again after each pause."""
    while True:
        yield fetch()
        time.sleep(pause_s)
