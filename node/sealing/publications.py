"""What a queue's consumer gets of a published message: the message itself, or SNS's envelope."""

import base64
import datetime
import hashlib
from typing import Self

import msgspec
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa
from msgspec import structs

from quorumq.node.queues import shares
from quorumq.node.sealing.keyring import Content, Keyring, Publication

CERTIFICATE_PATH = "/SimpleNotificationService-{}.pem"


class Signer:
    """The cluster has one, so that a verifier needs one certificate."""

    def __init__(self, key: rsa.RSAPrivateKey, certificate: bytes) -> None:
        self._key, self.certificate = key, certificate
        self.id = hashlib.sha256(certificate).hexdigest()[:32]

    @classmethod
    def generate(cls) -> Self:
        """This is slow."""
        key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
        name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "quorumq topics")])
        certificate = x509.CertificateBuilder(
            issuer_name=name,
            subject_name=name,
            public_key=key.public_key(),
            serial_number=x509.random_serial_number(),
            not_valid_before=datetime.datetime(2000, 1, 1),
            not_valid_after=datetime.datetime(9999, 12, 31),
        ).sign(key, hashes.SHA256())
        return cls(key, certificate.public_bytes(serialization.Encoding.PEM))

    @classmethod
    def unseal(cls, sealed: bytes, keyring: Keyring) -> Self:
        der, certificate = msgspec.msgpack.decode(keyring.decrypt(sealed), type=tuple[bytes, bytes])
        # We made this key and the seal shows that it is whole. Checking it would stall the loop.
        key = serialization.load_der_private_key(der, None, unsafe_skip_rsa_key_validation=True)
        assert isinstance(key, rsa.RSAPrivateKey)
        return cls(key, certificate)

    def seal(self, keyring: Keyring) -> bytes:
        der = self._key.private_bytes(
            serialization.Encoding.DER,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        )
        return keyring.encrypt(msgspec.msgpack.encode((der, self.certificate)))

    def sign(self, publication: Publication, message: str, version: str) -> None:
        fields = {
            "Message": message,
            "MessageId": publication.message_id,
            "Subject": publication.subject,
            "Timestamp": publication.timestamp,
            "TopicArn": publication.topic_arn,
            "Type": "Notification",
        }
        text = "".join(f"{name}\n{value}\n" for name, value in fields.items() if value)
        digest = hashes.SHA1() if version == "1" else hashes.SHA256()
        publication.signature = self._key.sign(text.encode(), padding.PKCS1v15(), digest)
        publication.signature_version, publication.signer_id = version, self.id


def as_delivered(plain: Content, reference: int, keyring: Keyring) -> Content:
    """`reference` is the `payload` of the queue's message."""
    if (publication := plain.publication) is None:
        return plain
    takers = publication.packed_takers or publication.takers
    if (taker := takers[shares.copy_number(reference)]) is None:
        return plain
    subscription, origin = taker
    arn = f"{publication.topic_arn}:{keyring.uuid(subscription)}"
    is_fifo, is_signed = publication.topic_arn.endswith(".fifo"), bool(publication.signature)
    envelope = {
        "Type": "Notification",
        "MessageId": publication.message_id,
        "SequenceNumber": is_fifo and sequence_number(shares.serial_in(reference)),
        "TopicArn": publication.topic_arn,
        "Subject": publication.subject,
        "Message": plain.body,
        "Timestamp": publication.timestamp,
        "SignatureVersion": publication.signature_version,
        "Signature": publication.signature,
        "SigningCertURL": is_signed and origin + CERTIFICATE_PATH.format(publication.signer_id),
        "UnsubscribeURL": f"{origin}/?Action=Unsubscribe&SubscriptionArn={arn}",
        "MessageAttributes": {
            name: {"Type": kind, "Value": _as_text(kind, value)}
            for name, (kind, value) in plain.attributes.items()
        },
    }
    body = msgspec.json.encode({name: value for name, value in envelope.items() if value})
    digest = hashlib.md5(body, usedforsecurity=False).hexdigest()
    return structs.replace(plain, body=body.decode(), body_md5=digest, attributes={})


def sequence_number(number: int) -> str:
    return f"{number:020}"  # at a fixed width, it sorts the same as text and as a number


def _as_text(data_type: str, value: bytes) -> str:
    return (base64.b64encode(value) if data_type.startswith("Binary") else value).decode()
