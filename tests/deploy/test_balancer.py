"""The shipped HAProxy config finds its nodes, whatever their names resolve to."""

import socket
import sys

import pytest

from quorumq.chaos.harness.processes import wait_for
from support import dns
from support.operator import DEPLOY, fetch
from support.system import require_tools

pytestmark = pytest.mark.third_party

NAMES = ["n1.test", "n2.test", "n3.test"]
# These come before the file's own settings, so they hurry only what it leaves at the default.
HURRY = ["timeout resolve 50ms", "timeout retry 50ms"]
HURRY += [f"hold {status} 100ms" for status in ("nx", "other", "refused", "timeout")]
# It stands in for the nodes, and answers with the address at which it was reached.
NODES = """
import socket, sys
with socket.create_server((sys.argv[1], 9000), family=int(sys.argv[2])) as server:
    while True:
        try:
            with server.accept()[0] as connection:
                connection.recv(4096)
                address = connection.getsockname()[0]
                connection.sendall(b"HTTP/1.0 200 OK\\r\\n\\r\\n" + address.encode())
        except OSError:
            pass
"""


class Balancer:
    def __init__(self, host, folder, name_server):
        self._host, self._folder, self.dns = host, folder, name_server

    def start(self, names=NAMES, longest_hold="24d", family=socket.AF_INET):
        everywhere = "::" if family == socket.AF_INET6 else "0.0.0.0"
        self._host.start(
            [sys.executable, "-c", NODES, everywhere, int(family)], self._folder / "log"
        )
        config = (DEPLOY / "haproxy.cfg").read_text().replace(" 24d", f" {longest_hold}")
        config = config.replace("parse-resolv-conf", "\n".join(["parse-resolv-conf", *HURRY]))
        (self._folder / "haproxy.cfg").write_text(config.replace("inter 1s", "inter 100ms"))
        nodes = {f"NODE_{number}": f"{name}:9000" for number, name in enumerate(names, 1)}
        command = ["haproxy", "-db", "-f", self._folder / "haproxy.cfg"]
        self._host.start(command, self._folder / "log", **nodes)

    def reaches(self, *addresses):
        def reached():
            return {fetch("http://127.0.0.1:9324/")[1] for _ in range(12)} == set(addresses)

        wait_for(reached, f"the balancer to reach {addresses}", 20)

    def keeps_asking(self):
        """For several times as long as the hurried defaults would keep an address."""
        self.dns.asked.clear()
        wait_for(lambda: all(self.dns.asked.count(name) > 20 for name in NAMES), "look-ups")


@pytest.fixture
def balancer(network, tmp_path):
    require_tools("haproxy")
    host = network.host("office").plug("lan", "fd77::1")
    with host.entered(), dns.name_server() as name_server:
        yield Balancer(host, tmp_path, name_server)


def addresses(subnet):
    return [f"127.0.{subnet}.{number}" for number in (1, 2, 3)]


def records(subnet, *more):
    return {name: [*more, at] for name, at in zip(NAMES, addresses(subnet), strict=True)}


def test_names_that_also_have_an_ipv6_address_are_followed_over_ipv4(balancer):
    balancer.dns.names = records(1, "fd77::1")
    balancer.start()
    balancer.keeps_asking()
    balancer.reaches(*addresses(1))

    balancer.dns.names = records(2, "fd77::1")
    balancer.reaches(*addresses(2))


@pytest.mark.parametrize("names", [NAMES, ["[fd77::1]"] * 3], ids=["names", "addresses"])
def test_nodes_that_have_only_ipv6_are_reached(balancer, names):
    balancer.dns.names = {name: ["fd77::1"] for name in NAMES}
    balancer.start(names, family=socket.AF_INET6)
    balancer.reaches("fd77::1")


@pytest.mark.parametrize("also", [[], ["fd77::1"]], ids=["ipv4", "both"])
def test_names_from_the_hosts_file_outlast_the_longest_hold(balancer, network, also):
    for name, found in records(1, *also).items():
        network.name(name, *found)
    balancer.start(longest_hold="100ms")
    balancer.keeps_asking()
    balancer.reaches(*addresses(1))


@pytest.mark.parametrize("failure", ["SILENCE", "SERVFAIL", "REFUSED", "NXDOMAIN"])
def test_the_last_addresses_are_kept_while_dns_fails(balancer, failure):
    balancer.dns.names = records(1)
    balancer.start()
    balancer.reaches(*addresses(1))
    balancer.dns.names = records(2)
    balancer.reaches(*addresses(2))

    balancer.dns.names = dict.fromkeys(NAMES, getattr(dns, failure))
    balancer.keeps_asking()
    balancer.reaches(*addresses(2))

    balancer.dns.names = records(3)
    balancer.reaches(*addresses(3))
