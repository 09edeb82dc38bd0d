"""The cluster secret, and the keys and TLS identity that are derived from it."""

import datetime
import hashlib
import hmac
import secrets
import ssl
import tempfile
from collections.abc import Sequence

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

    @property
    def label(self) -> str:
        """Names the secret in a TLS handshake, so that a node that holds two knows which to use."""
        return self.derive("label").hex()[:16]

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


Secrets = Sequence[ClusterSecret]  # the current one and, during a rotation, the previous one


def server_context(held: Secrets) -> ssl.SSLContext:
    contexts = {secret.label: secret.tls_context(server_side=True) for secret in held}
    current = contexts[held[0].label]

    def choose(connection: ssl.SSLObject | ssl.SSLSocket, label: str | None, _: object) -> None:
        connection.context = contexts.get(label or "", current)

    current.sni_callback = choose
    return current
