"""`quorumq key`."""

import json
import secrets
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import click

from quorumq.client.blocking import BlockingClient
from quorumq.client.cli.durations import UNITS_S, seconds_in
from quorumq.client.cli.options import Parsed, any_text, yes_option
from quorumq.client.cli.remote import PATIENCE_S, Command, confirm_at, endpoint_option, json_option
from quorumq.client.errors import Unreachable
from quorumq.client.settings import ClientSettings
from quorumq.client.terminal import in_bytes, in_utc, table

ATTEMPT_S = 3.5  # a node waits up to 2.5 s for the others to confirm a change
SECRET_BYTES = 20
_RIGHTS = {
    "send": "send or publish to",
    "consume": "receive and delete from, or subscribe to",
    "manage": "create, change, purge and delete",
    "monitor": "see in /metrics",
}

_TRAFFIC_COLUMNS = ("REQUESTS/H", "ERRORS/H", "IN/H", "OUT/H")
_TRAFFIC_IN_JSON = {
    "Requests": "requests",
    "Errors": "errors",
    "BytesIn": "bytes_in",
    "BytesOut": "bytes_out",
}

_NAME = any_text("NAME")
_name_argument = click.argument("name", type=_NAME)


def _seconds(text: str) -> int:
    seconds = 0 if text.strip() == "0" else seconds_in(text)
    if seconds is None:
        raise ValueError(f"{text!r} is not a time such as 30s, 15m, 12h, 7d or 0")
    return seconds


def _rights_options(command: Command) -> Command:
    command = click.option("--administrator", is_flag=True, help="Every right.")(command)
    for right, verb in reversed(_RIGHTS.items()):
        text = f"What it may {verb}."
        command = click.option(f"--{right}", metavar="PATTERN", multiple=True, help=text)(command)
    return command


@click.group()
def key() -> None:
    """Create, list, change, rotate, revoke and resume access keys. Needs an administrator's key."""


@key.command()
@_name_argument
@_rights_options
@endpoint_option
@json_option
def create(name: str, settings: ClientSettings, as_json: bool, **given: Any) -> None:
    """Make a key whose id is NAME, and show its secret once.

    A PATTERN is a queue's name or topic:NAME, with * for any characters. * alone covers every
    queue and topic. Repeat a flag, or use commas, for more:

    quorumq key create shop --send 'topic:orders,mail-*' --consume replies
    """
    _give_secret(settings, "CreateKey", name, as_json, **_rights_in(given))
    click.echo(f"Created {name}. Its secret cannot be shown again.", err=True)


@key.command("list")
@endpoint_option
@json_option
def list_keys(settings: ClientSettings, as_json: bool) -> None:
    """Show each key's rights and origin, roughly when it was last used, and its traffic.

    Requests, errors and bytes are those of the last hour, through all nodes.
    """
    keys = list(_fetch(settings).values())
    if as_json:
        click.echo(json.dumps(list(map(_as_json, keys)), indent=2))
        return
    click.echo(_as_table(keys))


@key.command("set")
@_name_argument
@_rights_options
@endpoint_option
def set_key(name: str, settings: ClientSettings, **given: Any) -> None:
    """Replace all of a key's rights with those given. Its secret stays."""
    rights, before = _rights_in(given), _fetch(settings).get(name)
    _change(settings, "SetKey", KeyId=name, **rights)
    click.echo(f"{name} now has: {_in_words(rights['Rights'] or None)}")
    if before:
        click.echo(f"Before, it had: {_in_words(before['Rights'])}")


