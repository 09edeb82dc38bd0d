"""A node's settings: the config file, the secrets, and the checks on how they fit together."""

import difflib
import os
import re
import tomllib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from quorumq.cluster.errors import CannotRun
from quorumq.cluster.host import HostSettings
from quorumq.cluster.peers.address import Address
from quorumq.cluster.peers.secret import SECRET_LENGTH_MIN
from quorumq.node.config.certificate import Certificate
from quorumq.node.front.access.authentication import HOW_TO_MAKE_A_KEY
from quorumq.node.front.access.rights import (
    KEY_ID,
    KEY_SECRET_LENGTH_MIN,
    QUEUE_PATTERN,
    Key,
    Right,
)
from quorumq.node.front.sqs.names import Account
from quorumq.node.queues.commands import CreateQueue

CLUSTER_SIZES = (1, 3, 5)
NODE_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,62}")
SECRET_NAMES = ("cluster_secret", "previous_cluster_secret", "access_key_id", "secret_access_key")

Config = Mapping[str, Any]


class _KeyTable(msgspec.Struct, forbid_unknown_fields=True):
    secret: str
    administrator: bool = False
    send: tuple[str, ...] = ()
    consume: tuple[str, ...] = ()
    manage: tuple[str, ...] = ()
    monitor: tuple[str, ...] = ()


@dataclass(frozen=True)
class Settings:
    name: str
    data: Path
    listen: Address
    peer_listen: Address
    host: HostSettings
    public_url: str | None
    certificate: Certificate | None
    account: Account
    cluster_secrets: Sequence[str]  # the current one and, during a rotation, the previous one
    keys: Mapping[str, Key]  # empty with --no-auth
    queues: Sequence[CreateQueue]


def read_toml(path: Path) -> Config:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise CannotRun(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise CannotRun(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        raise CannotRun(f"{path} is not valid TOML: {error}.") from error


def read_config(path: Path, flags: Collection[str]) -> Config:
    config = read_toml(path)
    known = [*flags, *SECRET_NAMES, "keys", "queues"]
    for name in config:
        if name not in known:
            guesses = difflib.get_close_matches(name.lower(), known, n=1)
            hint = f" Did you mean {guesses[0]!r}?" if guesses else ""
            raise CannotRun(f"{path} has an unknown setting, {name!r}.{hint}")
    return config


def parse_seat(item: str) -> tuple[str, Address]:
    name, equals, address = (part.strip() for part in item.partition("="))
    if not equals or not NODE_NAME.fullmatch(name):
        raise ValueError(f"{item!r} is not NAME=HOST:PORT, such as n1=10.0.0.1:9325")
    return name, Address.parse(address)


def parse_cluster(given: str) -> dict[str, Address]:
    cluster: dict[str, Address] = {}
    for item in filter(str.strip, given.split(",")):
        name, address = parse_seat(item)
        if name in cluster or address in cluster.values():
            raise ValueError(f"the name or address in {item!r} is listed twice")
        cluster[name] = address
    if len(cluster) not in CLUSTER_SIZES:
        raise ValueError(f"it lists {len(cluster)} nodes, and a cluster has 1, 3 or 5")
    return cluster


def secret(name: str, config: Config) -> str:
    """Secrets are never flags, which any user of the machine can read."""
    value = os.environ.get(f"QUORUMQ_{name.upper()}") or config.get(name, "")
    if not isinstance(value, str):
        raise CannotRun(f"{name} in the config file must be a string, in quotes.")
    return value.strip()


def cluster_secrets(config: Config) -> list[str]:
    text, previous = secret("cluster_secret", config), secret("previous_cluster_secret", config)
    if len(text) < SECRET_LENGTH_MIN:
        raise CannotRun(
            f"QUORUMQ_CLUSTER_SECRET has {len(text)} characters, and needs {SECRET_LENGTH_MIN} or "
            "more. Make one with `openssl rand -hex 32`, and give every node the same."
        )
    return [text, previous] if previous and previous != text else [text]


def access_keys(config: Config) -> dict[str, Key]:
    key_id, key_secret = secret("access_key_id", config), secret("secret_access_key", config)
    if not isinstance(tables := config.get("keys", {}), dict):
        raise CannotRun("In the config file, write each access key as a table: [keys.NAME].")
    if not (key_id or key_secret or tables):
        return {}
    if not (key_id and key_secret):
        lacking = "secret" if key_id else "id" if key_secret else "id and secret"
        raise CannotRun(f"The administrator's access key lacks its {lacking}. {HOW_TO_MAKE_A_KEY}")
    if key_id in tables:
        raise CannotRun(f"[keys.{key_id}] has the id of the administrator's key. Rename it.")
    # The administrator's id is never quoted, in case it was swapped with the secret.
    keys = {"the administrator's access key": Key(key_id, key_secret)}
    keys |= {f"[keys.{name}]": _named_key(name, table) for name, table in tables.items()}
    owners = {secret("cluster_secret", config): "the cluster"}
    for label, key in keys.items():
        _check_key(label, key)
        if (owner := owners.setdefault(key.secret, label)) != label:
            raise CannotRun(
                f"The secret of {label} is also that of {owner}, so whoever holds one could act "
                "as the other. Make another with `openssl rand -hex 20`."
            )
    return {key.id: key for key in keys.values()}


def check_exposure(
    keys: Mapping[str, Key], no_auth: bool, listen: Address, public_url: str | None
) -> None:
    if keys and no_auth:
        raise CannotRun("An access key is set, and so is --no-auth. Remove one of them.")
    if keys:
        return
    if not no_auth:
        raise CannotRun(
            f"This node needs an access key. {HOW_TO_MAKE_A_KEY} To serve only this machine, "
            "with no key, pass --no-auth."
        )
    if public_url or not listen.is_loopback:
        raise CannotRun(
            f"--no-auth serves only this machine, so {public_url or listen} needs an access key "
            f"instead. {HOW_TO_MAKE_A_KEY}"
        )


def _check_key(label: str, key: Key) -> None:
    if not KEY_ID.fullmatch(key.id):
        raise CannotRun(f"The id of {label} must be 1 to 128 letters, digits and _.- only.")
    if len(key.secret) < KEY_SECRET_LENGTH_MIN or not key.secret.isprintable():
        raise CannotRun(
            f"The secret of {label} needs {KEY_SECRET_LENGTH_MIN} characters or more, all "
            "printable. Make one with `openssl rand -hex 20`."
        )


def _named_key(name: str, given: object) -> Key:
    if not isinstance(given, dict):
        raise CannotRun("In the config file, write each access key as a table: [keys.NAME].")
    try:
        table = msgspec.convert(given, _KeyTable)
    except msgspec.ValidationError as error:
        raise CannotRun(
            f"[keys.{name}] in the config file is wrong: {error}. A key has a secret, and lists "
            'such as send = ["jobs-*"] for any of send, consume, manage and monitor.'
        ) from None
    patterns = {right: [each.strip() for each in getattr(table, right)] for right in Right}
    for pattern in (each for names in patterns.values() for each in names):
        if not QUEUE_PATTERN.fullmatch(pattern):
            raise CannotRun(
                f"[keys.{name}] in the config file has the pattern {pattern!r}. A pattern is one "
                "queue name, with * for any characters."
            )
    return Key(name, table.secret.strip(), None if table.administrator else patterns)
