"""Hosts and switches made of network namespaces. No interface is made outside them."""

import ctypes
import os
import secrets
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from support.system import require_tools, unavailable

_CLONE_NEWNET = 0x40000000
_libc = ctypes.CDLL(None, use_errno=True)


def _ip(*arguments):
    subprocess.run(["ip", *arguments], check=True)


def _switch_to(file):
    if _libc.setns(file.fileno(), _CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), "setns failed")


class Host:
    def __init__(self, name, network):
        self.name, self._network = name, network
        self.namespace = network.namespace(name)

    def plug(self, switch, address):
        """Join a switch, with an address in a /24 or, for IPv6, a /64."""
        self._network.switch(switch)
        port, inside = f"{self.name}-{switch}", ("-n", self.namespace)
        peer = ("peer", "name", port, "netns", self._network.switches)
        _ip(*inside, "link", "add", "name", switch, "type", "veth", *peer)
        self.readdress(switch, address)
        _ip(*inside, "link", "set", "dev", switch, "up")
        self.reconnect(switch)
        return self

    def readdress(self, switch, address):
        prefix = [f"{address}/64", "nodad"] if ":" in address else [f"{address}/24"]
        _ip("-n", self.namespace, "address", "flush", "dev", switch, "scope", "global")
        _ip("-n", self.namespace, "address", "add", *prefix, "dev", switch)

    def cut(self, switch):
        """Silently: the link stays up, and what is sent over it vanishes."""
        self._set_port(switch, "nomaster")

    def reconnect(self, switch):
        self._set_port(switch, "master", switch, "up")

    def start(self, command, log, **environment):
        """The process is killed with the network. It looks names up in `Network.name`'s table,
        and then asks the name server on its own host's loopback, if there is one."""
        script = 'mount --bind "$0" /etc/hosts && mount --bind "$1" /etc/resolv.conf && shift'
        inside = ["ip", "netns", "exec", self.namespace]  # which unshares the mounts
        inside += [
            "sh",
            "-c",
            f'{script} && exec "$@"',
            self._network.hosts,
            self._network.resolver,
        ]
        with log.open("ab") as file:
            process = subprocess.Popen(
                [*inside, *map(str, command)],
                env=os.environ | {name: str(value) for name, value in environment.items()},
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
            )
        self._network.cleanup.callback(process.wait)
        self._network.cleanup.callback(process.kill)
        return process

    @contextmanager
    def entered(self):
        """Put this thread on the host, with the threads and processes that it starts."""
        with (
            Path("/proc/thread-self/ns/net").open() as before,
            Path("/run/netns", self.namespace).open() as inside,
        ):
            _switch_to(inside)
            try:
                yield
            finally:
                _switch_to(before)

    def _set_port(self, switch, *state):
        _ip("-n", self._network.switches, "link", "set", "dev", f"{self.name}-{switch}", *state)


class Network:
    """Leaving it as a context kills its processes and removes its namespaces."""

    def __init__(self, folder):
        if os.geteuid() != 0:
            pytest.skip("only root can make network namespaces")
        require_tools("ip", "mount")
        self.cleanup, self.hosts = ExitStack(), folder / "hosts"
        self.resolver = folder / "resolv.conf"
        self.resolver.write_text("nameserver 127.0.0.1\n")
        self._prefix, self._bridges, self._names = f"qq-{secrets.token_hex(4)}", set(), {}
        self.name("localhost", "127.0.0.1")

    def __enter__(self):
        try:
            self.switches = self.namespace("switches")
        except subprocess.CalledProcessError:
            unavailable("this root may not make network namespaces")
        return self

    def __exit__(self, *_):
        self.cleanup.close()

    def host(self, name):
        """A host's and a switch's names may have 14 characters between them."""
        return Host(name, self)

    def name(self, name, *addresses):
        self._names[name] = addresses
        lines = [f"{at} {each}\n" for each, found in self._names.items() for at in found]
        self.hosts.write_text("".join(lines))

    def namespace(self, name):
        namespace = f"{self._prefix}-{name}"
        _ip("netns", "add", namespace)
        self.cleanup.callback(_ip, "netns", "delete", namespace)
        _ip("-n", namespace, "link", "set", "lo", "up")
        return namespace

    def switch(self, name):
        if name not in self._bridges:
            self._bridges.add(name)
            _ip("-n", self.switches, "link", "add", "name", name, "up", "type", "bridge")
