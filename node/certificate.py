"""The client port's TLS certificate, which is picked up again when its files change."""

import asyncio
import contextlib
import logging
import ssl
from pathlib import Path

from quorumq.cluster.errors import CannotRun

CHECK_S = 1.0

logger = logging.getLogger(__name__)


class Certificate:
    def __init__(self, chain: Path, key: Path) -> None:
        self._paths = chain, key
        self._seen = self._contents()
        self.context = self._current = self._load()
        self.context.sni_callback = self._use_current

    async def keep_current(self) -> None:
        while True:
            await asyncio.sleep(CHECK_S)
            if (contents := self._contents()) != self._seen:
                self._seen = contents
                try:
                    self._current = self._load()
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
