"""Makes each setting a flag, a QUORUMQ_ variable and a key of the config file, in that order."""

import importlib
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from quorumq.client.transport import DEFAULT_ENDPOINT, parse_endpoints
from quorumq.cluster.errors import CannotRun
from quorumq.cluster.peers.address import Address
from quorumq.node.config.settings import NODE_NAME, Config, read_config

F = TypeVar("F", bound=Callable[..., Any])

_setting_names: set[str] = set()
_PATH_SETTINGS = {"data", "tls_cert", "tls_key"}  # in a config file, relative to that file


class Parsed(click.ParamType):  # type: ignore[type-arg]
    """A value that a function parses, raising ValueError with the reason."""

    def __init__(self, name: str, parse: Callable[[Any], object]) -> None:
        self.name, self._parse = name, parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._parse(value)
        except ValueError as error:
            self.fail(str(error), param, ctx)


def matching(name: str, pattern: str | re.Pattern[str], rule: str) -> Parsed:
    def parse(value: str) -> str:
        if not re.fullmatch(pattern, value.strip()):
            raise ValueError(f"{value!r} is not {rule}")
        return value.strip()

    return Parsed(name, parse)


def setting(flag: str, **attributes: Any) -> Callable[[F], F]:
    name = flag.removeprefix("--").replace("-", "_")
    _setting_names.add(name)
    return click.option(flag, envvar=f"QUORUMQ_{name.upper()}", **attributes)


def config_of(context: click.Context) -> Config:
    config: Config = context.meta.get("config", {})
    return config


def _load_config(context: click.Context, _: click.Parameter, path: Path | None) -> Path | None:
    if path:
        # One file serves every command, and this module declares all the settings.
        importlib.import_module(f"{__package__}.run")
        context.meta["config"] = config = read_config(path, _setting_names)
        for name in _setting_names & config.keys():
            nested = dict if name == "cluster" else (dict, list)
            if isinstance(config[name], nested) or not str(config[name]).strip():
                raise CannotRun(f"In {path}, {name} must be one value, and not empty.")
        # As text, so that a value of the wrong type is refused just as the flag would be.
        context.default_map = {
            name: ",".join(map(str, value)) if isinstance(value, list) else str(value)
            for name, value in config.items()
            if name in _setting_names
        }
        for name in _PATH_SETTINGS & config.keys():
            context.default_map[name] = str(path.parent / Path(str(config[name])).expanduser())
    return path


ADDRESS = Parsed("HOST:PORT", Address.parse)
PATH = Parsed("PATH", lambda text: Path(text).expanduser())
NAME = matching("NAME", NODE_NAME, "a name of letters, digits and _.-")

config_option = click.option(
    "--config",
    envvar="QUORUMQ_CONFIG",
    type=click.Path(path_type=Path),
    is_eager=True,
    callback=_load_config,
    help="A TOML file with any of these settings, the secrets and the access keys.",
)

endpoint_option = click.option(
    "--endpoint",
    envvar=["QUORUMQ_ENDPOINT", "AWS_ENDPOINT_URL_SQS", "AWS_ENDPOINT_URL"],
    default=DEFAULT_ENDPOINT,
    type=Parsed("URL,...", lambda text: [str(url) for url in parse_endpoints(text)]),
    help="Any node, or several.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
