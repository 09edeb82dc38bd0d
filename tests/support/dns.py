"""A name server on loopback that says what a test tells it to."""

import ipaddress
import socketserver
import struct
import threading
from contextlib import contextmanager

SERVFAIL, NXDOMAIN, REFUSED, SILENCE = 2, 3, 5, -1
_VERSIONS = {1: 4, 28: 6}  # of IP, by the type of record
_HEADER_BYTES = 12


class _Handler(socketserver.BaseRequestHandler):
    def handle(self):
        query, connection = self.request
        at, labels = _HEADER_BYTES, []
        while length := query[at]:
            labels.append(query[at + 1 : at + 1 + length].decode())
            at += 1 + length
        name, kind = ".".join(labels), int.from_bytes(query[at + 1 : at + 3])
        found = self.server.names.get(name, NXDOMAIN)
        self.server.asked.append(name)
        if found == SILENCE:
            return
        code, addresses = (found, []) if isinstance(found, int) else (0, found)
        records = [
            struct.pack("!HHHIH", 0xC000 | _HEADER_BYTES, kind, 1, 1, len(each.packed))
            + each.packed
            for each in map(ipaddress.ip_address, addresses)
            if each.version == _VERSIONS.get(kind)
        ]
        header = query[:2] + struct.pack("!5H", 0x8180 | code, 1, len(records), 0, 0)
        question = query[_HEADER_BYTES : at + 5]
        connection.sendto(header + question + b"".join(records), self.client_address)


@contextmanager
def name_server():
    """For use inside a namespace. Its `names` give each name a list of addresses, or a failure."""
    with socketserver.UDPServer(("127.0.0.1", 53), _Handler) as server:
        server.names, server.asked = {}, []
        thread = threading.Thread(target=server.serve_forever, args=[0.02])
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()
