"""When a chain of certificates stops being valid, and when to warn of that."""

import re
from base64 import b64decode
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Self

from cryptography import x509

NOTICE_MAX = timedelta(days=30)
# Short-lived certificates are renewed with a third of their life left, which is no cause for alarm.
NOTICE_SHARE_OF_LIFE = 1 / 4

_PEM = re.compile(rb"-----BEGIN (?:X509 )?CERTIFICATE-----(.*?)-----END", re.DOTALL)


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
                certificate.subject.rfc4514_string()  # names are parsed only when asked for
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
