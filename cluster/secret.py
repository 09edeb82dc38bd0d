"""The cluster secret, and the keys and TLS identity that are derived from it."""

import datetime
import hashlib
import hmac
import secrets
import ssl
import tempfile

from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

SECRET_LENGTH_MIN = 32


class ClusterSecret:
    def __init__(self, text: str) -> None:
        # Slow on purpose: a person may have made the secret up.
        self._root = hashlib.scrypt(text.encode(), salt=b"quorumq", n=1 << 14, r=8, p=1, dklen=32)

    def derive(self, purpose: str) -> bytes:
        return hmac.digest(self._root, purpose.encode(), "sha256")

    def tls_context(self, server_side: bool) -> ssl.SSLContext:
        """Every node derives the same certificate, presents it, and trusts no other."""
        key = Ed25519PrivateKey.from_private_bytes(self.derive("peer identity"))
        name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "quorumq peer")])
        certificate = x509.CertificateBuilder(
            issuer_name=name,
            subject_name=name,
            public_key=key.public_key(),
            serial_number=1,
            not_valid_before=datetime.datetime(1950, 1, 1),  # no wrong clock may cut a link
            not_valid_after=datetime.datetime(9999, 12, 31),
        ).sign(key, None)
        certificate_pem = certificate.public_bytes(serialization.Encoding.PEM)

        context = ssl.SSLContext(
            ssl.PROTOCOL_TLS_SERVER if server_side else ssl.PROTOCOL_TLS_CLIENT
        )
        context.minimum_version = ssl.TLSVersion.TLSv1_3
        context.check_hostname = False
        context.verify_mode = ssl.CERT_REQUIRED
        context.load_verify_locations(cadata=certificate_pem.decode())
        # The ssl module loads keys only from files, so the key passes through one, encrypted.
        password = secrets.token_hex(32).encode()
        key_pem = key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.BestAvailableEncryption(password),
        )
        with tempfile.NamedTemporaryFile(buffering=0) as file:
            file.write(certificate_pem + key_pem)
            context.load_cert_chain(file.name, password=password)
        return context
