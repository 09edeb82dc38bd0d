"""Finds a setting's value: in its flag, else its QUORUMQ_ variable, else the config file."""

import difflib
import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from quorumq.cluster.errors import CannotRun
from quorumq.cluster.peers.secret import SECRET_LENGTH_MIN
from quorumq.node.config.declarations import OF_SERVE, OF_UP, PATH, SECRET_NAMES, Setting

_SETTING_NAMES = [each.name for each in (*OF_SERVE, *OF_UP)]  # one file serves every command
_FOR_ELASTICMQ = (
    " If it is ElasticMQ's, run ElasticMQ once more, copy its queues with `quorumq migrate --from "
    "ITS_URL`, and write them to a file with `quorumq export`."
)


class BadSetting(CannotRun):
    def __init__(self, setting: Setting, problem: str | None = None) -> None:
        """With no `problem`, the setting is missing."""
        super().__init__(f"{setting.name}: {(problem or 'is missing').rstrip('.')}.")
        self.setting, self.problem = setting, problem


class Sources:
    """The file is read once. To read it again, make another from the same `path` and `flags`."""

    def __init__(self, path: Path | None, flags: Mapping[str, object]) -> None:
        """`flags` are parsed already, and None where they were not given."""
        self.path, self.flags = path, flags
        self.file = read_config(path) if path else {}

    def __getitem__(self, setting: Setting) -> Any:
        if (flag := self.flags.get(setting.name)) is not None:
            return flag
        text = _variable(setting.name) or self._in_file(setting)
        if text is None and setting.required:
            raise BadSetting(setting)
        try:
            return setting.type(setting.default if text is None else text)
        except click.BadParameter as error:
            raise BadSetting(setting, error.message) from error

    def gives(self, setting: Setting) -> bool:
        return bool(
            self.flags.get(setting.name) or _variable(setting.name) or self._in_file(setting)
        )

    def secret(self, name: str) -> str:
        value = _variable(name) or self.file.get(name, "")
        if not isinstance(value, str):
            raise CannotRun(f"{name} in the config file must be a string, in quotes.")
        return value.strip()

    def cluster_secrets(self) -> list[str]:
        text, previous = self.secret("cluster_secret"), self.secret("previous_cluster_secret")
        if len(text) < SECRET_LENGTH_MIN:
            raise CannotRun(
                f"QUORUMQ_CLUSTER_SECRET has {len(text)} characters, and needs "
                f"{SECRET_LENGTH_MIN} or more. Make one with `openssl rand -hex 32`, and give "
                "every node the same."
            )
        return [text, previous] if previous and previous != text else [text]

    def _in_file(self, setting: Setting) -> str | None:
        """As text, so that a value of the wrong type is refused just as the flag would be."""
        if not self.path or (value := self.file.get(setting.name)) is None:
            return None
        text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
        # A path is relative to the file that names it.
        return str(self.path.parent / PATH(text)) if setting.type is PATH else text


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise CannotRun(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise CannotRun(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        hint = _FOR_ELASTICMQ if path.suffix == ".conf" else ""
        raise CannotRun(f"{path} is not valid TOML: {error}.{hint}") from error


def read_config(path: Path) -> dict[str, Any]:
    config = read_toml(path)
    known = [*_SETTING_NAMES, *SECRET_NAMES, "keys", "queues", "topics"]
    for name, value in config.items():
        if name not in known:
            guesses = difflib.get_close_matches(name.lower(), known, n=1)
            hint = f" Did you mean {guesses[0]!r}?" if guesses else ""
            raise CannotRun(f"{path} has an unknown setting, {name!r}.{hint}")
        nested = dict if name == "cluster" else (dict, list)
        if name in _SETTING_NAMES and (isinstance(value, nested) or not str(value).strip()):
            raise CannotRun(f"In {path}, {name} must be one value, and not empty.")
    return config


def _variable(name: str) -> str | None:
    return os.environ.get(f"QUORUMQ_{name.upper()}")
