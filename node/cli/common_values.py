"""The secrets and settings that `quorumq init` gives every node, and keeps in secrets.toml."""

import secrets
from collections.abc import Mapping
from pathlib import Path

import click

from quorumq.cluster.errors import CannotRun
from quorumq.cluster.peers.secret import SECRET_LENGTH_MIN
from quorumq.node.config.declarations import ACCOUNT_ID, REGION
from quorumq.node.config.sources import read_toml

CONFIG_NAME = "quorumq.toml"
_SECRET_BYTES = {"cluster_secret": 32, "secret_access_key": 20, "monitor_secret": 20}
_DEFAULTS = {"access_key_id": "admin"} | {s.name: str(s.default) for s in (ACCOUNT_ID, REGION)}


def common_values(out: Path, old: Path | None, flags: Mapping[str, str | None]) -> dict[str, str]:
    """A cluster keeps the values that it began with, so asking for others is an error."""
    wanted = _values_in(old, required=["cluster_secret"]) if old else {}
    wanted |= {name: value for name, value in flags.items() if value}
    path, config = out / "secrets.toml", next(out.glob(f"*/{CONFIG_NAME}"), None)
    if not path.exists():
        if config:
            raise CannotRun(f"{config} exists, but not {path}. Put it back, or change --out.")
        new = {name: secrets.token_hex(size) for name, size in _SECRET_BYTES.items()}
        return new | _DEFAULTS | wanted
    kept = dict(_DEFAULTS)
    if config:
        kept |= _values_in(config, [])
    kept |= _values_in(path, required=list(_SECRET_BYTES))
    for name, value in wanted.items():
        if kept[name] != value:
            raise CannotRun(
                f"{out} is for a cluster with another {name}, and all its nodes need the same. "
                "For a new cluster, change --out."
            )
    return kept


def _values_in(path: Path, required: list[str]) -> dict[str, str]:
    found = read_toml(path)
    if isinstance(keys := found.get("keys"), dict) and isinstance(keys.get("prometheus"), dict):
        found["monitor_secret"] = keys["prometheus"].get("secret")
    names = [name for name in (*_SECRET_BYTES, *_DEFAULTS) if name in found or name in required]
    for name in names:
        if not isinstance(found.get(name), str):
            raise CannotRun(f"{path} needs {name}, as a string in quotes.")
    values = {name: found[name].strip() for name in names}
    if "cluster_secret" in values and len(values["cluster_secret"]) < SECRET_LENGTH_MIN:
        raise CannotRun(f"In {path}, cluster_secret needs {SECRET_LENGTH_MIN} characters or more.")
    for setting in ACCOUNT_ID, REGION:
        try:
            setting.type(values.get(setting.name))
        except click.BadParameter as error:
            raise CannotRun(f"In {path}, {setting.name}: {error.message}.") from error
    return values
