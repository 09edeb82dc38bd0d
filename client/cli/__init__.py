"""The `quorumq` command. This folder has the commands that only speak HTTP."""

import importlib
from typing import Any

import click

from quorumq.client.cli.options import COMMAND_SETTINGS
from quorumq.client.errors import Refused, Unreachable
from quorumq.client.terminal import escaped

# A command's module is imported only when it runs, so a client's command loads no server code.
_MODULES = {
    "up": "node.cli.up",
    "dev": "node.cli.dev",
    "serve": "node.cli.serve",
    "init": "node.cli.init",
    "config": "node.cli.check",
    "status": "client.cli.status",
    "queue": "client.cli.queues",
    "topic": "client.cli.topics",
    "peek": "client.cli.peek",
    "redrive": "client.cli.redrive",
    "remove": "client.cli.picked",
    "send": "client.cli.send",
    "receive": "client.cli.receive",
    "work": "client.cli.work",
    "migrate": "node.cli.migrate",
    "export": "node.cli.definitions",
    "apply": "node.cli.definitions",
    "key": "client.cli.keys",
    "member": "node.cli.members",
    "leader": "node.cli.members",
    "backup": "node.cli.rescue",
    "restore": "node.cli.rescue",
    "recover": "node.cli.rescue",
    "salvage": "node.cli.salvage",
}
_HINT = " If no cluster runs there, start one with `quorumq up`, or pass --endpoint."
_HINT_FOR_SILENCE = (
    " A node with HTTPS needs https://. A node also holds calls while it has no leader: see "
    "`quorumq status`."
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        module = importlib.import_module(f"quorumq.{_MODULES[cmd_name]}")
        command: click.Command = getattr(module, cmd_name)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except Unreachable as error:
            hint = ""
            if error.connections_refused:
                hint = _HINT
            elif error.is_silence:
                hint = _HINT_FOR_SILENCE
            raise click.ClickException(escaped(f"{str(error).rstrip('.')}.{hint}")) from error
        except UnicodeEncodeError as error:
            raise click.ClickException(f"{ascii(error.object)[:200]} is not UTF-8 text.") from error
        except Refused as error:
            raise click.ClickException(escaped(str(error))) from error


@click.group(cls=_Commands, context_settings=COMMAND_SETTINGS)
@click.version_option(package_name="quorumq")
def main() -> None:
    """A replicated message queue that speaks the APIs of Amazon SQS and SNS."""
