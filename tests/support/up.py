"""`quorumq up`, run as a user runs it."""

import json
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from quorumq.chaos.harness.processes import get, reserved_ports, wait_for

QUORUMQ = str(Path(sys.executable).with_name("quorumq"))


class Up:
    def __init__(self, folder, port, flags, program):
        self.port, self.url = port, f"http://127.0.0.1:{port}"
        self._output = folder / "up.log"
        with self._output.open("wb") as output:
            self.process = subprocess.Popen(
                [program, "up", "--port", str(port), *flags],
                cwd=folder,
                stdout=output,
                stderr=output,
            )

    def output(self):
        return self._output.read_text()

    def wait_until_ready(self):
        wait_for(lambda: "is ready" in self.output() or self.process.poll() is not None, "`up`")
        assert self.process.poll() is None, self.output()
        return self

    def statuses(self, nodes=3):
        answers = [get(self.port + number, "/status") for number in range(1, nodes + 1)]
        return [json.loads(body) for code, body in answers if code == 200]

    def leader(self):
        def find():
            return next((s for s in self.statuses() if s["role"] == "leader" and s["ready"]), None)

        return wait_for(find, "a leader")

    def stop(self, signal_number=signal.SIGTERM):
        self.process.send_signal(signal_number)
        return self.process.wait()


@contextmanager
def up(folder, *flags, program=QUORUMQ):
    with reserved_ports() as port:
        running = Up(folder, port, flags, program)
        try:
            yield running
        finally:
            running.stop()


def quorumq(*arguments, **options):
    return subprocess.run(
        [QUORUMQ, *map(str, arguments)], capture_output=True, text=True, timeout=60, **options
    )
