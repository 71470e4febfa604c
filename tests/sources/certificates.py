"""A private CA as many companies have one: a root, an intermediate, and no extension that Go does not ask for."""

import ipaddress
import ssl
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.lab.processes import LOOPBACK

LOCAL_NAMES = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(LOOPBACK)), x509.DNSName("localhost")])
IS_CA = x509.BasicConstraints(True, None)


class Identity(NamedTuple):
    certificate: x509.Certificate
    key: ec.EllipticCurvePrivateKey

    @property
    def pem(self):
        return self.certificate.public_bytes(serialization.Encoding.PEM).decode()

    @property
    def key_pem(self):
        encoding = (serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        return self.key.private_bytes(*encoding).decode()


def issue(name, issuer, extension, days_left=1):
    """Make a certificate with at most one extension. With no issuer it is self-signed."""
    key, subject, now = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string(name), datetime.now(UTC)
    issuer_name, issuer_key = (issuer.certificate.subject, issuer.key) if issuer else (subject, key)
    validity = (now - timedelta(days=2), now + timedelta(days=days_left))
    builder = x509.CertificateBuilder(issuer_name, subject, key.public_key(), x509.random_serial_number(), *validity)
    if extension:
        builder = builder.add_extension(extension, critical=False)
    return Identity(builder.sign(issuer_key, hashes.SHA256()), key)


ROOT = issue("CN=root", None, IS_CA)
INTERMEDIATE = issue("CN=intermediate", ROOT, IS_CA)
SIBLING = issue("CN=sibling", ROOT, IS_CA)
SERVER = issue("CN=server", INTERMEDIATE, LOCAL_NAMES)


def server_context(folder, server=SERVER):
    """Return the context of a server that presents its certificate and INTERMEDIATE."""
    (folder / "server.pem").write_text(server.pem + INTERMEDIATE.pem + server.key_pem)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "server.pem")
    return context
