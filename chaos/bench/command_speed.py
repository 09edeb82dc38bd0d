"""How long `quorumq` commands take from start to exit, and how fast they move messages."""

import statistics
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import msgspec

from quorumq.chaos.bench.drivers.driver import Refused
from quorumq.chaos.bench.run import Figures, body, now
from quorumq.chaos.harness.processes import Cluster, clean_environment

_QUICK = (  # in an order in which each finds what it needs; {} is a new queue
    "--version",
    "--help",
    "status",
    "member list",
    "queue create {}",
    "queue list",
    "queue show {}",
    "queue set {} VisibilityTimeout=60",
    "send {} hello",
    "peek {}",
    "receive {} --count 1",
    "queue purge {} --yes",
    "queue delete {} --yes",
)
_SIZE = 1024


class CommandSpeed:
    def __init__(self, cluster: Cluster) -> None:
        self._file = cluster.nodes[0].data.with_name("output")
        self._environment = clean_environment() | {
            "QUORUMQ_ENDPOINT": ",".join(node.url for node in cluster.nodes),
            "QUORUMQ_ACCESS_KEY_ID": "bench",
            "QUORUMQ_SECRET_ACCESS_KEY": "bench",
        }

    def quick(self, repeats: int) -> Iterator[Figures]:
        took_s = defaultdict(list)
        for number in range(repeats):
            for command in _QUICK:
                took_s[command].append(self._run(command.format(f"quick-{number}"))[0])
        for command, times in took_s.items():
            yield {"command": command.format("QUEUE"), "ms": round(1000 * statistics.median(times))}

    def bulk(self, count: int) -> Iterator[Figures]:
        """The rates include the command's start."""
        queue, bodies = f"bulk-{count}", [body(number, _SIZE) for number in range(count)]
        lines = b"\n".join(bodies) + b"\n"

        def figures(command: str, seconds: float, output: list[bytes] | None = None) -> Figures:
            if output is not None and sorted(output) != bodies:
                raise Refused(f"`{command}` did not give back the {count} messages that were sent.")
            return {"command": command, "messages": count, "messages_per_s": round(count / seconds)}

        self._run(f"queue create {queue}")
        yield figures("send from a pipe", self._run(f"send {queue}", lines)[0])
        seconds, output = self._run_to_file(f"peek {queue} --json --count {count}")
        exported = [msgspec.json.decode(line)["Body"].encode() for line in output]
        yield figures("peek --json to a file", seconds, exported)
        yield figures("receive to a file", *self._run_to_file(f"receive {queue}"))
        self._run(f"send {queue}", lines)
        yield figures("receive to a pipe", *self._run(f"receive {queue}"))

    def _run_to_file(self, command: str) -> tuple[float, list[bytes]]:
        with self._file.open("wb") as file:
            seconds, _ = self._run(command, stdout=file)
        return seconds, self._file.read_bytes().splitlines()

    def _run(
        self, command: str, stdin: bytes = b"", stdout: IO[bytes] | int = subprocess.PIPE
    ) -> tuple[float, list[bytes]]:
        began = now()
        result = subprocess.run(
            [Path(sys.executable).with_name("quorumq"), *command.split()],
            input=stdin,
            stdout=stdout,
            stderr=subprocess.PIPE,
            env=self._environment,
        )
        if result.returncode:
            raise Refused(f"`quorumq {command}` failed: {result.stderr.decode()}")
        return now() - began, (result.stdout or b"").splitlines()
