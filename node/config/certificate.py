"""The client port's TLS certificate, which is picked up again when its files change."""

import asyncio
import contextlib
import logging
import ssl
import time
from pathlib import Path

from quorumq.cluster.errors import CannotRun
from quorumq.node.config.certificate_expiry import Expiry

CHECK_S = 1.0
WARN_EVERY_S = 24 * 3600

logger = logging.getLogger(__name__)


class Certificate:
    def __init__(self, chain: Path, key: Path) -> None:
        self._paths = chain, key
        self.reload()
        self.context = self._current
        self.context.sni_callback = self._use_current

    def reload(self) -> None:
        """If this raises, the certificate in use stays."""
        self._seen = self._contents()
        self._current = self._load()
        self.expiry = Expiry.of_chain(self._seen[0] if self._seen else b"")

    async def keep_current(self) -> None:
        warned, warned_at = None, 0.0
        while True:
            warning = self.expiry and self.expiry.warning()
            if warning and (warning != warned or time.monotonic() > warned_at + WARN_EVERY_S):
                logger.warning("%s", warning)
                warned, warned_at = warning, time.monotonic()
            await asyncio.sleep(CHECK_S)
            if self._contents() != self._seen:
                try:
                    self.reload()
                    logger.info("Loaded the new certificate in %s.", self._paths[0])
                except CannotRun as error:  # perhaps only one of the two has been replaced yet
                    logger.warning("%s Keeping the old certificate.", error)

    def _use_current(self, connection: ssl.SSLObject | ssl.SSLSocket, *_: object) -> None:
        connection.context = self._current

    def _contents(self) -> list[bytes]:
        with contextlib.suppress(OSError):
            return [path.read_bytes() for path in self._paths]
        return []

    def _load(self) -> ssl.SSLContext:
        chain, key = self._paths
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        try:
            context.load_cert_chain(chain, key, password=b"")  # never prompt for one
        except ssl.SSLError as error:
            raise CannotRun(
                f"{chain} and {key} must be a PEM certificate and its unencrypted key "
                f"({error.reason or 'not PEM'})."
            ) from error
        except OSError as error:
            raise CannotRun(f"Cannot read {chain} and {key}: {error.strerror}.") from error
        return context
