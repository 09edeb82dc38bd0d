"""The commands that need a node's code."""

from quorumq.client.cli import main as main
