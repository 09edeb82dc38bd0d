"""Network addresses as operators write them, and listening on one."""

import contextlib
import ipaddress
import os
import re
import socket
from dataclasses import dataclass

from quorumq.cluster.errors import CannotRun

_HOST_PORT = re.compile(r"(?:\[([0-9A-Fa-f:.]+)\]|([A-Za-z0-9._-]+)):([0-9]{1,5})")


@dataclass(frozen=True)
class Address:
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> "Address":
        match = _HOST_PORT.fullmatch(text.strip())
        if not match or not 0 < int(match[3]) < 65536:
            raise ValueError(f"{text!r} is not HOST:PORT, such as 127.0.0.1:9324 or [::1]:9324")
        try:  # a look-up of such a host would raise, and not as a failed connection does
            _ = ipaddress.IPv6Address(match[1]) if match[1] else match[2].encode("idna")
        except ValueError:
            raise ValueError(f"{text!r} has no valid host name or IPv6 address") from None
        return cls(match[1] or match[2], int(match[3]))

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host.lower() == "localhost"

    def listen_for_clients(self, flag: str) -> list[socket.socket]:
        """A client may take `localhost` to mean ::1, and not try 127.0.0.1 as well."""
        is_localhost = self.host.lower() == "localhost"
        sockets = [(Address("127.0.0.1", self.port) if is_localhost else self).listen(flag)]
        if is_localhost or self.host == "0.0.0.0":
            with contextlib.suppress(CannotRun):  # not every machine has IPv6
                sockets.append(Address("::1", self.port).listen(flag))
        return sockets

    def listen(self, flag: str) -> socket.socket:
        family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
        try:
            return socket.create_server((self.host, self.port), family=family, backlog=4096)
        except OSError as error:
            reason = os.strerror(error.errno) if error.errno and error.errno > 0 else "Unknown host"
            raise CannotRun(
                f"Cannot listen on {self}: {reason}. Free that address, or change {flag}."
            ) from error
