"""Warnings of a certificate's expiry, and reloading one on SIGHUP."""

import json
import signal
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from quorumq.chaos.harness.processes import HOST, Cluster, wait_for
from quorumq.node.cli.authority import Authority
from quorumq.node.config.certificate import Expiry
from support.operator import fetch, launch_with, quorumq, wait_for_log


def pem_of(name, age_days, days_left):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject = x509.Name.from_rfc4514_string(f"CN={name}")
    validity = now - timedelta(days=age_days), now + timedelta(days=days_left)
    builder = x509.CertificateBuilder(subject, subject, key.public_key(), 1, *validity)
    return builder.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)


@pytest.mark.parametrize(
    ("age_days", "days_left", "said"),
    [
        (794, 31, None),
        (796, 29, "expires"),
        (826, -1, "expired"),
        (61, 29, None),  # its issuer renews it about now
        (70, 20, "expires"),
        (0.5, 0.5, None),
        (0.9, 0.1, "expires"),
    ],
)
def test_the_notice_is_30_days_or_a_quarter_of_a_short_life(age_days, days_left, said):
    warning = Expiry.of_chain(pem_of("n1", age_days, days_left)).warning()
    assert f"'CN=n1' in tls_cert {said} on" in warning if said else warning is None


def test_a_certificate_that_cannot_be_parsed_hides_no_other():
    sloppy = b"-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"
    assert Expiry.of_chain(sloppy) is None
    assert "CN=issuer" in Expiry.of_chain(sloppy + pem_of("issuer", 900, 5)).warning()


class HttpsNode:
    def __init__(self, node, folder):
        self.node, self.url = node, f"https://{HOST}:{node.port}"
        self.chain, self.key, self.trusted = (folder / name for name in ("crt", "key", "ca"))
        node.flags += ["--tls-cert", str(self.chain), "--tls-key", str(self.key)]
        self.renew()

    def renew(self, rest_of_chain=b""):
        authority = Authority.create()
        certificate, key = authority.issue("n1", [HOST])
        self.trusted.write_text(authority.as_pem().certificate)
        self.chain.write_bytes(certificate.encode() + rest_of_chain)
        self.key.write_text(key)

    def patch(self, code):
        """Have the node run `code` before it starts."""
        launch_with(f"{code}\nfrom quorumq.node.cli import main\nmain()", self.node)

    def start(self):
        self.node.start()
        wait_for_log(self.node, "Ready at")

    def page(self, path):
        code, body = fetch(self.url + path, authority=self.trusted)
        return body if code == 200 else None

    def summary(self):
        return quorumq("status", "--endpoint", self.url, AWS_CA_BUNDLE=str(self.trusted))


@pytest.fixture
def https(tmp_path):
    with Cluster(tmp_path, 1) as cluster:
        yield HttpsNode(cluster.nodes[0], tmp_path)


@pytest.mark.nodes
def test_an_expiring_certificate_anywhere_in_the_chain_is_warned_of_until_it_is_replaced(https):
    issuer = pem_of("issuer", 900, 5)
    end = x509.load_pem_x509_certificate(issuer).not_valid_after_utc
    https.renew(issuer)
    https.start()

    report = json.loads(https.page("/status"))["certificate"]
    assert report["expires"] == end.isoformat()
    assert f"'CN=issuer' in tls_cert expires on {end:%Y-%m-%d}" in report["warning"]
    assert f"Warning: {report['warning']}" in https.summary()
    metrics = dict(line.rsplit(" ", 1) for line in https.page("/metrics").splitlines())
    assert float(metrics["quorumq_certificate_expiry_timestamp_seconds"]) == end.timestamp()
    assert metrics["quorumq_certificate_expiring"] == "1.0"

    https.renew()
    renewed = wait_for(lambda: https.page("/status"), "the new certificate")
    assert json.loads(renewed)["certificate"]["warning"] is None
    assert "Warning" not in https.summary()
    assert "quorumq_certificate_expiring 0.0" in https.page("/metrics")
    assert https.node.log_path.read_text().count(f"WARNING {report['warning']}") == 1


@pytest.mark.nodes
def test_sighup_reloads_the_certificate_and_keeps_the_old_one_if_that_fails(https):
    node = https.node
    https.patch("from quorumq.node.config import certificate\ncertificate.CHECK_S = 3600")
    https.start()

    https.renew()
    assert not https.page("/healthz")
    node.signal(signal.SIGHUP)
    wait_for_log(node, "Got SIGHUP. Reloaded the certificate.")
    assert https.page("/healthz")

    https.key.unlink()
    node.signal(signal.SIGHUP)
    wait_for_log(node, "ERROR Got SIGHUP, and changed nothing. Cannot read")
    assert https.page("/healthz")


@pytest.mark.nodes
def test_a_sighup_while_a_node_starts_waits_for_it(https):
    https.patch(
        "import signal\n"
        "from quorumq.node.admin import logs\n"
        "configure = logs.configure\n"
        "def interrupted(*given, **named):\n"
        "    signal.raise_signal(signal.SIGHUP)\n"
        "    configure(*given, **named)\n"
        "logs.configure = interrupted"
    )
    https.start()
    wait_for_log(https.node, "Got SIGHUP")
    assert https.page("/readyz")