@key.command()
@_name_argument
@click.option(
    "--overlap",
    default="1h",
    type=Parsed("TIME", _seconds),
    help="How long the old secret still works, such as 15m or 7d. With 0 it ends now.",
)
@endpoint_option
@json_option
def rotate(name: str, overlap: int, settings: ClientSettings, as_json: bool) -> None:
    """Give a key a new secret, and show that once."""
    if _fetch(settings).get(name, {}).get("IsSuspended"):  # the cluster keeps it no old secret
        overlap = 0
    _give_secret(settings, "RotateKey", name, as_json, OverlapSeconds=overlap)
    end = f"works until {in_utc(time.time() + overlap)}" if overlap else "no longer works"
    click.echo(f"The old secret of {name} {end}. The new one cannot be shown again.", err=True)


@key.command()
@_name_argument
@click.option(
    "--old-secrets", is_flag=True, help="Only end a rotation's overlap, and keep the key."
)
@yes_option
@endpoint_option
def revoke(name: str, old_secrets: bool, yes: bool, settings: ClientSettings) -> None:
    """End a key on every node, even one that a config file gives."""
    what = f"the old secrets of {name}" if old_secrets else name
    if not yes and (found := _fetch(settings).get(name)):
        uses = [each["LastUsed"] for each in (found["OldSecrets"] if old_secrets else [found])]
        last_use = _ago(max(filter(None, uses), default=None))
        confirm_at(settings.endpoints, f"Revoke {what} (last used: {last_use})?")
    elif not yes:  # a key that appears just now must not be revoked unasked
        raise click.ClickException(f"There is no key {name}. See `quorumq key list`.")
    _change(settings, "RevokeKey", KeyId=name, OnlyOldSecrets=old_secrets)
    click.echo(f"Revoked {what}.")


@key.command()
@click.argument("names", metavar="[NAME]...", nargs=-1, type=_NAME)
@yes_option
@endpoint_option
def resume(names: tuple[str, ...], yes: bool, settings: ClientSettings) -> None:
    """Let keys work again that a restore or a recovery has suspended: all, or those named."""
    keys = _fetch(settings)
    if unknown := [name for name in names if name not in keys]:
        raise click.ClickException(f"There is no key {unknown[0]}. See `quorumq key list`.")
    chosen = [keys[name] for name in dict.fromkeys(names or keys) if keys[name].get("IsSuspended")]
    if not chosen:
        click.echo("None of these is suspended." if names else "No key is suspended.")
        return
    click.echo(_as_table(chosen), err=True)
    if not yes:
        click.echo(
            "These have the secrets and rights that they had then. First revoke, rotate or set "
            "any that was changed since.",
            err=True,
        )
        confirm_at(settings.endpoints, "Resume these keys?")
    key_ids = [each["Id"] for each in chosen]
    _change(settings, "ResumeKeys", KeyIds=key_ids)
    click.echo(f"Resumed {', '.join(key_ids)}.")


def _rights_in(given: dict[str, Any]) -> dict[str, Any]:
    rights = {
        right: [part.strip() for text in given[right] for part in text.split(",")]
        for right in _RIGHTS
        if given[right]
    }
    if rights and given["administrator"]:
        raise click.UsageError("An --administrator has every right, so leave out the others.")
    if not (rights or given["administrator"]):
        raise click.UsageError("Give it some rights, such as --send 'jobs-*', or --administrator.")
    return {"Administrator": given["administrator"], "Rights": rights}


def _call(settings: ClientSettings, action: str, **parameters: object) -> dict[str, Any]:
    with BlockingClient(settings, attempt_s=ATTEMPT_S, patience_s=PATIENCE_S) as client:
        return client.call(f"QuorumQ.{action}", **parameters)


def _fetch(settings: ClientSettings) -> dict[str, dict[str, Any]]:
    return {each["Id"]: each for each in _call(settings, "ListKeys")["Keys"]}


def _change(settings: ClientSettings, action: str, **parameters: object) -> None:
    try:
        unconfirmed = _call(settings, action, **parameters)["Unconfirmed"]
    except Unreachable as error:
        if error.connections_refused:
            raise
        advice = "The change may still have been made: check with `quorumq key list`."
        raise Unreachable(
            f"{str(error).rstrip('.')}. {advice}", is_silence=error.is_silence
        ) from error
    if unconfirmed:
        click.echo(
            f"Warning: {' and '.join(unconfirmed)} did not confirm this. A node takes no call "
            "until it has caught up with the change.",
            err=True,
        )


