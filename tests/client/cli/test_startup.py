"""What the `quorumq` command loads, and what it says when it cannot reach a cluster."""

import os
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from quorumq.chaos.harness.processes import HOST, reserved_ports
from support.up import quorumq

SERVER = ("quorumq.node", "quorumq.cluster", "pysyncobj")
HINT = "start one with `quorumq up`"


def imported_by(*arguments):
    """Python's verbose mode names each module that it loads, also through importlib."""
    result = quorumq(*arguments, env=os.environ | {"PYTHONVERBOSE": "1"})
    assert result.returncode == 0, result.stderr[-2000:]
    lines = result.stderr.splitlines()
    return {line.split("'")[1] for line in lines if line.startswith("import '")}


def test_send_delivers_its_message_and_imports_nothing_of_the_server(blocking):
    modules = imported_by("send", "jobs", "hello", "--create")
    assert [message.body for message in blocking.queue("jobs").receive()] == ["hello"]
    assert "quorumq.client.cli.send" in modules
    assert [name for name in modules if name.startswith(SERVER)] == []


@pytest.mark.parametrize(
    ("command", "needless"),
    [
        *[(name, SERVER) for name in ("status", "queue", "peek", "redrive", "receive", "work")],
        ("member", ("pysyncobj", "cryptography")),
        ("init", ("pysyncobj", "aiohttp")),
        ("up", ("pysyncobj", "quorumq.node.serve")),
    ],
)
def test_a_command_loads_only_what_it_needs(command, needless):
    assert [name for name in imported_by(command, "--help") if name.startswith(needless)] == []


def test_the_help_lists_every_command():
    listed = quorumq("--help").stdout.partition("Commands:\n")[2].splitlines()
    assert " ".join(line.split()[0] for line in listed) == (
        "up dev serve init config status queue topic peek redrive remove send receive work migrate "
        "export apply key member leader backup restore recover salvage"
    )


class Unavailable(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(503)
        self.end_headers()
        self.wfile.write(b"The disk is full.")


def test_only_a_refused_connection_suggests_starting_a_cluster(quorumq_endpoint, tmp_path):
    def complaint(endpoint, *command):
        result = quorumq(*command, "--endpoint", endpoint)
        assert (result.returncode, result.stderr.count("\n")) == (1, 1)
        return result.stderr

    with reserved_ports() as port:
        url = f"http://{HOST}:{port}"
        assert HINT in complaint(url, "status")
        assert HINT in complaint(url, "backup", tmp_path / "backup")
        with socket.create_server((HOST, port)):  # it accepts and is silent, as a frozen node is
            said = complaint(url, "status")
        assert said.startswith(f"Error: No answer from {url}: no answer.")
        assert HINT not in said

    assert HINT not in complaint(quorumq_endpoint.replace("http:", "https:"), "status")

    with HTTPServer((HOST, 0), Unavailable) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        url = f"http://{HOST}:{server.server_port}"
        said = complaint(url, "status")
    assert said == f"Error: The cluster at {url} answered, but is unavailable: The disk is full.\n"
