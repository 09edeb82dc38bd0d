"""The client port's TLS certificate: reloading it when its files change, and warning of expiry."""

import asyncio
import logging
import os
import re
import ssl
import time
from base64 import b64decode
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Self

from cryptography import x509

from quorumq.cluster.errors import CannotRun
from quorumq.node import memory_files

CHECK_S = 1.0
WARN_EVERY_S = 24 * 3600
NOTICE_MAX = timedelta(days=30)
# Short-lived certificates are renewed with a third of their life left, which is no cause for alarm.
NOTICE_SHARE_OF_LIFE = 1 / 4

_PEM = re.compile(rb"-----BEGIN (?:X509 )?CERTIFICATE-----(.*?)-----END", re.DOTALL)

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Expiry:
    certificates: list[x509.Certificate]  # the first to expire comes first

    @classmethod
    def of_chain(cls, pem: bytes) -> Self | None:
        """OpenSSL serves some certificates that are too sloppy to parse here. They are left out."""
        certificates = []
        for encoded in _PEM.findall(pem):
            with suppress(ValueError, x509.InvalidVersion):
                certificate = x509.load_der_x509_certificate(b64decode(encoded))
                certificate.subject.rfc4514_string()  # a bad name raises only when it is read
                certificates.append(certificate)
        certificates.sort(key=lambda each: each.not_valid_after_utc)
        return cls(certificates) if certificates else None

    @property
    def at(self) -> datetime:
        return self.certificates[0].not_valid_after_utc

    def warning(self) -> str | None:
        now = datetime.now(UTC)
        for certificate in self.certificates:
            end = certificate.not_valid_after_utc
            life = end - certificate.not_valid_before_utc
            if end - now < min(NOTICE_MAX, life * NOTICE_SHARE_OF_LIFE):
                return (
                    f"The certificate '{certificate.subject.rfc4514_string()}' in tls_cert "
                    f"{'expires' if now < end else 'expired'} on {end:%Y-%m-%d at %H:%M} UTC. "
                    "Replace the file; no restart is needed."
                )
        return None


@dataclass(frozen=True)
class Pem:
    """The contents of the two files."""

    chain: bytes
    key: bytes = field(repr=False)

    def load(self) -> ssl.SSLContext:
        """OpenSSL reads only from paths, so it gets paths to this process's own memory."""
        with ExitStack() as stack:
            paths = []
            for content in self.chain, self.key:
                memory = stack.enter_context(
                    os.fdopen(memory_files.create("pem"), "wb", buffering=0)
                )
                memory.write(content)
                paths.append(Path(f"/proc/self/fd/{memory.fileno()}"))
            return _load(*paths)


class ServedCertificate:
    """Its `context` stays the same, and gives each new connection the `current` one."""

    def __init__(self, first: ssl.SSLContext) -> None:
        self.context = self.current = first
        first.sni_callback = self._use_current

    def _use_current(self, connection: ssl.SSLObject | ssl.SSLSocket, *_: object) -> None:
        connection.context = self.current


class Certificate:
    pem: Pem
    expiry: Expiry | None
    _seen: Pem | None

    def __init__(self, chain: Path, key: Path) -> None:
        self.on_change: list[Callable[[], None]] = []
        self._chain, self._key = chain, key
        self.served = ServedCertificate(self._read())

    def switch_to(self, other: "Certificate") -> None:
        """Serve what the other has loaded, and from now on watch its files."""
        self._chain, self._key, self._seen = other._chain, other._key, other._seen
        self.pem, self.expiry = other.pem, other.expiry
        self._serve(other.served.current)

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
                    self._serve(self._read())
                    logger.info("Loaded the new certificate in %s.", self._chain)
                except CannotRun as error:  # perhaps only one of the files is replaced so far
                    logger.warning("%s Keeping the old certificate.", error)

    def _serve(self, context: ssl.SSLContext) -> None:
        self.served.current = context
        for tell in self.on_change:
            tell()

    def _read(self) -> ssl.SSLContext:
        while True:
            self._seen = self._contents()
            context = _load(self._chain, self._key)
            if self._seen and self._seen == self._contents():  # so these are the bytes it checked
                self.pem, self.expiry = self._seen, Expiry.of_chain(self._seen.chain)
                return context

    def _contents(self) -> Pem | None:
        with suppress(OSError):
            return Pem(self._chain.read_bytes(), self._key.read_bytes())
        return None


def _load(chain: Path, key: Path) -> ssl.SSLContext:
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(chain, key, password=b"")  # so that OpenSSL never prompts
    except ssl.SSLError as error:
        raise CannotRun(
            f"{chain} and {key} must be a PEM certificate and its unencrypted key "
            f"({error.reason or 'not PEM'})."
        ) from error
    except OSError as error:
        raise CannotRun(f"Cannot read {chain} and {key}: {error.strerror}.") from error
    return context
