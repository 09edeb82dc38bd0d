"""Makes commands that take settings, and report a node's errors in one line."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from quorumq.client.cli.options import GivenPath
from quorumq.client.terminal import escaped
from quorumq.cluster.errors import CannotRun, Damaged
from quorumq.node.config.declarations import Setting
from quorumq.node.config.sources import BadSetting, Sources

_RESTORE = (
    "Nothing was changed. With no other node to rebuild from, get the messages out with `quorumq "
    "salvage`, and keep this directory. Only then restore a backup, which lacks the newer ones."
)
_config_option = click.option(
    "--config",
    envvar="QUORUMQ_CONFIG",
    type=GivenPath(),
    help="A TOML file with any of these settings, the secrets and the access keys.",
)


class NodeCommand(click.Command):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BadSetting as error:
            flag = f"'{error.setting.flag}'"
            if error.problem:
                raise click.BadParameter(error.problem, ctx, param_hint=flag) from error
            raise click.UsageError(f"Missing option {flag}.", ctx) from error
        except Damaged as error:
            raise click.ClickException(f"{error} {_RESTORE}") from error
        except CannotRun as error:
            raise click.ClickException(escaped(str(error))) from error


class _Flag(click.Option):
    """Shows a setting's default in the help, but leaves it to `Sources` to supply it."""

    def __init__(self, names: list[str], setting: Setting) -> None:
        is_flag = setting.type is click.BOOL
        super().__init__(names, type=setting.type, help=setting.help, is_flag=is_flag, default=None)
        self._shown = click.Option(
            names, type=setting.type, default=setting.default, required=setting.required
        )

    def get_help_extra(self, ctx: click.Context) -> Any:
        return self._shown.get_help_extra(ctx)


def with_settings(*settings: Setting) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Add --config and a flag for each setting. The command's first argument is their `Sources`."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def run(config: Path | None, **given: Any) -> None:
            flags = {setting.name: given.pop(setting.name) for setting in settings}
            command(Sources(config, flags), **given)

        for setting in reversed(settings):
            click.option(setting.flag, cls=_Flag, setting=setting)(run)
        return _config_option(run)

    return decorate


@contextmanager
def file_errors(otherwise: str) -> Iterator[None]:
    """Report an OSError by the file that it names, or else as `otherwise`."""
    try:
        yield
    except OSError as error:
        raise CannotRun(f"{error.filename or otherwise}: {error.strerror or error}.") from error
