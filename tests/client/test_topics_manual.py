"""Runs the examples of docs/topics.md."""

import subprocess
import sys

import pytest

from support.manual import blocks_in, with_our_commands

PAGE = "topics.md"


@pytest.mark.parametrize(("position", "language"), [(0, "sh"), (1, "python")])
def test_an_example_prints_what_the_page_says(quorumq_endpoint, position, language):
    [script] = blocks_in(PAGE, language)
    command = [sys.executable] if language == "python" else ["sh", "-e"]
    printed = subprocess.check_output([*command, "-c", script], env=with_our_commands(), text=True)
    assert printed == blocks_in(PAGE, "text")[position]


def test_the_declared_topics_can_be_applied(blocking, tmp_path):
    (path := tmp_path / "topics.toml").write_text(*blocks_in(PAGE, "toml"))
    subprocess.run(["quorumq", "apply", path], env=with_our_commands(), check=True)
    assert blocking.list_queues() == ["billing", "customs", "packing.fifo", "undelivered"]
    blocking.topic("steps.fifo").publish('{"cancelled": null}', group_id="a")
    assert blocking.queue("packing.fifo").counts().visible == 1
