"""The `quorumq` command."""

from typing import Any

import click

from quorumq.client.errors import Refused, Unreachable
from quorumq.cluster.errors import CannotRun, Damaged
from quorumq.node.cli import receive, run, send, status, work

_REBUILD = (
    "Nothing was changed. If a majority of the nodes is healthy, move this node's data directory "
    "aside and start it again: it will rebuild from them."
)


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except Damaged as error:
            raise click.ClickException(f"{error} {_REBUILD}") from error
        except Unreachable as error:
            hint = "If no cluster runs there, start one with `quorumq up`, or pass --endpoint."
            raise click.ClickException(f"{str(error).rstrip('.')}. {hint}") from error
        except (CannotRun, Refused) as error:
            raise click.ClickException(str(error)) from error


@click.group(cls=_Commands, context_settings={"show_default": True, "max_content_width": 100})
@click.version_option(package_name="quorumq")
def main() -> None:
    """A replicated message queue that speaks Amazon SQS's API."""


for command in run.up, run.serve, status.status, send.send, receive.receive, work.work:
    main.add_command(command)
