"""Makes a cluster's nodes serve HTTPS, under an authority that lasts for one run."""

import contextlib
import http.client
import json
import ssl
from collections.abc import Iterator
from typing import Any

from quorumq.chaos.harness.processes import HOST, Cluster, NodeProcess, as_headers
from quorumq.node.cli.authority import Authority


class _HttpsNode(NodeProcess):
    """The harness questions its nodes in plain HTTP, which these do not speak."""

    def __init__(self, plain: NodeProcess, authority: Authority, trust: ssl.SSLContext) -> None:
        super().__init__(plain.name, plain.port, plain.data.parent, plain.environment)
        self.url, self._trust = f"https://{HOST}:{self.port}", trust
        certificate, key = self.data.with_suffix(".crt"), self.data.with_suffix(".key")
        for path, text in zip((certificate, key), authority.issue(self.name, [HOST]), strict=True):
            path.touch(0o600)
            path.write_text(text)
        self.flags = ["--tls-cert", str(certificate), "--tls-key", str(key), *plain.flags]

    def is_ready(self) -> bool:
        return self._page("/readyz") is not None

    def status(self) -> dict[str, Any]:
        return dict(json.loads(self._page("/status") or "{}"))

    def _page(self, path: str) -> bytes | None:
        connection = http.client.HTTPSConnection(HOST, self.port, timeout=2, context=self._trust)
        with (
            contextlib.closing(connection),
            contextlib.suppress(OSError, http.client.HTTPException),
        ):
            connection.request("GET", path, headers=as_headers(self.basic))
            if (response := connection.getresponse()).status == 200:
                return response.read()
        return None


@contextlib.contextmanager
def serving_https(cluster: Cluster) -> Iterator[ssl.SSLContext]:
    """Enter this before the nodes start. They need an access key. It yields what trusts them."""
    authority = Authority.create()
    trust = ssl.create_default_context(cadata=authority.as_pem().certificate)
    cluster.nodes = [_HttpsNode(node, authority, trust) for node in cluster.nodes]
    with contextlib.ExitStack() as stack:
        for node in cluster.nodes:
            stack.callback(node.kill)
        yield trust
