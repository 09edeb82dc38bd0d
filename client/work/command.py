"""Runs a command for one message. Nothing of the message becomes an argument or meets a shell."""

import json
import os
import re
import subprocess
import tempfile
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import IO

from quorumq.client.messages import Message, attributes_to_wire

# Linux starts no program that has a variable of 128 KiB, and limits their sum as well.
VARIABLE_BYTES_MAX = 65_536
_PREFIX = "QUORUMQ_ATTRIBUTE_"


def run_command(words: Sequence[str], message: Message) -> int:
    """Return its exit status."""
    attributes = attributes_to_wire(message.typed_attributes)
    with _nameless_file() as file:
        file.write(json.dumps(attributes).encode())
        file.seek(0)
        variables = _attribute_variables(attributes) | {
            "QUORUMQ_QUEUE": message.queue,
            "QUORUMQ_MESSAGE_ID": message.id,
            "QUORUMQ_RECEIVE_COUNT": str(message.receive_count),
            "QUORUMQ_GROUP_ID": message.group_id or "",
            "QUORUMQ_ATTRIBUTES_FILE": f"/dev/fd/{file.fileno()}",
        }
        # An inherited variable must not pass for an attribute of this message.
        inherited = {k: v for k, v in os.environb.items() if not k.startswith(_PREFIX.encode())}
        # As bytes, the values are in UTF-8 like the body, whatever the locale.
        environment = inherited | {k.encode(): v.encode() for k, v in variables.items()}
        body = message.body.encode()
        ended = subprocess.run(words, input=body, env=environment, pass_fds=[file.fileno()])
    return ended.returncode


def _attribute_variables(attributes: Mapping[str, Mapping[str, str]]) -> dict[str, str]:
    spellings = {name: re.sub("[^A-Za-z0-9_]", "_", name) for name in attributes}
    uses = Counter(spellings.values())
    variables = {}
    for name, spelling in spellings.items():
        value = attributes[name].get("StringValue") or attributes[name].get("BinaryValue", "")
        fits = len(value.encode()) <= VARIABLE_BYTES_MAX and "\0" not in value
        if fits and (name == spelling or uses[spelling] == 1):
            variables[_PREFIX + spelling] = value
    return variables


def _nameless_file() -> IO[bytes]:
    """Having no name, it is not left behind by a worker that is killed."""
    if hasattr(os, "memfd_create"):  # this needs no writable disk
        return os.fdopen(os.memfd_create("attributes"), "w+b")
    return tempfile.TemporaryFile()