def _give_secret(
    settings: ClientSettings, action: str, name: str, as_json: bool, **parameters: object
) -> None:
    secret = secrets.token_hex(SECRET_BYTES)
    _change(settings, action, KeyId=name, Secret=secret, **parameters)
    text = f"AWS_ACCESS_KEY_ID={name}\nAWS_SECRET_ACCESS_KEY={secret}"
    text = json.dumps({"id": name, "secret": secret}) if as_json else text
    try:  # with the buffer of sys.stdout, Python would repeat a failed write at exit
        with open(1, "w", closefd=False) as output:
            print(text, file=output)
    except OSError as error:
        raise click.ClickException(
            f"{name} has its new secret, but that could not be written: {error.strerror}. Get "
            f"another with `quorumq key rotate {name}`."
        ) from error


def _as_table(keys: list[dict[str, Any]]) -> str:
    rows = [row for each in keys for row in _rows(each)]
    return table(("KEY", "ORIGIN", "LAST USED", *_TRAFFIC_COLUMNS, "RIGHTS"), rows)


def _rows(found: dict[str, Any]) -> Iterator[tuple[str, ...]]:
    origin = found["Origin"]
    if found["InSettingsOf"]:
        origin = f"file ({', '.join(found['InSettingsOf'])})"
    rights = "none: revoked" if found["IsRevoked"] else _in_words(found["Rights"])
    if found.get("IsSuspended"):
        rights = f"suspended: {rights}"
    yield found["Id"], origin, _ago(found["LastUsed"]), *_traffic(found), rights
    for old in found["OldSecrets"]:
        until = f"the same, until {in_utc(old['Until'])}"
        yield "", "old secret", _ago(old["LastUsed"]), *_traffic(old), until


def _traffic(found: dict[str, Any]) -> list[str]:
    if (hour := found.get("LastHour")) is None:
        return ["-"] * len(_TRAFFIC_COLUMNS)
    sizes = in_bytes(hour["BytesIn"]), in_bytes(hour["BytesOut"])
    return [f"{hour['Requests']:,}", f"{hour['Errors']:,}", *sizes]


def _as_json(found: dict[str, Any]) -> dict[str, Any]:
    def moment(seconds: int | None) -> str | None:
        return None if seconds is None else datetime.fromtimestamp(seconds, UTC).isoformat()

    return {
        "id": found["Id"],
        "origin": found["Origin"],
        "administrator": found["Rights"] is None,
        "rights": found["Rights"] or {},
        "revoked": found["IsRevoked"],
        "suspended": found.get("IsSuspended", False),
        "in_settings_of": found["InSettingsOf"],
        "created": moment(found["Created"]),
        "last_used": moment(found["LastUsed"]),
        "last_hour": {_TRAFFIC_IN_JSON[name]: n for name, n in found.get("LastHour", {}).items()},
        "old_secrets": [
            {"until": moment(old["Until"]), "last_used": moment(old["LastUsed"])}
            for old in found["OldSecrets"]
        ],
    }


def _in_words(rights: dict[str, list[str]] | None) -> str:
    if rights is None:
        return "administrator"
    return (
        "; ".join(f"{right} {','.join(patterns)}" for right, patterns in rights.items()) or "none"
    )


def _ago(seconds: int | None) -> str:
    if seconds is None:
        return "never"
    age_s = time.time() - seconds
    for unit, word in ("d", "days"), ("h", "hours"), ("m", "minutes"):
        if age_s >= 2 * UNITS_S[unit]:
            return f"{age_s // UNITS_S[unit]:.0f} {word} ago"
    return "just now"
