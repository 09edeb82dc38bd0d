"""`quorumq up`: a whole cluster on this machine, as real `serve` processes."""

import asyncio
import contextlib
import os
import secrets
import signal
import socket
import sys
from collections.abc import Callable
from pathlib import Path

from quorumq.cluster.disk import directory
from quorumq.cluster.disk.files import make_folder, replace_file
from quorumq.cluster.errors import CannotRun
from quorumq.cluster.peers.address import Address

HOST = "127.0.0.1"
PEER_PORT_OFFSET = 50
SECRET_FILE = "cluster-secret"
RESTART_S = 0.5
STOP_S = 10
REFUSAL_PREFIX = "Error: "


def _stored_secret(data: Path) -> str:
    path = data / SECRET_FILE
    if not path.exists():
        if (data / "n1").exists():
            raise CannotRun(
                f"{path} is missing, and the data in {data} is sealed under that secret. Restore "
                "the file, or set QUORUMQ_CLUSTER_SECRET. Nothing was changed."
            )
        replace_file(path, f"{secrets.token_hex(32)}\n".encode())
    return path.read_text().strip()


class LocalCluster:
    def __init__(self, nodes: int, port: int, data: Path, secret: str, flags: list[str]) -> None:
        """With no secret, the cluster keeps one of its own. `flags` go to every node."""
        self._names = [f"n{number}" for number in range(1, nodes + 1)]
        self._port, self._data, self._flags = port, data, flags
        self._shared = Address("localhost", port).listen_for_clients("--port")
        for name in self._names:
            for address in self._address_of(name), self._address_of(name, PEER_PORT_OFFSET):
                address.listen("--port").close()
        self._lock = directory.lock(data)
        if not any((data / name).exists() for name in (SECRET_FILE, "n1")):
            directory.require_empty(data, "cluster of `quorumq up`")
        self._secret = secret or _stored_secret(data)
        kept = sum((data / f"n{number}").exists() for number in range(1, 6))
        if kept not in (0, nodes):
            raise CannotRun(
                f"{data} holds a cluster of {kept}, not {nodes}. Pass --nodes {kept}, or choose "
                "another --data. Nothing was changed."
            )
        for name in self._names:
            make_folder(data / name)
        self._unready = set(self._names)

    def _address_of(self, name: str, offset: int = 0) -> Address:
        return Address(HOST, self._port + offset + 1 + self._names.index(name))

    async def run(self, on_ready: Callable[[], None]) -> None:
        """Run until a signal comes, or until a node refuses to run."""
        loop = asyncio.get_running_loop()
        tasks = [asyncio.create_task(self._keep_running(name, on_ready)) for name in self._names]
        for signal_number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
            loop.add_signal_handler(signal_number, tasks[0].cancel)
        ended, running = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in running:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        if not (first := ended.pop()).cancelled():
            first.result()

    async def _keep_running(self, name: str, on_ready: Callable[[], None]) -> None:
        while True:
            status = await self._run_once(name, on_ready)
            if status > 0 and name in self._unready:
                raise CannotRun(f"Node {name} could not start; its error is above.")
            how = f"signal {-status}" if status < 0 else f"status {status}"
            print(f"Node {name} ended with {how}. Starting it again.", file=sys.stderr)
            await asyncio.sleep(RESTART_S)

    async def _run_once(self, name: str, on_ready: Callable[[], None]) -> int:
        def note_ready() -> None:
            if self._unready == {name}:
                on_ready()
            self._unready.discard(name)

        loop = asyncio.get_running_loop()
        ours, theirs = socket.socketpair()
        descriptors = [each.fileno() for each in (theirs, *self._shared)]
        with ours, theirs:
            process = await asyncio.create_subprocess_exec(
                *self._command(name),
                *(f"--supervisor={descriptor}" for descriptor in descriptors),
                env=os.environ | {"QUORUMQ_CLUSTER_SECRET": self._secret},
                stdin=asyncio.subprocess.DEVNULL,
                stderr=asyncio.subprocess.PIPE,
                pass_fds=descriptors,
                process_group=0,  # so that Ctrl-C reaches only this process
            )
            loop.add_reader(ours, lambda: note_ready() if ours.recv(1) else None)
            try:
                return await _relay_log(process)
            finally:
                loop.remove_reader(ours)
                await _stop(process)

    def _command(self, name: str) -> list[str]:
        cluster = [f"{each}={self._address_of(each, PEER_PORT_OFFSET)}" for each in self._names]
        flags = {
            "--name": name,
            "--data": self._data / name,
            "--cluster": ",".join(cluster),
            "--founding-wait": 0,  # the members never change, so there is no older cluster
            "--fronts": 0,  # the nodes share this machine's cores already
            "--listen": self._address_of(name),
            "--peer-listen": self._address_of(name, PEER_PORT_OFFSET),
        }
        command = [sys.executable, "-P", "-m", "quorumq.node", "serve", *self._flags]
        for flag, value in flags.items():
            command += [flag, str(value)]
        return command


async def _relay_log(process: asyncio.subprocess.Process) -> int:
    """Pass on the node's log, and return its exit status. Raises if the node refuses to run."""
    assert process.stderr
    refusal = ""
    async for raw in process.stderr:
        line = raw.decode(errors="replace")
        if line.startswith(REFUSAL_PREFIX):
            refusal = line.removeprefix(REFUSAL_PREFIX).strip()
        else:
            print(line, end="", file=sys.stderr)
    status = await process.wait()
    if refusal:
        raise CannotRun(refusal)
    return status


async def _stop(process: asyncio.subprocess.Process) -> None:
    with contextlib.suppress(ProcessLookupError):
        process.terminate()
        process.send_signal(signal.SIGCONT)  # a frozen node would not see the SIGTERM
        try:
            await asyncio.wait_for(process.wait(), STOP_S)
        except TimeoutError:
            process.kill()
            await process.wait()
