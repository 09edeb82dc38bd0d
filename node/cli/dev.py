"""`quorumq dev`."""

import contextlib
import secrets
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

import click
import uvloop

from quorumq.client.cli.options import matching
from quorumq.cluster.disk import directory
from quorumq.cluster.disk.files import replace_file
from quorumq.cluster.errors import CannotRun
from quorumq.cluster.host import HostSettings
from quorumq.cluster.peers.address import Address
from quorumq.node.admin import logs
from quorumq.node.cli.options import NodeCommand, file_errors, with_settings
from quorumq.node.config.declarations import ACCOUNT_ID, ADDRESS, PATH, PUBLIC_URL, REGION
from quorumq.node.config.settings import Settings, front_settings, memory_plan
from quorumq.node.config.sources import Sources
from quorumq.node.definitions import document
from quorumq.node.front.access.addressing import Development
from quorumq.node.serve import Node

NAME = "dev"
SECRET_FILE = "dev-secret"  # it also marks the directory as this command's
# Small, since a container's temporary folder often is.
CHECKPOINT_BYTES, RESERVE_BYTES = 8 << 20, 32 << 20
_REGION_FLAG = replace(REGION, help="The region in ARNs.  [default: the caller's]", default=None)


# Only flags say where it listens and what it opens. A production file or variable must not.
@click.command(cls=NodeCommand)
@click.option("--listen", type=ADDRESS, default="localhost:9324", help="Where clients connect.")
@click.option("--data", type=PATH, help="Keep the queues here.  [default: until it stops]")
@click.option(
    "--allow-host",
    "hosts",
    multiple=True,
    type=matching("NAME", r"[A-Za-z0-9_.-]{1,253}(:[0-9]+)?", "a host's name, such as sqs.test"),
    help="A further name under which clients reach it. Repeatable.",
)
@click.option("--create-queues", is_flag=True, help="Create a queue when it is first used.")
@with_settings(ACCOUNT_ID, _REGION_FLAG, PUBLIC_URL)
def dev(
    sources: Sources,
    listen: Address,
    data: Path | None,
    hosts: tuple[str, ...],
    create_queues: bool,
) -> None:
    """Run one node for development and tests. It takes any credentials, or none.

    Of a config file it reads only [queues], [topics], account_id, region and public_url.
    """
    names = {host.partition(":")[0].lower() for host in hosts}
    if url := sources[PUBLIC_URL]:
        names.add(urlsplit(url).hostname)
    takes_proxies = bool(names) or not listen.is_loopback
    memory = memory_plan(sources, fronts=0)
    development = Development(
        frozenset(names), takes_proxies, create_queues, follows_region=not sources.gives(REGION)
    )
    front = front_settings(sources, memory, development)
    declared = document.in_config(sources.file, front.account)

    def announce() -> None:
        kept = f"Its data is in {data}." if data else "Its data goes when it stops."
        click.echo(f"quorumq dev is ready at http://{listen}, with a console at /console. {kept}")
        if not listen.is_loopback:
            click.echo(
                f"Warning: It is open. Anyone who can reach {listen} can read, send and delete "
                "everything. For real data, use `quorumq serve`."
            )
        click.echo("Ready.")  # Testcontainers waits for this line of LocalStack's

    async def run(folder: Path, secret: str) -> None:
        nowhere = Address("127.0.0.1", 0)  # it has no peers
        host = HostSettings(
            listed={NAME: Address("127.0.0.1", 1)},
            checkpoint_bytes=CHECKPOINT_BYTES,
            reserve_bytes=RESERVE_BYTES,
            founding_wait_s=0,
            state_bytes_max=memory.state_bytes,
        )
        settings = Settings(
            name=NAME,
            data=folder / NAME,
            listen=listen,
            peer_listen=nowhere,
            host=host,
            front=front,
            keys=(),
            fronts=0,
            certificate=None,
            cluster_secrets=[secret],
            declared=declared,
            logs_json=False,
            memory_limit_bytes=memory.limit_bytes,
        )
        await Node(settings, on_ready=announce).run()

    logs.configure(NAME, as_json=False)
    with file_errors("Stopped"), _own_folder(data) as (folder, secret):
        uvloop.run(run(folder, secret))


@contextlib.contextmanager
def _own_folder(data: Path | None) -> Iterator[tuple[Path, str]]:
    with contextlib.ExitStack() as stack:
        data = data or Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="quorumq-dev-")))
        directory.lock(data)
        if not (path := data / SECRET_FILE).exists():
            if names := directory.names_in(data):
                raise CannotRun(
                    f"{data} holds {names[0]!r}, and is not from `quorumq dev`, which would serve "
                    "it to anyone. Point --data at an empty directory. Nothing was changed."
                )
            replace_file(path, f"{secrets.token_hex(32)}\n".encode())
        yield data, path.read_text().strip()
