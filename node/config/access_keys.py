"""The access keys that an operator has set, and the checks on them."""

from typing import Any

import msgspec

from quorumq.cluster.errors import CannotRun
from quorumq.node.config.sources import Sources
from quorumq.node.keys.rights import (
    HOW_TO_MAKE_A_KEY,
    KEY_ID,
    KEY_SECRET_LENGTH_MIN,
    PATTERN,
    PATTERN_RULE,
    AccessKey,
    Right,
    is_fit_secret,
)

_KeyTable = msgspec.defstruct(
    "_KeyTable",
    [
        ("secret", str),
        ("administrator", bool, False),
        *((right.value, tuple[str, ...], ()) for right in Right),
    ],
    forbid_unknown_fields=True,
)


def access_keys(sources: Sources) -> dict[str, AccessKey]:
    key_id, key_secret = sources.secret("access_key_id"), sources.secret("secret_access_key")
    tables = sources.file.get("keys", {})
    if not isinstance(tables, dict) or not all(isinstance(each, dict) for each in tables.values()):
        raise CannotRun("In the config file, write each access key as a table: [keys.NAME].")
    if not (key_id or key_secret or tables):
        return {}
    if not (key_id and key_secret):
        parts = {"id": key_id, "secret": key_secret}
        lacking = " and ".join(name for name, value in parts.items() if not value)
        raise CannotRun(f"The administrator's access key lacks its {lacking}. {HOW_TO_MAKE_A_KEY}")
    if key_id in tables:
        raise CannotRun(f"[keys.{key_id}] has the id of the administrator's key. Rename it.")
    # The administrator's id is never quoted, in case it was swapped with the secret.
    keys = {"the administrator's access key": AccessKey(key_id, key_secret)}
    keys |= {f"[keys.{name}]": _named_key(name, table) for name, table in tables.items()}
    owners = {sources.secret("cluster_secret"): "the cluster"}
    for label, key in keys.items():
        _check_key(label, key)
        if (owner := owners.setdefault(key.secret, label)) != label:
            raise CannotRun(
                f"The secret of {label} is also that of {owner}, so whoever holds one could act "
                "as the other. Make another with `openssl rand -hex 20`."
            )
    return {key.id: key for key in keys.values()}


def _check_key(label: str, key: AccessKey) -> None:
    if not KEY_ID.fullmatch(key.id):
        raise CannotRun(f"The id of {label} must be 1 to 128 letters, digits and _.- only.")
    if not is_fit_secret(key.secret):
        raise CannotRun(
            f"The secret of {label} needs {KEY_SECRET_LENGTH_MIN} characters or more, all "
            "printable. Make one with `openssl rand -hex 20`."
        )


def _named_key(name: str, given: object) -> AccessKey:
    try:
        table: Any = msgspec.convert(given, _KeyTable)
    except msgspec.ValidationError as error:
        raise CannotRun(
            f"[keys.{name}] in the config file is wrong: {error}. Plain settings go above the "
            "first table. A key has a secret, and lists "
            'such as send = ["jobs-*"] for any of send, consume, manage and monitor.'
        ) from None
    given_rights = [right for right in Right if getattr(table, right)]
    # In this form, two files that say the same compare as equal.
    patterns = {right: sorted(set(map(str.strip, getattr(table, right)))) for right in given_rights}
    for pattern in (each for names in patterns.values() for each in names):
        if not PATTERN.fullmatch(pattern):
            raise CannotRun(
                f"[keys.{name}] in the config file has the pattern {pattern!r}. {PATTERN_RULE}."
            )
    return AccessKey(name, table.secret.strip(), None if table.administrator else patterns)
