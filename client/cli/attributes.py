"""The --attribute flag of `quorumq send` and `quorumq topic publish`.

Its mistakes are caught here. Left to the server, they would show only after input had been read.
"""

import base64
import re

import click

from quorumq.client.cli.options import Parsed
from quorumq.client.messages import Typed

ATTRIBUTES_MAX = 10
_NAME = re.compile(r"(?!(?i:aws|amazon)\.)[\w-]+(\.[\w-]+)*")
_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")


def _parse(text: str) -> tuple[str, Typed]:
    head, _, value = text.partition("=")
    name, colon, data_type = head.partition(":")
    data_type = data_type if colon else "String"
    if not value:
        raise ValueError(f"{text!r} is not NAME=VALUE or NAME:TYPE=VALUE")
    if not _NAME.fullmatch(name):
        raise ValueError(f"{name!r} is not a name of letters, digits and _.- that SQS allows")
    if not re.fullmatch(r"(String|Number|Binary)(\..+)?", data_type):
        raise ValueError(f"{data_type!r} is not String, Number or Binary, with an optional .label")
    if data_type.startswith("Number") and not _NUMBER.fullmatch(value):
        raise ValueError(f"the value of {name} is not a number")
    if not data_type.startswith("Binary"):
        return name, Typed(data_type, value)
    try:
        return name, Typed(data_type, base64.b64decode(value, validate=True))
    except ValueError:
        raise ValueError(f"the value of {name} is not base64") from None


def _by_name(_: object, __: object, pairs: tuple[tuple[str, Typed], ...]) -> dict[str, Typed]:
    if len(dict(pairs)) < len(pairs):
        raise click.BadParameter("a name is given twice")
    if len(pairs) > ATTRIBUTES_MAX:
        raise click.BadParameter(f"a message has at most {ATTRIBUTES_MAX} attributes")
    return dict(pairs)


attribute_option = click.option(
    "--attribute",
    "attributes",
    multiple=True,
    type=Parsed("NAME[:TYPE]=VALUE", _parse),
    callback=_by_name,
    help="Can be repeated. TYPE is String unless given; a Binary value is in base64.",
)
