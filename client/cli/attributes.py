"""The --attribute flag of `quorumq send` and `quorumq topic publish`."""

import base64

import click

from quorumq.client.cli.options import Parsed
from quorumq.client.messages import Typed


def _parse(text: str) -> tuple[str, Typed]:
    head, _, value = text.partition("=")
    name, colon, data_type = head.partition(":")
    data_type = data_type if colon else "String"
    if not value:
        raise ValueError(f"{text!r} is not NAME=VALUE or NAME:TYPE=VALUE")
    if not data_type.startswith("Binary"):
        return name, Typed(data_type, value)
    try:
        return name, Typed(data_type, base64.b64decode(value, validate=True))
    except ValueError:
        raise ValueError(f"the value of {name} is not base64") from None


def _by_name(_: object, __: object, pairs: tuple[tuple[str, Typed], ...]) -> dict[str, Typed]:
    if len(dict(pairs)) < len(pairs):
        raise click.BadParameter("a name is given twice")
    return dict(pairs)


attribute_option = click.option(
    "--attribute",
    "attributes",
    multiple=True,
    type=Parsed("NAME[:TYPE]=VALUE", _parse),
    callback=_by_name,
    help="Can be repeated. TYPE is String unless given; a Binary value is in base64.",
)
